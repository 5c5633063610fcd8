//! The monotonic clock.

use std::sync::OnceLock;
use std::time::Instant;

/// Nanoseconds since the first use. Unlike an `Instant`, they fit in an atomic.
#[inline(never)]
pub fn now() -> u64 {
    static START: OnceLock<Instant> = OnceLock::new();
    START.get_or_init(Instant::now).elapsed().as_nanos() as u64
}
