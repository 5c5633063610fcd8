//! The papers' figures beside ours.

use maud::{Html, html};

use super::group;
use crate::harness::{Results, Row};
use crate::suites::micro;
use crate::suites::papers::{mitigations, sgxjail};

/// An experiment, the published figure, and ours if the run has it.
type Line = (String, String, Option<String>);

/// `None` if the run has none of the experiments.
pub fn table(results: &Results) -> Option<Html> {
    let all =
        microbenchmarks(results).chain(jail_latencies(results)).chain(jail_overheads(results)).chain(showcase(results));
    let lines: Vec<_> = all.filter_map(|(experiment, theirs, ours)| Some((experiment, theirs, ours?))).collect();
    (!lines.is_empty()).then(|| {
        html! {
            .scroll { table.prose {
                tr { th { "Experiment" } th { "Published, on other hardware" } th { "This run" } }
                @for (experiment, theirs, ours) in lines { tr { td { (experiment) } td { (theirs) } td { (ours) } } }
            } }
        }
    })
}

fn microbenchmarks(results: &Results) -> impl Iterator<Item = Line> + '_ {
    let published = [("ecall", 17.0), ("ocall", 23.9), ("pingpong", 12.8), ("fileread", 44.3), ("sgxread", 45.1)];
    published.into_iter().map(|(workload, micros)| {
        let ours = group(results, &micro::group(workload))
            .map(|rows| listed(rows.iter().filter(|row| ["switchless", "ordinary"].contains(&row.name.as_str()))));
        let caveat = if workload.ends_with("read") { ", reading only 8 KB of the 100 KB" } else { "" };
        (format!("Microbenchmark {workload}"), format!("{micros:.1} µs{caveat}"), ours)
    })
}

fn jail_latencies(results: &Results) -> impl Iterator<Item = Line> + '_ {
    let published = [("ECALL", "15,624 → 22,094 cycles (1.41×)"), ("OCALL", "13,438 → 19,515 cycles (1.45×)")];
    published.into_iter().flat_map(move |(call, theirs)| {
        mitigations::ROUTES.map(|(_, route)| {
            let ours = group(results, &sgxjail::latency_group(call, route)).and_then(|rows| {
                let [free, jailed] = rows else { return None };
                let ratio = jailed.median? / free.median?;
                Some(format!("{} {} → {} {} ({ratio:.2}×)", free.shown(), free.name, jailed.shown(), jailed.name))
            });
            (format!("SGXJail: an {call} without and with the jail, ours {route}"), theirs.into(), ours)
        })
    })
}

fn jail_overheads(results: &Results) -> impl Iterator<Item = Line> + '_ {
    [(10_000, "under 3%"), (50_000, "11%"), (113_000, "about 20%")].into_iter().map(|(rate, theirs)| {
        let over_direct = group(results, &sgxjail::sweep_group(rate)).and_then(|rows| rows.last()?.over_floor);
        let ours = over_direct.map(|ratio| format!("{:.1}% over direct system calls", 100.0 * (ratio - 1.0)));
        (format!("SGXJail: overhead at {rate} OCALLs a second"), theirs.into(), ours)
    })
}

/// Kim's and EndBox's experiments, each with the rows of one group that have one unit.
fn showcase(results: &Results) -> impl Iterator<Item = Line> + '_ {
    let affinities = [
        ("empty ECALL", "0.902", "1.05"),
        ("ECALL with an empty OCALL", "the OCALL alone: 0.602", "0.833"),
        ("ECALL with an OCALL that reads 1 KB", "the OCALL alone: 8.90", "4.91"),
    ]
    .map(|(call, grouping, pairing)| {
        ("Kim", format!("affinity, {call}"), "ns", format!("{grouping} µs grouping, {pairing} µs pairing"))
    });
    let functions = [("NOP", 530, 764), ("LB", 496, 761), ("FW", 527, 747), ("IDPS", 422, 692), ("DDoS", 414, 662)]
        .map(|(function, endbox, server)| {
            let theirs = format!("{endbox} Mbit/s in the enclave, {server} Mbit/s on the server");
            ("EndBox", format!("tunnel, {function} at MTU 1500"), "Gbit/s", theirs)
        });
    let swap = ("EndBox", "tunnel, swapping a configuration".into(), "ns", "0.74 ms".into());
    affinities.into_iter().chain(functions).chain([swap]).map(|(paper, name, unit, theirs)| {
        let ours = group(results, &name).map(|rows| listed(rows.iter().filter(|row| row.unit == unit)));
        (format!("{paper}: {name}"), theirs, ours)
    })
}

fn listed<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    rows.map(|row| format!("{} {}", row.shown(), row.name)).collect::<Vec<_>>().join(", ")
}
