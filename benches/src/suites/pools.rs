//! What workers cost and save: many callers, few calls, pre-execution, and graphs.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use enclave_calls::Route;
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use workloads::{WorkloadsProxy, work_result};

use super::host::{self, STOCKED_MICROS, launch, rounds_for};
use super::{conditions, routing, sparse};
use crate::floors;
use crate::harness::{Bench, Contender, Pace, median};

pub fn run(bench: &mut Bench) -> Result<()> {
    let enclave = &launch(bench.backend, Route::Auto)?;
    callers(bench, enclave)?;
    sparse::blocking(bench)?;
    processor_time(bench, enclave)?;
    preexecution(bench, enclave);
    graphs(bench, enclave);
    conditions::run(bench)?;
    routing::mix(bench)?;
    routing::affinities(bench)?;
    routing::grid(bench)
}

fn callers(bench: &mut Bench, enclave: &WorkloadsProxy) -> Result<()> {
    let contenders = [1, 2, 4, 16, 64].map(|count| {
        let own = enclave.clone();
        let prepare = move || {
            let enclave = own.clone();
            move |number| assert_eq!(enclave.add(number, 7), Ok(number + 7))
        };
        Contender::threads(format!("{count} calling"), count, prepare).counting("add", || enclave.stats())
    });
    let pace = Pace { turn: Duration::from_millis(100), lead_in: Duration::from_millis(20), ..Pace::SLOW };
    if let Some(rounds) = bench.compare("add(u64, u64) by number of callers", pace, contenders.into()) {
        bench.ratio("callers_64_vs_1", rounds.ratio(0, 4));
    }
    floors::OneCore::this().run(|| {
        let enclave = launch(bench.backend, Route::Auto)?;
        let contenders = vec![host::add("default route", &enclave), floors::futex_round_trip()];
        if let Some(rounds) = bench.compare("add(u64, u64) with only one core", Pace::BRISK, contenders) {
            bench.ratio("one_core_vs_futex", rounds.over_floor(0));
        }
        Ok(())
    })
}

/// The percentage of a core that this process and the jail use while `body` runs.
fn percent_of_a_core(enclave: &WorkloadsProxy, body: impl FnOnce()) -> Result<f64> {
    let processes = || [Some(std::process::id()), enclave.jail_id()].into_iter().flatten();
    let used = || -> Result<Duration> {
        processes().map(|id| Ok(Duration::from(clock_gettime(clock_getcpuclockid(Pid::from_raw(id as i32))?)?))).sum()
    };
    let (before, start) = (used()?, Instant::now());
    body();
    Ok(100.0 * (used()? - before).as_secs_f64() / start.elapsed().as_secs_f64())
}

/// Calls `call` every `interval` for `time`, sleeping in between.
fn paced(interval: Duration, time: Duration, mut call: impl FnMut(u64)) {
    let start = Instant::now();
    for number in (0..).take_while(|_| start.elapsed() < time) {
        call(number.into());
        sleep((interval * (number + 1)).saturating_sub(start.elapsed()));
    }
}

fn processor_time(bench: &mut Bench, default: &WorkloadsProxy) -> Result<()> {
    const GROUP: &str = "CPU by call rate";
    if !bench.wants(GROUP) {
        return Ok(());
    }
    sleep(Duration::from_millis(600));
    let idle = percent_of_a_core(default, || sleep(Duration::from_secs(1)))?;
    bench.figure(GROUP, "default, 0 a second", idle, "% CPU");
    bench.ratio("idle_cpu_percent", idle);
    let (ordinary, switchless) = (&launch(bench.backend, Route::Ordinary)?, &launch(bench.backend, Route::Switchless)?);
    let routes = [("default", default), ("ordinary", ordinary), ("switchless", switchless)];
    for rate in [100, 1_000, 10_000, 100_000] {
        let mut shares = [(); 3].map(|()| Vec::new());
        for (index, (_, enclave)) in routes.iter().enumerate().cycle().take(21) {
            let call = |number| assert_eq!(enclave.add(number, 7), Ok(number + 7));
            shares[index].push(percent_of_a_core(enclave, || {
                paced(Duration::from_secs(1) / rate, Duration::from_millis(80), call)
            })?);
        }
        if rate == 1_000 {
            bench
                .ratio("cpu_at_1k_vs_ordinary", median(shares[0].iter().zip(&shares[1]).map(|(a, b)| a / b).collect()));
        }
        for ((name, _), shares) in routes.iter().zip(shares) {
            bench.figure(GROUP, format!("{name}, {rate} a second"), median(shares), "% CPU");
        }
    }
    Ok(())
}

fn preexecution(bench: &mut Bench, enclave: &WorkloadsProxy) {
    let (dependent, interval) = (rounds_for(STOCKED_MICROS / 4), Duration::from_micros(500 * 100 / 30));
    let independent = work_result(rounds_for(STOCKED_MICROS), 0);
    let contender = |name, stocked| {
        Contender::batch(name, move |calls| {
            let mut latencies = Vec::new();
            paced(interval, interval * 12, |input| {
                let (start, result) = (Instant::now(), enclave.request(dependent, input, stocked));
                latencies.push(start.elapsed().as_secs_f64());
                assert_eq!(result, Ok(work_result(dependent, input).wrapping_add(independent)));
            });
            Duration::from_secs_f64(median(latencies) * calls as f64)
        })
    };
    let pace = Pace { turn: Duration::from_micros(1), lead_in: Duration::ZERO, rounds: 30 };
    let contenders = vec![contender("pre-executed", true), contender("on demand", false)];
    if let Some(rounds) = bench.compare("latency of a 500 µs request, 80% independent, 30% load", pace, contenders) {
        bench.ratio("preexecution_speedup", rounds.ratio(1, 0));
    }
}

fn graphs(bench: &mut Bench, enclave: &WorkloadsProxy) {
    let one_by_one = |number| assert_eq!((0..16).try_fold(number, |sum, _| enclave.add(sum, 1)), Ok(number + 16));
    let chained = |number| {
        let mut graph = enclave.graph();
        let last = (1..16).fold(graph.add(number, 1), |sum, _| graph.add(sum, 1));
        assert_eq!(graph.run().and_then(|results| results.get(last)), Ok(number + 16));
    };
    let contenders = vec![Contender::each("as one graph", chained), Contender::each("one by one", one_by_one)];
    if let Some(rounds) = bench.compare("16 dependent calls", Pace::BRISK, contenders) {
        bench.ratio("chain_speedup", rounds.ratio(1, 0));
    }

    let batches = |calls: u64| {
        let start = Instant::now();
        for number in 0..calls.div_ceil(64) {
            let mut graph = enclave.graph();
            let sums: [_; 64] = std::array::from_fn(|term| graph.add(number, term as u64));
            let results = graph.run().expect("a batch");
            (0..).zip(sums).for_each(|(term, sum)| assert_eq!(results.get(sum), Ok(number + term)));
        }
        start.elapsed().mul_f64(calls as f64 / calls.next_multiple_of(64) as f64)
    };
    let contenders = [Contender::batch("in batches of 64", batches)].into_iter().chain(floors::cache_line());
    if let Some(rounds) = bench.compare("add(u64, u64), each of a batch", Pace::BRISK, contenders.collect()) {
        bench.ratio("batched_vs_floor", rounds.over_floor(0));
    }
}
