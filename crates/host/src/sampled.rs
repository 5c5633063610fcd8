//! State that learns from samples. One thread at a time gives them, so that no cache line is written by all callers.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard};

use enclave_calls_policy::Sample;
use enclave_calls_policy::workers::takes_over_sampling;

use crate::os::threads;

#[repr(align(128))]
pub struct Sampled<T> {
    sampler: AtomicUsize,
    last_end: AtomicU64,
    state: Mutex<T>,
}

impl<T> Sampled<T> {
    pub fn new(state: T) -> Self {
        Self { sampler: 0.into(), last_end: 0.into(), state: Mutex::new(state) }
    }

    /// The state, if it wants this thread's sample. No caller waits for it.
    pub fn for_sample(&self, sample: &Sample) -> Option<MutexGuard<'_, T>> {
        let silence = sample.end.saturating_sub(self.last_end.load(Relaxed));
        let is_wanted = self.sampler.load(Relaxed) == threads::identity() || takes_over_sampling(silence);
        let state = is_wanted.then(|| self.state.try_lock().ok())??;
        self.sampler.store(threads::identity(), Relaxed);
        self.last_end.store(sample.end, Relaxed);
        Some(state)
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        crate::lock(&self.state)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::Barrier;

    use enclave_calls_policy::constants::SAMPLE_SPACING;

    use super::*;

    #[test]
    fn of_eight_callers_one_gives_the_samples_and_another_takes_over_when_it_stops() {
        let (samplers, barrier) = (Sampled::new(Vec::new()), Barrier::new(8));
        let call = |caller: usize| {
            for round in 10..210 {
                let sample = Sample { end: round * SAMPLE_SPACING, ..Sample::default() };
                for turn in 0..8 {
                    if turn == caller && (caller != 0 || round < 110) {
                        samplers.for_sample(&sample).into_iter().for_each(|mut samplers| samplers.push(caller));
                    }
                    barrier.wait();
                }
            }
        };
        std::thread::scope(|scope| (0..8).for_each(|caller| _ = scope.spawn(move || call(caller))));
        assert_eq!(*samplers.lock(), [vec![0; 100], vec![1; 96]].concat());
    }
}
