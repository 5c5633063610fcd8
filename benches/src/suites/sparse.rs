//! Calls at the rates that services have: with pauses between them, or spread over several enclaves.

use std::future::Future;
use std::time::{Duration, Instant};

use anyhow::Result;
use enclave_calls::Route;
use tokio::runtime::Runtime;
use tokio::task::spawn_blocking;
use workloads::{WorkloadsProxy, work, work_result};

use super::host::{self, launch, rounds_for};
use crate::floors::OneCore;
use crate::harness::{Bench, Contender, Pace};

const PACE: Pace = Pace { rounds: 40, turn: Duration::from_millis(2), lead_in: Duration::from_micros(300) };

pub fn blocking(bench: &mut Bench) -> Result<()> {
    const PINNED: &str = "ordinary, both sides on one core";
    let (core, backend) = (OneCore::this(), bench.backend);
    let (pinned, pin) = (&core.run(|| launch(backend, Route::Ordinary))?, move |on| core.pin(on));
    let enclaves = (0..8).map(|_| launch(backend, Route::Auto)).collect::<Result<Vec<_>>>()?;

    let paused = |name, enclave| {
        let enclave: &WorkloadsProxy = enclave;
        let call = move |number| {
            std::thread::sleep(Duration::from_micros(200));
            let start = Instant::now();
            assert_eq!(enclave.add(number, 7), Ok(number + 7));
            start.elapsed()
        };
        Contender::sparse(name, call).counting("add", || enclave.stats())
    };
    let contenders = vec![paused("default", &enclaves[0]), paused(PINNED, pinned).around(pin)];
    if let Some(rounds) = bench.compare("add(u64, u64) after a pause of 200 µs", PACE, contenders) {
        bench.ratio("sparse_vs_same_core", rounds.ratio(0, 1));
    }

    let in_turn = |number: u64| assert_eq!(enclaves[number as usize % 8].add(number, 7), Ok(number + 7));
    let in_turn = Contender::each("eight enclaves in turn", in_turn).counting("add", || enclaves[0].stats());
    let contenders = vec![in_turn, host::add(format!("one enclave, {PINNED}"), pinned).around(pin)];
    if let Some(rounds) = bench.compare("add(u64, u64) to several enclaves", Pace::SLOW, contenders) {
        bench.ratio("eight_enclaves_vs_same_core", rounds.ratio(0, 1));
    }
    Ok(())
}

/// Times what `call` returns, in a task that has slept for a millisecond.
fn after_idleness<'a, F: Future<Output = ()> + Send + 'static>(
    name: String,
    runtime: &'a Runtime,
    call: impl Fn(u64) -> F + 'a,
) -> Contender<'a> {
    Contender::sparse(name, move |number| {
        let call = call(number);
        let task = runtime.spawn(async {
            tokio::time::sleep(Duration::from_millis(1)).await;
            let start = Instant::now();
            call.await;
            start.elapsed()
        });
        runtime.block_on(task).expect("a right result")
    })
}

pub fn awaited(bench: &mut Bench, runtimes: [(&str, &Runtime); 2]) -> Result<()> {
    let mut worst = 0.0;
    for micros in [0, 20, 100, 300, 1000] {
        let group = format!("an awaited method of {micros} µs after 1 ms of idleness");
        let Some(enclave) = bench.wants(&group).then(|| launch(bench.backend, Route::Auto)).transpose()? else {
            continue;
        };
        let (enclave, rounds) = (&enclave.to_async(), rounds_for(micros));
        let inside = move |_| {
            let enclave = enclave.clone();
            async move { assert_eq!(enclave.work(rounds, &[]).await, Ok(work_result(rounds, 0))) }
        };
        let outside = move |_| async move {
            assert_eq!(spawn_blocking(move || work(rounds, 0)).await.ok(), Some(work_result(rounds, 0)));
        };
        let contenders = runtimes.into_iter().flat_map(|(name, runtime)| {
            [
                after_idleness(format!("awaited, {name}"), runtime, inside),
                after_idleness(format!("spawn_blocking with no enclave, {name}"), runtime, outside),
            ]
        });
        let pace = Pace { rounds: 15, turn: Duration::from_millis(3), lead_in: Duration::ZERO };
        let Some(rounds) = bench.compare(&group, pace, contenders.collect()) else { continue };
        let ratio = rounds.ratio(0, 1).max(rounds.ratio(2, 3));
        if micros == 0 {
            bench.ratio("sparse_async_speedup", 1.0 / ratio);
        } else if ratio > worst {
            worst = ratio;
            bench.ratio("sparse_methods_vs_spawn_blocking", ratio);
        }
    }
    Ok(())
}
