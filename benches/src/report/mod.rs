//! What is made of a run: an HTML page, a comparison with an earlier run, and the README's chart.

mod bars;
mod comparison;
mod heat_map;
mod lines;
mod page;
mod published;
mod sweeps;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use comparison::Comparison;

use crate::harness::{Results, Row};
use crate::suites::peers;

/// What to make of a run.
#[derive(clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct Options {
    /// Writes one self-contained HTML page, to bench-report.html unless a file is given.
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "bench-report.html")]
    pub report: Option<PathBuf>,
    /// Compares with an earlier run that --json saved.
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Measures nothing, and takes a run that --json saved.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["suites", "backend", "file", "json", "only"])]
    from: Option<PathBuf>,
    /// Draws one group of rows as an SVG bar chart.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// The group to draw.
    #[arg(long, value_name = "GROUP", default_value_t = peers::group(8), requires = "chart")]
    chart_of: String,
}

/// Outputs that wait for a run.
pub struct Report {
    options: Options,
    baseline: Option<Results>,
}

impl Options {
    /// Finds a bad path before a run rather than after it. `None` if there is nothing left to measure or write.
    pub fn prepare(self) -> Result<Option<Report>> {
        let baseline = self.baseline.as_deref().map(load).transpose()?;
        let saved = self.from.as_deref().map(load).transpose()?;
        for path in self.report.iter().chain(&self.chart) {
            let opened = File::options().append(true).create(true).open(path);
            opened.with_context(|| format!("cannot write {}", path.display()))?;
            let is_input = |input: &PathBuf| fs::canonicalize(input).ok() == fs::canonicalize(path).ok();
            let is_run = self.baseline.iter().chain(&self.from).any(is_input);
            ensure!(!is_run, "{} is a saved run; write to another file", path.display());
        }
        let report = Report { options: self, baseline };
        let Some(saved) = saved else { return Ok(Some(report)) };
        println!("{}", printable(&saved));
        report.write(&saved).map(|()| None)
    }
}

impl Report {
    /// Prints the comparison and writes the files that were asked for.
    pub fn write(&self, results: &Results) -> Result<()> {
        let comparison = self.baseline.as_ref().map(|baseline| Comparison::new(baseline, results));
        if let Some(comparison) = &comparison {
            println!("\n{}", printable(comparison));
        }
        if let Some(path) = &self.options.report {
            save(path, page::page(results, comparison.as_ref()))?;
        }
        if let Some(path) = &self.options.chart {
            let name = &self.options.chart_of;
            let rows = group(results, name);
            let rows = rows.with_context(|| format!("the run has no group {name:?}; name one with --chart-of"))?;
            save(path, bars::chart(rows, &results.machine))?;
        }
        Ok(())
    }
}

fn load(path: &Path) -> Result<Results> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_reader(std::io::BufReader::new(file))
        .with_context(|| format!("{} is not a run as --json saves it", path.display()))
}

fn save(path: &Path, markup: maud::Html) -> Result<()> {
    fs::write(path, markup.into_string() + "\n").with_context(|| format!("cannot write {}", path.display()))?;
    println!("Wrote {}", path.display());
    Ok(())
}

/// A saved run may be someone else's, and must not drive the terminal.
fn printable(table: &impl ToString) -> String {
    table.to_string().replace(|character: char| character.is_control() && character != '\n', "\u{fffd}")
}

fn group<'a>(results: &'a Results, name: &str) -> Option<&'a [Row]> {
    results.groups().find(|rows| rows[0].group == name)
}

/// The machine and the backend, with a warning if that is a simulator.
fn setting(machine: &crate::harness::Machine) -> String {
    let simulated = if machine.backend.contains("sim") { " (simulated)" } else { "" };
    format!(
        "{}, {} cores, Linux {}; backend {}{simulated}",
        machine.cpu, machine.cores, machine.kernel, machine.backend
    )
}
