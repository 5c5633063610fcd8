//! Reports of saved runs, through the real command.

use std::path::Path;
use std::process::Command;

use benches::harness::{Results, Row};

fn row(group: &str, name: &str, median: Option<f64>) -> Row {
    let (suite, unit, interval) = ("suite".into(), "ns".into(), median.map(|median| [median - 1.0, median + 1.0]));
    Row { suite, group: group.into(), name: name.into(), unit, median, interval, ..Row::default() }
}

/// A folder with `earlier.json` and `later.json`, in which `name` has become slower by half.
fn runs(name: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (file, time) in [("earlier.json", 100.0), ("later.json", 150.0)] {
        let percentiles = (1..100).map(f64::from).collect();
        let rows = vec![
            Row { percentiles, over_floor: Some(time / 50.0), ..row("small call", name, Some(time)) },
            row("round trip with 8 B", name, Some(200.0)),
            row("round trip with 8 B", "peer", Some(800.0)),
            row("round trip with 1 KiB", name, Some(300.0)),
            row("round trip with 100 KB", name, Some(9000.0)),
            row("ecall by mitigation, ordinary", "none", Some(1000.0)),
            row("ecall by mitigation, ordinary", "lfence", Some(3000.0)),
            row("ecall by mitigation, ordinary", "cpuid: it is illegal", None),
            row("microbenchmark pingpong", "switchless", Some(250.0)),
        ];
        let results = Results { rows, notes: vec![name.into()], ..Results::default() };
        std::fs::write(folder.path().join(file), serde_json::to_vec(&results).unwrap()).unwrap();
    }
    folder
}

/// What the command printed, or its error.
fn bench(folder: &Path, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_benches"));
    let output = command.current_dir(folder).args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    output.status.success().then(|| text(output.stdout)).ok_or(text(output.stderr))
}

fn read(folder: &Path, file: &str) -> String {
    std::fs::read_to_string(folder.join(file)).unwrap()
}

#[test]
fn the_page_has_each_part_and_loads_nothing() {
    let folder = runs("ours");
    bench(folder.path(), "--from later.json --baseline earlier.json --report").unwrap();
    let page = read(folder.path(), "bench-report.html");
    for part in [">p99</text>", "round trip with N", "3.0×", "cpuid: it is illegal", "12.8 µs", "250 ns", "+50.0%*"] {
        assert!(page.contains(part), "{part}");
    }
    for foreign in ["<script", "src=", "url(", "http", "NaN"] {
        assert!(!page.contains(foreign), "{foreign}");
    }
}

#[test]
fn a_comparison_marks_only_what_changed() {
    let printed = bench(runs("ours").path(), "--from later.json --baseline earlier.json").unwrap();
    let marked: Vec<Vec<_>> =
        printed.lines().filter(|line| line.contains("%*")).map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(marked, [["100", "ns", "150", "ns", "+50.0%*", "+50.0%", "suite:", "small", "call:", "ours"]]);
}

#[test]
fn bars_are_in_proportion() {
    let folder = runs("ours");
    bench(folder.path(), "--from later.json --chart chart.svg").unwrap();
    let chart = read(folder.path(), "chart.svg");
    let width = |rest: &str| rest.split('"').nth(5).unwrap().parse().unwrap();
    let widths: Vec<f64> = chart.split("<rect x").skip(1).map(width).collect();
    assert!(widths.len() == 2 && (widths[1] / widths[0] - 4.0).abs() < 0.05, "{widths:?}");
}

#[test]
fn a_saved_runs_text_stays_text() {
    let folder = runs("\"><script>\u{1b}[2J");
    let printed =
        bench(folder.path(), "--from later.json --baseline earlier.json --report=page --chart chart").unwrap();
    assert!(!printed.contains('\u{1b}'));
    for output in ["page", "chart"].map(|file| read(folder.path(), file)) {
        assert!(output.contains("&quot;&gt;&lt;script&gt;") && !output.contains("<script"));
    }
}

#[test]
fn bad_paths_are_named_and_no_run_is_overwritten() {
    let folder = runs("ours");
    std::fs::write(folder.path().join("other.json"), "[1]").unwrap();
    let saved = read(folder.path(), "later.json");
    for (arguments, cause) in [
        ("--baseline missing.json", "cannot read missing.json"),
        ("--from other.json", "other.json is not a run"),
        ("--report=missing/page.html", "cannot write missing/page.html"),
        ("--from later.json --report=./later.json", "is a saved run"),
        ("--from later.json --chart chart.svg --chart-of nothing", "no group \"nothing\""),
    ] {
        let error = bench(folder.path(), arguments).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(read(folder.path(), "later.json"), saved);
}
