//! Awaited calls beside blocking ones.

use std::future::Future;
use std::time::Instant;

use anyhow::Result;
use enclave_calls::Route;
use tokio::runtime::{Builder, Runtime};

use super::host::{self, launch};
use crate::harness::{Bench, Contender, Pace};

/// The time for each call when `tasks` spawned tasks share them. Each task gets its calls from `work`.
pub fn spawned<'a, F: Future<Output = ()> + Send + 'static>(
    name: &str,
    runtime: &'a Runtime,
    tasks: u64,
    work: impl Fn(u64) -> F + 'a,
) -> Contender<'a> {
    Contender::batch(name, move |calls| {
        let (each, start) = (calls.div_ceil(tasks), Instant::now());
        runtime.block_on(async {
            for task in (0..tasks).map(|_| tokio::spawn(work(each))).collect::<Vec<_>>() {
                task.await.expect("right results");
            }
        });
        start.elapsed().mul_f64(calls as f64 / (each * tasks) as f64)
    })
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let (enclave, ordinary) = (&launch(bench.backend, Route::Auto)?, &launch(bench.backend, Route::Ordinary)?);
    let (current, multi) = (&Builder::new_current_thread().enable_all().build()?, &Runtime::new()?);
    let awaiting = |calls| {
        let enclave = enclave.to_async();
        async move {
            for number in 0..calls {
                assert_eq!(enclave.add(number, 7).await, Ok(number + 7));
            }
        }
    };
    let wrapping = |calls| {
        let enclave = ordinary.clone();
        async move {
            for number in 0..calls {
                let enclave = enclave.clone();
                assert_eq!(
                    tokio::task::spawn_blocking(move || enclave.add(number, 7)).await.ok(),
                    Some(Ok(number + 7))
                );
            }
        }
    };
    let awaited = |name, runtime, tasks| spawned(name, runtime, tasks, awaiting).counting("add", || enclave.stats());
    let contenders = vec![
        awaited("awaited, current_thread", current, 1),
        awaited("awaited, multi_thread", multi, 1),
        awaited("64 tasks, current_thread", current, 64),
        awaited("64 tasks, multi_thread", multi, 64),
        host::add("blocking", enclave),
        spawned("spawn_blocking around an ordinary call", multi, 1, wrapping),
    ];
    let pace = Pace { rounds: 50, turn: Pace::SLOW.turn / 2, ..Pace::SLOW };
    if let Some(rounds) = bench.compare("add(u64, u64), awaited", pace, contenders) {
        bench.ratio("async_vs_blocking", rounds.ratio(0, 4).max(rounds.ratio(1, 4)));
        bench.ratio("async_64_tasks_vs_blocking", rounds.ratio(2, 4).max(rounds.ratio(3, 4)));
        bench.ratio("async_vs_spawn_blocking_speedup", rounds.ratio(5, 0).min(rounds.ratio(5, 1)));
    }
    Ok(())
}
