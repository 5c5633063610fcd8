//! SGXJail's three experiments, on the chosen backend with and without a jail around it.

use std::time::{Duration, Instant};

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::{Aes128Gcm, KeyInit};
use anyhow::Result;
use backends::Kind;
use enclave_calls::Route;
use micro_enclave::{Micro, MicroProxy, NODE_BYTES, NONCE_BYTES, TAG_BYTES};

use crate::harness::{Bench, Contender, Pace};
use crate::suites::host::size_name;
use crate::suites::micro_host::{Fixture, Native, swept};

/// The paper times one second of work. Here that is spread over the rounds, so that contenders alternate.
const SWEEP: Pace = Pace { rounds: 20, turn: Duration::from_millis(50), lead_in: Duration::ZERO };
const KEY: [u8; 16] = *b"a benchmark key.";

/// The group that compares a call with and without a jail. Its last row is the jailed one.
pub fn latency_group(call: &str, route: &str) -> String {
    format!("SGXJail {call} latency, {route}")
}

/// The group of one rate of the sweep. Its last row is the jailed one.
pub fn sweep_group(ocalls_a_second: u64) -> String {
    format!("SGXJail sweep, {ocalls_a_second} OCALLs a second")
}

/// Enclaves that differ only in that the second is jailed.
type Pair = [(String, MicroProxy); 2];

pub(super) fn run(bench: &mut Bench, fixture: &Fixture) -> Result<()> {
    let [free, jailed] = match bench.backend {
        Kind::InProcess | Kind::Jail => [Kind::InProcess, Kind::Jail],
        Kind::SgxSim | Kind::SgxSimJail => [Kind::SgxSim, Kind::SgxSimJail],
        Kind::Sgx | Kind::SgxJail => [Kind::Sgx, Kind::SgxJail],
    };
    let launch = |kind: Kind, route| anyhow::Ok((kind.to_string(), fixture.launch(kind, |it| it.route(route))?));
    for (route, name) in super::mitigations::ROUTES {
        latency(bench, name, &[launch(free, route)?, launch(jailed, route)?]);
    }
    let (pair, native) = ([launch(free, Route::Auto)?, launch(jailed, Route::Auto)?], fixture.native());
    sweep(bench, &native, &pair);
    protected_file(bench, fixture, &native, &pair);
    Ok(())
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

fn latency(bench: &mut Bench, route: &str, pair: &Pair) {
    let ecalls = pair.iter().map(|(name, enclave)| {
        Contender::each(name, |number| assert_eq!(enclave.ping(number), Ok(number + 1)))
            .counting("ping", || enclave.stats())
    });
    let ocalls = pair.iter().map(|(name, enclave)| {
        Contender::batch(name, |count| timed(|| assert_eq!(enclave.pongs(7, count), Ok(Ok(7 + count)))))
            .counting("pong", || enclave.stats())
    });
    bench.compare(&latency_group("ECALL", route), Pace::BRISK, ecalls.collect());
    bench.compare(&latency_group("OCALL", route), Pace::BRISK, ocalls.collect());
}

fn sweep(bench: &mut Bench, native: &Native, pair: &Pair) {
    const TRIAL: u64 = 2_000_000;
    let trial = (0..20).map(|seed| timed(|| drop(std::hint::black_box(native.sweep(seed, 1, TRIAL))))).min();
    let operations_a_turn = (TRIAL as f64 * SWEEP.turn.div_duration_f64(trial.expect("there were trials"))) as u64;
    for rate in [100, 1000, 10_000, 50_000, 113_000, 1_000_000] {
        let ocalls = (rate as f64 * SWEEP.turn.as_secs_f64()).round() as u64;
        let operations = operations_a_turn / ocalls;
        let expected = swept(rate, ocalls, operations);
        let repeat = |count, run: &dyn Fn() -> Result<u64, String>| {
            timed(|| (0..count).for_each(|_: u64| assert_eq!(run(), Ok(expected))))
        };
        let directly = |count| repeat(count, &|| native.sweep(rate, ocalls, operations));
        let mut contenders = vec![Contender::batch("floor: the system calls, made directly", directly).floor()];
        contenders.extend(pair.iter().map(|(name, enclave)| {
            let run = move || enclave.sweep(rate, ocalls, operations).expect("the ECALL succeeds");
            Contender::batch(name, move |count| repeat(count, &run)).counting("close_invalid", || enclave.stats())
        }));
        if let Some(rounds) = bench.compare(&sweep_group(rate), SWEEP, contenders).filter(|_| rate == 50_000) {
            bench.ratio("ocall_sweep_overhead_percent", 100.0 * (rounds.over_floor(2) - 1.0));
        }
    }
}

fn protected_file(bench: &mut Bench, fixture: &Fixture, native: &Native, pair: &Pair) {
    for size in [256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20] {
        let payload: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
        // Each file is removed once it is checked, so that none passes for the next.
        let write = |count, protect: &dyn Fn() -> Result<(), String>| {
            let once = |_: u64| {
                let time = timed(|| protect().expect("the file is written"));
                assert!(decrypt(KEY, &std::fs::read(fixture.protected_file()).expect("the file")) == payload);
                std::fs::remove_file(fixture.protected_file()).expect("the file");
                time
            };
            (0..count).map(once).sum::<Duration>()
        };
        let natively = |count| write(count, &|| native.protect(KEY, &payload));
        let mut contenders = vec![Contender::batch("floor: no boundary", natively).floor()];
        contenders.extend(pair.iter().map(|(name, enclave)| {
            let protect = || enclave.protect(KEY, &payload).expect("the ECALL succeeds");
            Contender::batch(name, move |count| write(count, &protect)).counting("protect", || enclave.stats())
        }));
        bench.compare(&format!("SGXJail encrypted file of {}", size_name(size)), Pace::BRISK, contenders);
    }
}

/// The payload of a protected file. It panics at a node that is not authentic.
pub fn decrypt(key: [u8; 16], file: &[u8]) -> Vec<u8> {
    let cipher = Aes128Gcm::new(&key.into());
    let nodes = file.chunks(NONCE_BYTES + NODE_BYTES + TAG_BYTES).zip(0u64..).map(|(node, number)| {
        let (nonce, msg) = node.split_first_chunk::<NONCE_BYTES>().expect("a whole node");
        cipher.decrypt(nonce.into(), Payload { msg, aad: &number.to_le_bytes() }).expect("an authentic node")
    });
    nodes.collect::<Vec<_>>().concat()
}
