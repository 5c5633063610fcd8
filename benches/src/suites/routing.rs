//! The default route against the two fixed ones, and the published comparisons of routes and affinities.

use std::hint::black_box;
use std::time::Duration;

use anyhow::Result;
use backends::Kind;
use enclave_calls::{Affinity, Route};
use workloads::{WorkloadsProxy, work, work_result};

use super::host::{READ_BYTES, launch, launch_with, rounds_for, size_name};
use crate::floors::restamp;
use crate::harness::{Bench, Contender, Pace};

const ROUTES: [(&str, Route); 3] =
    [("default", Route::Auto), ("switchless", Route::Switchless), ("ordinary", Route::Ordinary)];
const PACE: Pace = Pace { rounds: 11, turn: Duration::from_millis(10), lead_in: Duration::from_millis(3) };

fn launch_each(kind: Kind) -> Result<Vec<(&'static str, WorkloadsProxy)>> {
    ROUTES.into_iter().map(|(name, route)| Ok((name, launch(kind, route)?))).collect()
}

/// One enclave goes through all the cells, so its default route has to follow each change.
pub fn grid(bench: &mut Bench) -> Result<()> {
    let mut kinds = Kind::at_hand();
    kinds.extend(Some(bench.backend).filter(|asked| !kinds.contains(asked)));
    if !kinds.contains(&Kind::SgxSim) {
        bench.skip("the routes on the SGX simulator", "there is no SGX SDK");
    }
    let mut worst = 0.0;
    for kind in kinds {
        let enclaves = launch_each(kind)?;
        for Cell { micros, size, callers, nanos_between } in cells() {
            let between = Some(nanos_between).filter(|&nanos| nanos != 0).map(Duration::from_nanos);
            let between = between.map(|time| format!(", {time:?} between")).unwrap_or_default();
            let group = format!("{kind}, {micros} µs, {}, {callers} calling{between}", size_name(size));
            let (rounds, mean) = (rounds_for(micros), u64::from(rounds_for(1000)) * nanos_between / 1_000_000);
            // From none to twice the mean, so that callers do not fall into step.
            let work_between = move |number| _ = black_box(work(fastrand::u64(..=2 * mean) as u32, number));
            let contenders = enclaves.iter().map(|(name, enclave)| {
                let own = enclave.clone();
                let prepare = move || {
                    let (enclave, mut bytes) = (own.clone(), vec![7; size]);
                    move |number| {
                        let stamp = restamp(&mut bytes, number);
                        assert_eq!(enclave.work(rounds, &bytes), Ok(work_result(rounds, stamp)));
                    }
                };
                Contender::working_threads(*name, callers, work_between, prepare).counting("work", || enclave.stats())
            });
            let Some(rounds) = bench.compare(&group, PACE, contenders.collect()) else { continue };
            let ratio = rounds.ratio(0, 1).max(rounds.ratio(0, 2));
            if ratio > worst {
                worst = ratio;
                bench.ratio("auto_vs_best_fixed", ratio);
            }
        }
    }
    Ok(())
}

struct Cell {
    micros: u32,
    size: usize,
    callers: usize,
    /// The mean time that a caller works between two calls.
    nanos_between: u64,
}

fn cells() -> impl Iterator<Item = Cell> {
    let back_to_back = |micros| {
        [8, 1 << 10, 100_000].map(|size| [1, 2, 16].map(|callers| Cell { micros, size, callers, nanos_between: 0 }))
    };
    let working = |nanos_between| [1, 2, 4, 16].map(|callers| Cell { micros: 0, size: 8, callers, nanos_between });
    [0, 1, 20, 500]
        .into_iter()
        .flat_map(back_to_back)
        .flatten()
        .chain([500, 3_000, 20_000].into_iter().flat_map(working))
}

/// Kim's comparison: many short calls with a long one now and then, from more threads than there are workers.
pub fn mix(bench: &mut Bench) -> Result<()> {
    let (short, long) = (rounds_for(1), rounds_for(500));
    let enclaves = launch_each(bench.backend)?;
    let contenders = enclaves.iter().map(|(name, enclave)| {
        let own = enclave.clone();
        let prepare = move || {
            let enclave = own.clone();
            move |number: u64| match number % 500 {
                0 => assert_eq!(enclave.long_work(long, &[]), Ok(work_result(long, 0))),
                _ => assert_eq!(enclave.work(short, &[]), Ok(work_result(short, 0))),
            }
        };
        Contender::threads(name.replace("default", "selective (default)"), 2, prepare)
            .counting("work", || enclave.stats())
    });
    bench.compare("499 calls of 1 µs to one of 500 µs, two callers", Pace::SLOW, contenders.collect());
    Ok(())
}

/// Kim's table: two callers and two workers.
pub fn affinities(bench: &mut Bench) -> Result<()> {
    type Call = fn(&WorkloadsProxy);
    let calls: [(&str, Call); 3] = [
        ("empty ECALL", |enclave| assert_eq!(enclave.empty(), Ok(()))),
        ("ECALL with an empty OCALL", |enclave| assert_eq!(enclave.tick_outside(1), Ok(()))),
        ("ECALL with an OCALL that reads 1 KB", |enclave| assert_eq!(enclave.read_outside(1), Ok(READ_BYTES as u64))),
    ];
    for (what, call) in calls {
        let mut contenders = Vec::new();
        for affinity in [Affinity::Grouping, Affinity::Pairing, Affinity::Floating] {
            let enclave =
                launch_with(bench.backend, |backend| backend.route(Route::Switchless).workers(2).affinity(affinity))?;
            contenders.push(Contender::threads(format!("{affinity:?}").to_lowercase(), 2, move || {
                let enclave = enclave.clone();
                enclave.pin_this_thread().expect("cores that this process has");
                move |_| call(&enclave)
            }));
        }
        bench.compare(&format!("affinity, {what}"), Pace::SLOW, contenders);
    }
    Ok(())
}
