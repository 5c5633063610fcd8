//! Awaited calls beside blocking ones.

use std::future::Future;
use std::time::{Duration, Instant};

use anyhow::Result;
use enclave_calls::Route;
use tokio::runtime::{Builder, Runtime};
use workloads::WorkloadsProxy;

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
    let (enclave, wrapped) = (&launch(bench.backend, Route::Auto)?, &launch(bench.backend, Route::Auto)?);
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
        let enclave = wrapped.clone();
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
    let many = |name, runtime| awaited(name, runtime, 64).of_several(move |time| time_each(runtime, enclave, 64, time));
    let contenders = vec![
        awaited("awaited, current_thread", current, 1),
        awaited("awaited, multi_thread", multi, 1),
        many("64 tasks, current_thread", current),
        many("64 tasks, multi_thread", multi),
        host::add("blocking", enclave),
        spawned("spawn_blocking around a blocking call", multi, 1, wrapping),
    ];
    let pace = Pace { rounds: 50, turn: Pace::SLOW.turn / 2, ..Pace::SLOW };
    if let Some(rounds) = bench.compare("add(u64, u64), awaited", pace, contenders) {
        bench.ratio("async_vs_blocking", rounds.ratio(0, 4).max(rounds.ratio(1, 4)));
        bench.ratio("async_64_tasks_vs_blocking", rounds.ratio(2, 4).max(rounds.ratio(3, 4)));
        bench.ratio("async_vs_spawn_blocking_speedup", rounds.ratio(5, 0).min(rounds.ratio(5, 1)));
    }
    super::sparse::awaited(bench, [("current_thread", current), ("multi_thread", multi)])
}

/// The nanoseconds of each call that `tasks` tasks make in `time`.
fn time_each(runtime: &Runtime, enclave: &WorkloadsProxy, tasks: u64, time: Duration) -> Vec<f64> {
    let end = Instant::now() + time;
    let task = |_| {
        let (enclave, mut times) = (enclave.to_async(), Vec::new());
        runtime.spawn(async move {
            while let Some(start) = Some(Instant::now()).filter(|&now| now < end) {
                assert_eq!(enclave.add(1, 7).await, Ok(8));
                times.push(start.elapsed().as_nanos() as f64);
            }
            times
        })
    };
    Vec::from_iter((0..tasks).map(task))
        .into_iter()
        .flat_map(|task| runtime.block_on(task).expect("right results"))
        .collect()
}
