//! Finds how long to leave a slot's line alone after writing to it (see `Link::poll`).
//!
//! Too short a wait costs two more transfers, and too long a one just delays the answer. The best depends on the
//! methods and on how far apart the cores are, which on a virtual machine changes. So another value is
//! tried every so often, and kept if back-to-back small calls come faster.

/// Samples in one measurement.
const WINDOW: usize = 9;
/// Measurements from one try to the next.
const CYCLE: u32 = 12;
/// The values tried are so many steps, from none.
const STEPS: u32 = 6;

pub struct Hush {
    /// Pauses, in steps of `step`.
    settled: u32,
    step: u32,
    intervals: [u64; WINDOW],
    samples: usize,
    windows: u32,
    settled_interval: u64,
}

impl Hush {
    /// `step` is the number of pauses in about 25 ns.
    pub fn new(step: u32) -> Self {
        Self { settled: 2 * step, step, intervals: [0; WINDOW], samples: 0, windows: 0, settled_interval: 0 }
    }

    /// The pauses to use now.
    pub fn pauses(&self) -> u32 {
        // Every value gets its turn: the gain comes only once the wait is long enough, so neighbours show no slope.
        match self.windows % CYCLE {
            1 => self.windows / CYCLE % STEPS * self.step,
            _ => self.settled,
        }
    }

    /// Takes the nanoseconds from one call to the next, and returns the pauses if they change.
    pub fn observe(&mut self, interval: u64) -> Option<u32> {
        self.intervals[self.samples] = interval;
        self.samples = (self.samples + 1) % WINDOW;
        if self.samples != 0 {
            return None;
        }
        self.intervals.sort_unstable();
        let (interval, before) = (self.intervals[WINDOW / 2], self.pauses());
        // A tie goes to the shorter wait.
        let allowed = if before < self.settled { 101 } else { 96 };
        if before == self.settled || interval * 100 < self.settled_interval * allowed {
            (self.settled, self.settled_interval) = (before, interval);
        }
        self.windows = self.windows.wrapping_add(1);
        Some(self.pauses()).filter(|&after| after != before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_settles_on_the_shortest_wait_that_covers_the_answer() {
        for needed in [0, 1, 2, 4] {
            let mut hush = Hush::new(1);
            for _ in 0..2000 {
                hush.observe(200 + 20 * u64::from(hush.pauses()) + if hush.pauses() < needed { 200 } else { 0 });
            }
            assert_eq!(hush.settled, needed);
        }
    }
}
