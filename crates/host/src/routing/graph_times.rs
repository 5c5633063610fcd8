//! How long each method takes in a graph, which decides whether other threads should help with one.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Nanoseconds for each ECALL method. Zero until it is known.
pub struct GraphTimes(Box<[AtomicU64]>);

impl GraphTimes {
    pub fn new(methods: usize) -> Self {
        Self((0..methods).map(|_| AtomicU64::new(0)).collect())
    }

    /// The nanoseconds of a call of `method`, on average, in the last graph that had one. `u64::MAX` if none had.
    #[inline]
    pub fn of(&self, method: u16) -> u64 {
        self.0[usize::from(method)].load(Relaxed).wrapping_sub(1)
    }

    /// A round trip includes waiting and the cost of sharing, and a graph that looks long is shared and gets longer
    /// still. So the estimate follows a drop at once, but a rise only in steps, and a shared run is discounted.
    pub fn note(&self, methods: impl Iterator<Item = u16>, per_call: Duration, was_shared: bool) {
        let seen = (per_call.as_nanos() as u64 / if was_shared { 4 } else { 1 }).max(1);
        for method in methods {
            let time = &self.0[usize::from(method)];
            match time.load(Relaxed) {
                known if known == 0 || seen < known / 2 => time.store(seen, Relaxed),
                known if seen / 4 > known => time.store(known.saturating_mul(2).max(seen / 64), Relaxed),
                _ => {}
            }
        }
    }
}
