//! Takes the place of `os::clock`. Time passes only when a timed sleep runs out, so each run of a model is repeatable.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

loom::lazy_static! {
    static ref NANOS: AtomicU64 = AtomicU64::new(0);
}

pub fn now() -> u64 {
    NANOS.load(Relaxed)
}

pub fn advance(time: Duration) {
    NANOS.fetch_add(time.as_nanos() as u64, Relaxed);
}
