//! The five microbenchmarks under the eleven mitigation settings.

use anyhow::Result;
use enclave_calls::Route;
use micro_enclave::Mitigation;

use super::isolation::{Isolated, siblings};
use crate::harness::{Bench, Pace, Row};
use crate::suites::micro_host::{Fixture, Workload};

/// The routes, by name.
pub const ROUTES: [(Route, &str); 2] = [(Route::Switchless, "switchless"), (Route::Ordinary, "ordinary")];

/// The group of a workload's rows on a route. Each row's name starts with its setting's.
pub fn group(workload: &str, route: &str) -> String {
    format!("{workload} by mitigation, {route}")
}

pub(super) fn run(bench: &mut Bench, fixture: &Fixture) -> Result<()> {
    let on_sgx = bench.backend.sgx().is_some();
    let obstacle = |setting: Mitigation| setting.not_on_sgx().filter(|_| on_sgx);
    for (route, route_name) in ROUTES {
        let enclave = fixture.launch(bench.backend, |backend| backend.route(route))?;
        let isolated = Isolated::launch(fixture, bench.backend, route, siblings)?;
        for (workload, name) in Workload::NAMED {
            let contender = |(setting, name): (Mitigation, &str)| {
                if setting.includes(Mitigation::Hyperthreading) {
                    fixture.call(name, &isolated.enclave, workload, setting).around(|on| isolated.join(on))
                } else {
                    fixture.call(name, &enclave, workload, setting)
                }
            };
            let legal = Mitigation::NAMED.into_iter().filter(|(setting, _)| obstacle(*setting).is_none());
            let group = group(name, route_name);
            if bench.compare(&group, Pace { rounds: 40, ..Pace::BRISK }, legal.map(contender).collect()).is_none() {
                continue;
            }
            for (setting, name) in Mitigation::NAMED {
                if let Some(reason) = obstacle(setting) {
                    bench.add(Row { group: group.clone(), name: format!("{name}: {reason}"), ..Row::default() });
                }
            }
        }
    }
    Ok(())
}
