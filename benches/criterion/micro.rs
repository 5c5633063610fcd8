//! The five microbenchmarks under criterion, on each route and natively: `cargo bench`.
//!
//! `ENCLAVE_BACKEND` picks the backend, by the names that `cargo xtask bench --backend` takes.

use backends::Kind;
use benches::harness::Contender;
use benches::suites::micro_host::{Fixture, Workload};
use clap::ValueEnum;
use criterion::Criterion;
use enclave_calls::Route;
use micro_enclave::Mitigation;

const ROUTES: [(&str, Route); 3] =
    [("switchless", Route::Switchless), ("auto", Route::Auto), ("ordinary", Route::Ordinary)];

fn main() -> anyhow::Result<()> {
    let name = std::env::var("ENCLAVE_BACKEND").unwrap_or_else(|_| Kind::default().to_string());
    let names = || Vec::from_iter(Kind::value_variants().iter().map(Kind::to_string)).join(", ");
    let kind =
        Kind::from_str(&name, false).map_err(|_| anyhow::anyhow!("ENCLAVE_BACKEND is {name:?}; use {}", names()))?;
    let (fixture, mut criterion) = (Fixture::new(None)?, Criterion::default().configure_from_args());
    let launch = |(_, route)| fixture.launch(kind, |backend| backend.route(route));
    let (enclaves, native) = (ROUTES.into_iter().map(launch).collect::<Result<Vec<_>, _>>()?, fixture.native());
    for (workload, name) in Workload::NAMED {
        let mut group = criterion.benchmark_group(name);
        let mut add = |name: &str, mut calls: Contender<'_>| {
            group.bench_function(name, |bencher| bencher.iter_custom(|count| calls.time(count)));
        };
        // The backend is part of the name, so that one is never compared with another's baseline.
        for ((route, _), enclave) in ROUTES.iter().zip(&enclaves) {
            add(&format!("{kind}/{route}"), fixture.call(route, enclave, workload, Mitigation::None));
        }
        add("native", fixture.call_natively("native", &native, workload));
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
