//! Chooses each call's route, and keeps the right number of workers in the right place. `docs/routing.md`
//! explains the rules.

mod crowd;
mod graph_times;
mod hush;
mod meter;
mod placement;
mod polling;
mod router;
mod stats;
mod tuner;
mod workers;

pub use graph_times::GraphTimes;
pub use meter::{Meter, Outcome};
pub use router::{Choice, Router, Trait};
pub use stats::{MethodStats, PoolStats, Reason, Stats};
pub use tuner::Sample;
pub use workers::{default_workers, Workers};

/// Nanoseconds since the first use. Unlike an `Instant`, they fit in an atomic.
#[inline(never)]
pub fn now() -> u64 {
    static START: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed().as_nanos() as u64
}
