//! Inputs that the routing was not fitted on, through each way to call, back to back and with pauses.

use std::time::{Duration, Instant};

use anyhow::Result;
use enclave_calls::Route;
use workloads::{stamp_of, work_result};

use super::host::{READ_BYTES, launch, rounds_for};
use crate::harness::{Bench, Contender, Pace};

const PACE: Pace = Pace { rounds: 15, turn: Duration::from_millis(6), lead_in: Duration::from_millis(2) };

/// With `pauses`, each call comes after a random one of up to 2 ms.
fn contender<'a>(name: &str, pauses: bool, call: impl Fn(u64) + 'a) -> Contender<'a> {
    let after_a_pause = |call: &dyn Fn(u64), number| {
        std::thread::sleep(Duration::from_micros(fastrand::u64(..2000)));
        let start = Instant::now();
        call(number);
        start.elapsed()
    };
    match pauses {
        true => Contender::sparse(name, move |number| after_a_pause(&call, number)),
        false => Contender::each(name, call),
    }
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let runtime = &tokio::runtime::Builder::new_current_thread().build()?;
    // Each way has an enclave of its own, so that none learns from another's calls.
    macro_rules! each_way {
        ($what:literal, |$number:pat_param| $method:ident($($argument:expr),*) => $expected:expr) => {
            for (pauses, rate) in [(false, "back to back"), (true, "with pauses")] {
                let group = format!("{}, {rate}", $what);
                if !bench.wants(&group) {
                    continue;
                }
                let start = |route| launch(bench.backend, route);
                let (blocking, timed) = (start(Route::Auto)?, start(Route::Auto)?.with_timeout(Duration::from_secs(60)));
                let (awaited, graphs) = (start(Route::Auto)?.to_async(), start(Route::Auto)?);
                let (switchless, ordinary) = (start(Route::Switchless)?, start(Route::Ordinary)?);
                let through = |name, enclave: workloads::WorkloadsProxy| {
                    contender(name, pauses, move |$number| assert_eq!(enclave.$method($($argument),*), Ok($expected)))
                };
                let contenders = vec![
                    through("blocking", blocking),
                    through("with a timeout", timed),
                    contender("awaited", pauses, |$number| {
                        assert_eq!(runtime.block_on(awaited.$method($($argument),*)), Ok($expected));
                    }),
                    contender("in a graph", pauses, |$number| {
                        let mut graph = graphs.graph();
                        let node = graph.$method($($argument),*);
                        assert_eq!(graph.run().and_then(|results| results.get(node)), Ok($expected));
                    }),
                    through("blocking, set to switchless", switchless),
                    through("blocking, set to ordinary", ordinary),
                ];
                bench.compare(&group, PACE, contenders);
            }
        };
    }
    let (bytes, short, long) = (&vec![7; 1 << 20][..], rounds_for(2), rounds_for(300));
    let mixed = |number: u64| fastrand::Rng::with_seed(number).u32(..);
    let some = move |number| &bytes[..(mixed(number) as usize % (1 << 20)) >> (number % 20)];
    let rounds = move |number| if mixed(number) % 50 == 0 { long } else { short };
    each_way!("one OCALL that reads 1 KB", |_| read_outside(1) => READ_BYTES as u64);
    each_way!("seven OCALLs", |_| add_outside(7) => 21);
    each_way!("a nested ECALL", |number| nested(number) => number + 1);
    each_way!("3 KB", |_| take(&bytes[..3000]) => stamp_of(&bytes[..3000]));
    each_way!("700 KB", |_| take(&bytes[..700_000]) => stamp_of(&bytes[..700_000]));
    each_way!("any size up to 1 MiB", |number| take(some(number)) => stamp_of(some(number)));
    each_way!("2 µs, and 300 µs once in 50", |number| work(rounds(number), &bytes[..0]) => work_result(rounds(number), 0));
    Ok(())
}
