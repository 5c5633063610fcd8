//! The microbenchmarks under each mitigation, as a table whose colours show the cost.

use std::collections::BTreeSet;

use maud::{Html, html};
use micro_enclave::Mitigation;

use super::group;
use crate::harness::{Results, Row};
use crate::suites::micro_host::Workload;
use crate::suites::papers::mitigations;

/// A map for each route that was measured.
pub fn maps(results: &Results) -> Vec<Html> {
    let map = |(_, route)| {
        let workloads =
            Workload::NAMED.map(|(_, name)| Some((name, group(results, &mitigations::group(name, route))?)));
        let workloads: Vec<_> = workloads.into_iter().flatten().collect();
        let untimed = workloads.iter().flat_map(|(_, rows)| *rows).filter(|row| row.median.is_none());
        let reasons: BTreeSet<_> = untimed.map(|row| &row.name).collect();
        let table = html! {
            h3 { "The " (route) " route" }
            .scroll { table.heat {
                tr { th {} @for (_, setting) in Mitigation::NAMED { th { (setting) } } }
                @for (workload, rows) in &workloads {
                    tr { th { (workload) } @for (_, setting) in Mitigation::NAMED { (cell(rows, setting)) } }
                }
            } }
            @for reason in reasons { p.note { (reason) } }
        };
        (!workloads.is_empty()).then_some(table)
    };
    mitigations::ROUTES.into_iter().filter_map(map).collect()
}

fn cell(rows: &[Row], setting: &str) -> Html {
    let timed = |setting| rows.iter().find(|row| row.name == setting).and_then(|row| Some((row, row.median?)));
    let (Some((row, median)), Some((_, unmitigated))) = (timed(setting), timed("none")) else {
        return html!(td { "n/a" });
    };
    let (cost, margin) = (median / unmitigated, row.interval.map_or(0.0, |[low, high]| (high - low) / 2.0));
    // Twenty times the cost has the deepest colour.
    let depth = 0.75 * cost.log(20.0).clamp(0.0, 1.0);
    html! {
        td style=(format!("background: rgb(230 110 0 / {depth:.2})")) {
            (row.shown()) small { (format!("±{:.0}% · {cost:.1}×", 100.0 * margin / median)) }
        }
    }
}
