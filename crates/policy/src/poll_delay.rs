//! Finds how long to leave a slot's line alone after writing to it (see `Watch::poll`).
//!
//! Too short a delay costs two more transfers, and too long a one just holds up the answer. The best depends on the
//! methods and on how far apart the cores are, which on a virtual machine changes. So another value is
//! tried every so often, and kept if back-to-back small calls come faster.

use crate::Sample;
use crate::constants::*;

/// Nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delays {
    /// The host's.
    pub host: u64,
    /// The enclave's. It has the host's time between two calls to wait out as well.
    pub enclave: u64,
}

/// Tunes the delays of one class of calls.
pub struct DelayTuner {
    settled: Delays,
    current: Delays,
    /// Nanoseconds.
    step: u64,
    /// The interval of each sample, and the host's part of it.
    samples: [(u64, u64); DELAY_SAMPLES],
    count: u32,
    settled_interval: u64,
}

impl DelayTuner {
    /// Tries delays that differ by `step`.
    pub fn new(step: u64) -> Self {
        let delays = Delays { host: DELAY_LADDER[0] * step, enclave: DELAY_LADDER[0] * step };
        Self { settled: delays, current: delays, step, samples: Default::default(), count: 0, settled_interval: 0 }
    }

    /// The best delays so far.
    pub fn delays(&self) -> Delays {
        self.settled
    }

    /// Takes the nanoseconds from one call to the next, and those that the host had the turn. Returns the delays
    /// if they change.
    pub fn observe(&mut self, interval: u64, hosts_part: u64) -> Option<Delays> {
        self.samples[self.count as usize % DELAY_SAMPLES] = (interval, hosts_part);
        self.count = self.count.wrapping_add(1);
        if !self.count.is_multiple_of(DELAY_SAMPLES as u32) {
            return None;
        }
        self.samples.sort_unstable();
        let ((interval, hosts_part), windows) = (self.samples[DELAY_SAMPLES / 2], self.count / DELAY_SAMPLES as u32);
        if self.current == self.settled || interval * 100 < self.settled_interval * 99 {
            (self.settled, self.settled_interval) = (self.current, interval);
        }
        let next =
            if windows % DELAY_CYCLE == 1 { self.candidate(windows / DELAY_CYCLE, hosts_part) } else { self.settled };
        (core::mem::replace(&mut self.current, next) != next).then_some(next)
    }

    fn candidate(&self, tries: u32, hosts_part: u64) -> Delays {
        let (Delays { host, enclave }, from_ladder) =
            (self.settled, DELAY_LADDER[tries as usize / 4 % DELAY_LADDER.len()] * self.step);
        let [host, enclave] = match tries % 4 {
            0 => [host, host + hosts_part],
            1 => [host, enclave].map(|delay| delay.saturating_sub(self.step)),
            2 => [host, enclave].map(|delay| delay + self.step),
            _ => [from_ladder; 2],
        };
        Delays { host: host.min(LONGEST_DELAY), enclave: enclave.min(LONGEST_DELAY) }
    }
}

/// For a sample that ends `calls` calls and `elapsed` after the last one: what [`DelayTuner::observe`] takes, if the
/// calls were switchless and back to back.
pub fn timing(sample: &Sample, calls: u64, elapsed: u64, is_ocall: bool) -> Option<(u64, u64)> {
    let [interval, own] = [elapsed / calls, sample.end - sample.start].map(|time| time / u64::from(sample.transitions));
    let hosts_part = if is_ocall { own } else { interval.saturating_sub(own) };
    (sample.switchless && (1..DELAY_INTERVAL).contains(&interval)).then_some((interval, hosts_part))
}
