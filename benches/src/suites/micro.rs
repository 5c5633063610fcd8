//! The five published microbenchmarks on each route, beside the same work with no boundary.

use anyhow::Result;
use enclave_calls::Route;
use micro_enclave::Mitigation;

use super::micro_host::{Fixture, Workload};
use crate::floors;
use crate::harness::{Bench, Pace, Row};

/// The group of a workload's rows.
pub fn group(workload: &str) -> String {
    format!("{}{workload}", Row::MICROBENCHMARK)
}

pub fn run(bench: &mut Bench) -> Result<()> {
    if !Workload::NAMED.iter().any(|(_, name)| bench.wants(&group(name))) {
        return Ok(());
    }
    let fixture = Fixture::new(bench.file.as_deref())?;
    let launch = |route| fixture.launch(bench.backend, |backend| backend.route(route));
    let enclaves = [
        ("switchless", launch(Route::Switchless)?),
        ("default route", launch(Route::Auto)?),
        ("ordinary", launch(Route::Ordinary)?),
    ];
    let (native, native_index) = (fixture.native(), enclaves.len());
    for (workload, name) in Workload::NAMED {
        let routes = enclaves.iter().map(|(route, enclave)| fixture.call(route, enclave, workload, Mitigation::None));
        let mut contenders: Vec<_> = routes.chain([fixture.call_natively("native", &native, workload)]).collect();
        match workload {
            Workload::Pingpong => contenders.extend(floors::cache_line()),
            Workload::Fileread => contenders.extend(floors::copy(fixture.file_bytes)),
            _ => {}
        }
        let has_floor = contenders.len() > native_index + 1;
        let Some(rounds) = bench.compare(&group(name), Pace::BRISK, contenders).filter(|_| has_floor) else { continue };
        // Each target has to hold on the default route too.
        if workload == Workload::Pingpong {
            bench.ratio("pingpong_vs_floor", rounds.over_floor(0).max(rounds.over_floor(1)));
        } else {
            let over_limit = |route| rounds.median(|time| time[route] / (time[native_index] + time[native_index + 1]));
            bench.ratio("fileread_vs_limit", f64::max(over_limit(0), over_limit(1)));
        }
    }
    Ok(())
}
