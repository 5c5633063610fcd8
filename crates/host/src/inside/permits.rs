//! The budget of an SGX enclave's threads, so that nobody is turned away with `OUT_OF_TCS`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, PoisonError};

use enclave_calls_core::boundary::Word;

use crate::lock;

/// A semaphore that serves in order of arrival.
pub struct Permits {
    counts: Mutex<Counts>,
    returned: Condvar,
}

struct Counts {
    /// Arrivals so far.
    asked: u64,
    /// Arrivals below this number may enter.
    granted: u64,
}

pub struct Permit<'a>(&'a Permits);

impl Permits {
    pub fn new(count: usize) -> Self {
        Self { counts: Mutex::new(Counts { asked: 0, granted: count as u64 }), returned: Condvar::new() }
    }

    pub fn try_take(&self) -> Option<Permit<'_>> {
        let mut counts = lock(&self.counts);
        (counts.asked < counts.granted).then(|| {
            counts.asked += 1;
            Permit(self)
        })
    }

    /// `waiting` counts this thread while it has to wait.
    pub fn take(&self, waiting: &Word) -> Permit<'_> {
        let mut counts = lock(&self.counts);
        let place = counts.asked;
        counts.asked += 1;
        if place >= counts.granted {
            waiting.fetch_add(1, Relaxed);
            drop(
                self.returned
                    .wait_while(counts, |counts| place >= counts.granted)
                    .unwrap_or_else(PoisonError::into_inner),
            );
            waiting.fetch_sub(1, Relaxed);
        }
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut counts = lock(&self.0.counts);
        counts.granted += 1;
        if counts.asked >= counts.granted {
            drop(counts);
            self.0.returned.notify_all();
        }
    }
}
