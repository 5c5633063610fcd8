//! The soak run, and what this package's tests share. `docs/security.md` says what each of them shows.

pub mod moves;
pub mod soak;
mod tap;

use std::time::{Duration, Instant};

pub use tap::Tap;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for `find` to give something, and panics with `what` if it never does.
#[track_caller]
pub fn eventually<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The script of one seed, for a lying peer.
pub fn script(seed: u64, len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.u8(..)).collect()
}
