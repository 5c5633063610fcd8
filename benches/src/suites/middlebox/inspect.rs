//! `app inspect` under the experiments of SGX-Box and of Kim's selective switchless calls.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use app::inspect::BATCH_BYTES;
use backends::Kind;
use enclave_calls::{Backend, Route};
use inspect_enclave::{InspectProxy, Inspector};

use super::inspect_load::{Load, Subject};
use crate::harness::{Bench, Contender, Pace, Rounds};

/// What Kim measured on SGX hardware.
const TRANSITION: Duration = Duration::from_nanos(2670);
/// The fewest that the papers tried, where the boundary weighs most.
const PATTERNS: usize = 1000;
/// A pass takes longer than a turn, so each turn is one pass.
const PACE: Pace = Pace { rounds: 20, turn: Duration::from_millis(1), lead_in: Duration::ZERO };

/// The first contenders of each group.
const DEFAULT: usize = 0;
const NAMES: [&str; 3] = ["default settings", "no boundary, two threads", "no boundary, one thread"];
/// Those that follow them in a group by record size.
const MODELLED_DEFAULT: usize = 3;
const ORDINARY: usize = 4;
const MODELLED_NAMES: [&str; 4] = [
    "modelled: default settings",
    "modelled: an ECALL a record, ordinary",
    "modelled: an ECALL a record, all switchless",
    "modelled: an ECALL a record, selective",
];
const HOST: usize = 7;
const ENCLAVE: usize = 8;
const CALLS: usize = 9;

pub fn run(bench: &mut Bench) -> Result<()> {
    for record_bytes in [256, 512, 1024, 2048, 4096] {
        let group = format!("inspect 32 MiB, records of {record_bytes} B");
        if !bench.wants(&group) {
            continue;
        }
        let Some(rounds) = by_record_size(bench, &group, &Load::new(record_bytes))? else { continue };
        match record_bytes {
            256 => {
                let speedups = [DEFAULT, MODELLED_DEFAULT].map(|default| rounds.ratio(ORDINARY, default));
                bench.ratio("inspect_speedup", speedups[0].min(speedups[1]));
            }
            1024 => bench.ratio("inspect_vs_native", 1.0 / rounds.over_floor(DEFAULT)),
            _ => {}
        }
    }
    for patterns in [PATTERNS, 3000, 5000, 10_000, 26_000] {
        let group = format!("inspect 32 MiB, {patterns} patterns");
        if bench.wants(&group) {
            let load = Load::new(1024);
            let contenders = beside_native(bench.backend, &load, patterns)?;
            bench.compare(&group, PACE, contenders).inspect(|rounds| add_rates(bench, &group, rounds, &NAMES));
        }
    }
    Ok(())
}

fn passes<'a>(name: &str, mut pass: impl FnMut() + 'a) -> Contender<'a> {
    Contender::batch(name, move |count| {
        let start = Instant::now();
        (0..count).for_each(|_| pass());
        start.elapsed()
    })
}

fn default_settings(kind: Kind, load: &Load, patterns: usize) -> Result<Subject> {
    Subject::enclave(load, patterns, kind.of("inspect-enclave", Inspector::new)?)
}

/// The floor is whichever way is faster without a boundary.
fn beside_native(kind: Kind, load: &Load, patterns: usize) -> Result<Vec<Contender<'_>>> {
    let mut enclave = default_settings(kind, load, patterns)?;
    let (mut two_threads, mut one_thread) = (Subject::native(load, patterns)?, Subject::native(load, patterns)?);
    Ok(vec![
        passes(NAMES[0], move || enclave.overlapped(load)),
        passes(NAMES[1], move || two_threads.overlapped(load)).floor(),
        passes(NAMES[2], move || one_thread.in_turn(load, BATCH_BYTES)).floor(),
    ])
}

fn by_record_size(bench: &mut Bench, group: &str, load: &Load) -> Result<Option<Rounds>> {
    let mut batches = Vec::new();
    load.batches(BATCH_BYTES, |batch| batches.push(batch));
    let (mut native, mut enclave) =
        (Subject::native(load, PATTERNS)?, default_settings(bench.backend, load, PATTERNS)?);

    let modelled = || Backend::<InspectProxy>::in_process(Inspector::new).transition_cost(TRANSITION);
    let mut contenders = beside_native(bench.backend, load, PATTERNS)?;
    let mut default = Subject::enclave(load, PATTERNS, modelled())?;
    contenders.push(passes(MODELLED_NAMES[0], move || default.overlapped(load)));
    let routes = [
        modelled().route(Route::Ordinary),
        modelled().route(Route::Switchless),
        modelled().route(Route::Ordinary).method_route("inspect", Route::Switchless),
    ];
    for (name, backend) in MODELLED_NAMES[1..].iter().zip(routes) {
        let mut subject = Subject::enclave(load, PATTERNS, backend)?;
        contenders.push(passes(name, move || subject.in_turn(load, load.one_record())));
    }

    contenders.extend([
        passes("part: the host's reassembly", || load.batches(BATCH_BYTES, |batch| drop(black_box(batch)))),
        passes("part: the enclave's code, no boundary", || native.prepared(&batches)),
        passes("part: the enclave's code, default settings", || enclave.prepared(&batches)),
    ]);
    let rounds = bench.compare(group, PACE, contenders);
    Ok(rounds.inspect(|rounds| {
        add_rates(bench, group, rounds, &[&NAMES[..], &MODELLED_NAMES].concat());
        add_split(bench, group, rounds, load);
    }))
}

fn add_rates(bench: &mut Bench, group: &str, rounds: &Rounds, names: &[&str]) {
    for (index, name) in names.iter().enumerate() {
        let rate = rounds.median(|round| Load::megabits_per_second(round[index]));
        bench.figure(&format!("{group}: throughput"), *name, rate, "Mbit/s");
    }
}

/// The boundary's share is what a way of calling takes beyond the parts that it runs.
fn add_split(bench: &mut Bench, group: &str, rounds: &Rounds, load: &Load) {
    let mut add = |name: &str, time: &dyn Fn(&[f64]) -> f64| {
        bench.figure(&format!("{group}: time a record"), name, rounds.median(time) / load.records(), "ns");
    };
    add("host", &|round| round[HOST]);
    add("enclave", &|round| round[ENCLAVE]);
    add("boundary, default settings", &|round| round[CALLS] - round[ENCLAVE]);
    for (index, name) in (ORDINARY..).zip(&MODELLED_NAMES[1..]) {
        add(&format!("boundary, {name}"), &|round| round[index] - round[HOST] - round[ENCLAVE]);
    }
}
