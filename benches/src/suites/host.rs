//! The host half of the `workloads` enclave, and the contenders that several suites share.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use backends::Kind;
use enclave_calls::{Backend, Route};
use workloads::{Bench, Outside, WorkloadsProxy};

use crate::floors::restamp;
use crate::harness::Contender;

/// The bytes of one [`Outside::read`].
pub const READ_BYTES: usize = 1000;
/// The part of a request that does not depend on its input.
pub const STOCKED_MICROS: u32 = 400;
/// The calls of [`Outside::tick`].
pub static TICKS: AtomicU64 = AtomicU64::new(0);

struct Handler {
    enclave: WorkloadsProxy,
    file: File,
}

impl Outside for Handler {
    fn host_add(&self, a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }

    fn stocked_rounds(&self) -> u32 {
        rounds_for(STOCKED_MICROS)
    }

    fn tick(&self) {
        TICKS.fetch_add(1, Relaxed);
    }

    fn read(&self) -> Vec<u8> {
        let mut bytes = vec![0; READ_BYTES];
        self.file.read_exact_at(&mut bytes, 0).expect("the file is there");
        bytes
    }

    fn call_back(&self, a: u64, b: u64) -> u64 {
        self.enclave.add(a, b).expect("a nested call")
    }
}

/// The rounds of [`workloads::work`] that take about this long here.
pub fn rounds_for(micros: u32) -> u32 {
    static ROUNDS_A_MILLISECOND: std::sync::OnceLock<f64> = std::sync::OnceLock::new();
    let measure = |_| {
        let start = Instant::now();
        std::hint::black_box(workloads::work(100_000, 0));
        100.0 / start.elapsed().as_secs_f64()
    };
    (ROUNDS_A_MILLISECOND.get_or_init(|| crate::harness::median((0..15).map(measure).collect())) * f64::from(micros)
        / 1e3) as u32
}

/// Starts the enclave with the settings that `configure` adds.
pub fn launch_with(
    kind: Kind,
    configure: impl FnOnce(Backend<WorkloadsProxy>) -> Backend<WorkloadsProxy>,
) -> Result<WorkloadsProxy> {
    let mut file = tempfile::tempfile()?;
    file.write_all(&[1; READ_BYTES])?;
    Ok(WorkloadsProxy::launch_with(configure(kind.of("workloads", Bench::new)?), |enclave| Handler { enclave, file })?)
}

/// Starts the enclave with one route for all its methods.
pub fn launch(kind: Kind, route: Route) -> Result<WorkloadsProxy> {
    launch_with(kind, |backend| backend.route(route))
}

/// `add(u64, u64) -> u64`.
pub fn add<'a>(name: impl Into<String>, enclave: &'a WorkloadsProxy) -> Contender<'a> {
    Contender::each(name, |number| assert_eq!(enclave.add(number, 7), Ok(number + 7)))
        .counting("add", || enclave.stats())
}

/// The same as an OCALL, looped inside one ECALL.
pub fn add_outside<'a>(name: impl Into<String>, enclave: &'a WorkloadsProxy) -> Contender<'a> {
    let batch = |count| {
        let start = Instant::now();
        assert_eq!(enclave.add_outside(count), Ok(count * (count - 1) / 2));
        start.elapsed()
    };
    Contender::batch(name, batch).counting("host_add", || enclave.stats())
}

/// Empty OCALLs, looped inside one ECALL.
pub fn tick_outside<'a>(name: impl Into<String>, enclave: &'a WorkloadsProxy) -> Contender<'a> {
    let batch = |count| {
        let (before, start) = (TICKS.load(Relaxed), Instant::now());
        assert_eq!((enclave.tick_outside(count), TICKS.load(Relaxed)), (Ok(()), before + count));
        start.elapsed()
    };
    Contender::batch(name, batch).counting("tick", || enclave.stats())
}

/// An ECALL that makes one OCALL at once.
pub fn pingpong<'a>(name: impl Into<String>, enclave: &'a WorkloadsProxy) -> Contender<'a> {
    let call = |number| assert_eq!(enclave.pingpong(number), Ok(number + 1));
    Contender::each(name, call).counting("pingpong", || enclave.stats())
}

/// An ECALL with `size` bytes.
pub fn take<'a>(name: impl Into<String>, enclave: &'a WorkloadsProxy, size: usize) -> Contender<'a> {
    let mut bytes = vec![7; size];
    let call = move |number| {
        let stamp = restamp(&mut bytes, number);
        assert_eq!(enclave.take(&bytes), Ok(stamp));
    };
    Contender::each(name, call).counting("take", || enclave.stats())
}

/// `8 B`, `1 KiB` or `100 KB`.
pub fn size_name(bytes: usize) -> String {
    let units = [(1 << 20, "MiB"), (1000, "KB"), (1 << 10, "KiB")];
    let unit = units.into_iter().find(|(unit, _)| bytes >= *unit && bytes.is_multiple_of(*unit)).unwrap_or((1, "B"));
    format!("{} {}", bytes / unit.0, unit.1)
}
