//! When workers wake, how many, how long callers poll for them, and which callers take turns.

use crate::Sample;
use crate::constants::*;

/// How many workers each side has unless the user says.
pub fn default_count(cores: usize) -> usize {
    (cores / 2).clamp(1, MOST_DEFAULT_WORKERS)
}

/// Polling for as long as a transition takes costs at most twice what the best choice would have.
pub fn pickup_polling(transition: u64) -> u64 {
    transition.clamp(PICKUP_POLLING[0], PICKUP_POLLING[1])
}

/// For a call that found no worker, `gap` after the last such call: the new count of dense ones in a row, and
/// whether to wake a worker for those to come.
pub fn after_miss(streak: u32, gap: u64, is_ocall: bool) -> (u32, bool) {
    let streak = if gap < if is_ocall { WORKER_POLLING } else { DENSE_GAP } { streak.saturating_add(1) } else { 0 };
    (streak, streak >= DENSE_STREAK)
}

/// Whether one more worker fits beside those that are awake. Each needs a core, and so does its caller.
pub fn another_fits(awake: usize, cores: usize) -> bool {
    2 * (awake + 1) <= cores
}

/// Whether a thread's sample is wanted, so long after another thread's. While one thread keeps giving samples, the
/// others leave the line that they go to alone.
pub fn takes_over_sampling(silence: u64) -> bool {
    silence > WORKER_POLLING
}

/// How many threads may call back to back at once.
pub fn turns_at_once(workers: usize, cores: usize) -> usize {
    cores.saturating_sub(workers).max(1)
}

/// How long a thread keeps calling while so many others wait for one of `turns`. A quarter of the longest wait is left
/// for handing turns on.
pub fn turn_length(waiting: usize, turns: usize) -> u64 {
    TURN.min(LONGEST_WAIT * 3 / 4 * turns as u64 / waiting.max(1) as u64)
}

/// What one thread does between its calls.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// When its last sampled call ended.
    pub last_end: u64,
    /// The time since then in calls that no worker came for, which must not pass for time between calls.
    pub in_fallbacks: u64,
    /// Rises with each sample of calls that were back to back.
    evidence: u32,
}

impl Pace {
    /// Of a thread that has made no call.
    pub const NEW: Self = Self { last_end: 0, in_fallbacks: 0, evidence: 0 };

    /// The pace after one more sample.
    #[must_use]
    pub fn after(self, sample: &Sample) -> Self {
        let in_calls = (sample.calls - 1) * (sample.end - sample.start) + self.in_fallbacks;
        let between = sample.start.saturating_sub(self.last_end).saturating_sub(in_calls) / sample.calls;
        let evidence = match between < BACK_TO_BACK {
            true => (self.evidence + 1).min(2 * CONVINCING),
            false => self.evidence.saturating_sub(CONVINCING / 2),
        };
        Self { last_end: sample.end, in_fallbacks: 0, evidence }
    }

    /// Whether the thread does nothing but call.
    pub fn is_back_to_back(self) -> bool {
        self.evidence >= CONVINCING
    }
}
