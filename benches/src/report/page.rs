//! The report's page. It has no script and loads nothing.

use std::collections::HashSet;

use maud::{DOCTYPE, Html, html};

use super::comparison::Comparison;
use super::lines::Chart;
use super::{heat_map, published, setting, sweeps};
use crate::harness::{Results, Row};

pub fn page(results: &Results, comparison: Option<&Comparison>) -> Html {
    let sweeps = sweeps::find(&results.rows);
    let swept: HashSet<_> = sweeps.iter().flat_map(|sweep| &sweep.1).map(|&row| &results.rows[row].group).collect();
    // A sweep's groups are many and alike, so their distributions are only with their tables.
    let has_floor = |rows: &[Row]| rows.iter().any(|row| row.over_floor.is_some());
    let headline = results.groups().filter(|rows| has_floor(rows) && !swept.contains(&rows[0].group));
    let sections = [
        (
            "The five microbenchmarks",
            "Each on the three routes, and with no boundary.",
            joined(results.groups().filter(|rows| rows[0].is_microbenchmark()).map(microbenchmark).collect()),
        ),
        (
            "Ratios",
            "Each is of figures that were measured in alternation, with the cores near or far.",
            ratios(results),
        ),
        (
            "Latency distributions",
            "Calls timed one by one, by percentile. The cost of reading the clock is taken off.",
            grid(headline.filter_map(distribution).collect()),
        ),
        (
            "Sweeps",
            "Medians against payload, callers or call rate. N is on the horizontal axis, and both axes are logarithmic.",
            grid(sweeps.iter().map(|(chart, _)| chart.draw()).collect()),
        ),
        (
            "Mitigations",
            "Each cell has the median, its 95% confidence interval, and the cost over no mitigation.",
            joined(heat_map::maps(results)),
        ),
        (
            "Beside the papers",
            "The papers measured on SGX hardware of their own. Their figures are context, not a like-for-like comparison.",
            published::table(results),
        ),
        ("Against the earlier run", "", comparison.map(Comparison::table)),
        ("All figures", "", joined(results.groups().map(details).collect())),
    ];
    let sections: Vec<_> = sections.into_iter().filter_map(|(name, note, body)| Some((name, note, body?))).collect();
    let anchor = |name: &str| name.to_lowercase().replace(' ', "-");
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "enclave-calls benchmarks" }
                style { (Html::from_already_escaped(include_str!("page.css").into())) }
            }
            body {
                h1 { "enclave-calls benchmarks" }
                p { (setting(&results.machine)) }
                p.note { "Figures named sgx-sim are from Intel's simulator, whose transitions are not the hardware's." }
                @for note in &results.notes { p.note { (note) } }
                nav { @for (name, ..) in &sections { a href={ "#" (anchor(name)) } { (name) } } }
                @for (name, note, body) in &sections {
                    h2 id=(anchor(name)) { (name) }
                    @if !note.is_empty() { p.note { (note) } }
                    (body)
                }
            }
        }
    }
}

fn joined(parts: Vec<Html>) -> Option<Html> {
    (!parts.is_empty()).then(|| html! { @for part in parts { (part) } })
}

fn grid(charts: Vec<Html>) -> Option<Html> {
    joined(charts).map(|charts| html! { .charts { (charts) } })
}

fn ratios(results: &Results) -> Option<Html> {
    let line = |(words, ratio, cores)| html! { tr { td { (words) } td { (format!("{ratio:.2}")) } td { (cores) } } };
    let lines = joined(results.described_ratios().map(line).collect())?;
    Some(html! { .scroll { table { tr { th {} th { "ratio" } th { "cores" } } (lines) } } })
}

fn microbenchmark(rows: &[Row]) -> Html {
    html! { h3 { (rows[0].group.trim_start_matches(Row::MICROBENCHMARK)) } (table(rows)) }
}

fn distribution(rows: &[Row]) -> Option<Html> {
    let sampled = || rows.iter().filter(|row| !row.percentiles.is_empty());
    // The first row is what the group is about. Without it, a chart would show only floors or peers.
    rows[0].percentiles.first()?;
    let curve = |row: &Row| (row.name.clone(), (1..100).map(f64::from).zip(row.percentiles.clone()).collect());
    let chart = Chart {
        title: format!("{}: {}", rows[0].suite, rows[0].group),
        like: sampled().next()?,
        ticks: [1, 25, 50, 75, 90, 99].map(|percent| (percent.into(), format!("p{percent}"))).into(),
        series: sampled().map(curve).collect(),
    };
    Some(chart.draw())
}

fn details(rows: &[Row]) -> Html {
    html! {
        details {
            summary { (rows[0].suite) ": " (rows[0].group) }
            (table(rows))
            @if let Some(chart) = distribution(rows) { .charts { (chart) } }
        }
    }
}

fn table(rows: &[Row]) -> Html {
    html! {
        .scroll { table {
            tr { @for heading in ["", "median", "95% interval", "p99", "÷ floor", "switchless", ""] { th { (heading) } } }
            @for row in rows {
                tr {
                    td { (row.name) }
                    td { (row.shown()) }
                    td { @if let (Some([low, high]), None) = (row.interval, row.callers) { (row.show(low)) " – " (row.show(high)) } }
                    td { @if let Some(&p99) = row.percentiles.last() { (row.show(p99)) } }
                    td { @if let Some(ratio) = row.over_floor { (format!("{ratio:.2}")) } }
                    td { @if let Some(share) = row.switchless { (format!("{:.0}%", 100.0 * share)) } }
                    td { (row.shown_callers().unwrap_or_default()) }
                }
            }
        } }
    }
}
