//! One caller: small calls and payloads on each route, beside their floors.

use std::time::Instant;

use anyhow::Result;
use enclave_calls::Route;
use workloads::WorkloadsProxy;

use super::host::{self, launch, size_name};
use crate::floors::{self, OneCore, restamp};
use crate::harness::{Bench, Contender, Pace};

pub fn run(bench: &mut Bench) -> Result<()> {
    let [switchless, ordinary, default] =
        [Route::Switchless, Route::Ordinary, Route::Auto].map(|route| launch(bench.backend, route));
    let (switchless, ordinary, default) = (&switchless?, &ordinary?, &default?);

    let nested = |number| assert_eq!(switchless.nested(number), Ok(number + 1));
    let mut small = vec![
        host::add("ECALL, switchless", switchless),
        host::add_outside("OCALL, switchless", switchless),
        host::add("ECALL, default route", default),
        host::add_outside("OCALL, default route", default),
        Contender::each("ECALL, OCALL and nested ECALL, switchless", nested),
        host::add("ECALL, ordinary", ordinary),
        host::add_outside("OCALL, ordinary", ordinary),
    ];
    small.extend(floors::cache_line());
    // Each target has to hold on the default route too.
    if let Some(rounds) = bench.compare("add(u64, u64)", Pace { rounds: 200, ..Pace::BRISK }, small) {
        bench.ratio("small_ecall_vs_floor", rounds.over_floor(0).max(rounds.over_floor(2)));
        bench.ratio("small_ocall_vs_floor", rounds.over_floor(1).max(rounds.over_floor(3)));
    }

    // An enclave fits its polling to the calls that it gets, so each contender has its own.
    let on_handles = |name, count: usize| {
        let enclave = launch(bench.backend, Route::Auto)?;
        let mut handles = (0..count).map(|_| enclave.adder()).collect::<Result<Vec<_>, _>>()?;
        let call = move |number| assert_eq!(handles[number as usize % count].add(number, 7), Ok(number + 7));
        anyhow::Ok(Contender::each(name, call))
    };
    let making = launch(bench.backend, Route::Auto)?;
    let contenders = vec![
        host::add("plain", default),
        on_handles("on a handle", 1)?,
        on_handles("on each of 1,000 handles in turn", 1000)?,
        Contender::each("making and dropping a handle", |_| assert!(making.adder().is_ok())),
    ];
    if let Some(rounds) = bench.compare("add(u64, u64) on an object", Pace::BRISK, contenders) {
        bench.ratio("handle_vs_plain", rounds.ratio(1, 0));
    }

    let core = OneCore::this();
    let futex = core.run(floors::futex_round_trip).around(move |on| core.pin(on));
    let contenders = vec![host::add("ECALL, ordinary", ordinary), futex];
    if let Some(rounds) = bench.compare("add(u64, u64), beside a futex round trip on one core", Pace::BRISK, contenders)
    {
        bench.ratio("ordinary_vs_futex", rounds.over_floor(0));
    }

    for size in [0, 56, 256, 1 << 10, 16 << 10, 100_000, 1 << 20, 16 << 20] {
        let routes = [("switchless", switchless), ("default route", default), ("ordinary", ordinary)];
        let contenders =
            routes.map(|(name, enclave)| host::take(name, enclave, size)).into_iter().chain(floors::copy(size));
        let pace = if size < 1 << 20 { Pace::BRISK } else { Pace::SLOW };
        let Some(rounds) = bench.compare(&format!("ECALL with {}", size_name(size)), pace, contenders.collect()) else {
            continue;
        };
        let worse = rounds.over_floor(0).max(rounds.over_floor(1));
        match size {
            1024 => bench.ratio("bytes_1k_vs_copy_floor", worse),
            100_000 => bench.ratio("bytes_100k_vs_copy_floor", worse),
            _ => {}
        }
    }

    let contenders = vec![flip("odd address and length", switchless, 1), flip("aligned", switchless, 0)];
    if let Some(rounds) = bench.compare("100 KB in and out", Pace::BRISK, contenders) {
        bench.ratio("unaligned_vs_aligned", rounds.ratio(0, 1));
    }

    let backend = bench.backend;
    let launches = |count| {
        let timed = |_| {
            let start = Instant::now();
            let _enclave = launch(backend, Route::Auto).expect("a launch");
            start.elapsed()
        };
        (0..count).map(timed).sum()
    };
    bench.compare("launch", Pace::SLOW, vec![Contender::batch(backend.to_string(), launches)]);
    Ok(())
}

fn flip<'a>(name: &str, enclave: &'a WorkloadsProxy, offset: usize) -> Contender<'a> {
    let mut memory = vec![7; 100_200];
    let call = move |number| {
        let start = memory.as_ptr().align_offset(64) + offset;
        let bytes = &mut memory[start..start + 100_000 + offset];
        let stamp = restamp(bytes, number);
        assert_eq!((enclave.flip(bytes), workloads::stamp_of(bytes)), (Ok(()), stamp ^ 0xffff));
    };
    Contender::each(name, call).counting("flip", || enclave.stats())
}
