//! Counts that the suite's allocator keeps. They are here so that a jail can report its own.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// One process's heap.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// Blocks handed out so far.
    pub allocations: usize,
    /// Bytes in use.
    pub live: usize,
    /// The most bytes in use since the last reading.
    pub peak: usize,
}

/// Reads the counts, and starts a new peak.
pub fn usage() -> Usage {
    let live = LIVE.load(Relaxed);
    Usage { allocations: ALLOCATIONS.load(Relaxed), live, peak: PEAK.swap(live, Relaxed) }
}

/// A block was handed out.
pub fn note_allocation(size: usize) {
    ALLOCATIONS.fetch_add(1, Relaxed);
    PEAK.fetch_max(LIVE.fetch_add(size, Relaxed) + size, Relaxed);
}

/// A block came back.
pub fn note_release(size: usize) {
    LIVE.fetch_sub(size, Relaxed);
}
