//! Finds how long to leave a slot's line alone after writing to it (see `Watch::poll`).
//!
//! Too short a wait costs two more transfers, and too long a one just delays the answer. The best depends on the
//! methods and on how far apart the cores are, which on a virtual machine changes. So another value is
//! tried every so often, and kept if back-to-back small calls come faster.

/// Samples in one measurement.
const WINDOW: usize = 7;
/// Measurements from one try to the next.
const CYCLE: u32 = 12;
/// Waits in steps. The gain comes only once the wait is long enough, so neighbours may show no slope.
const LADDER: [u64; 6] = [9, 13, 0, 18, 6, 25];
/// No wait is longer than this many nanoseconds.
const LONGEST: u64 = 600;

/// Nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Waits {
    pub host: u64,
    /// It has the host's time between two calls to wait out as well.
    pub enclave: u64,
}

pub struct Hush {
    settled: Waits,
    current: Waits,
    /// Nanoseconds.
    step: u64,
    /// The interval of each sample, and the host's part of it.
    samples: [(u64, u64); WINDOW],
    count: u32,
    settled_interval: u64,
}

impl Hush {
    pub fn new(step: u64) -> Self {
        let waits = Waits { host: LADDER[0] * step, enclave: LADDER[0] * step };
        Self { settled: waits, current: waits, step, samples: Default::default(), count: 0, settled_interval: 0 }
    }

    pub fn waits(&self) -> Waits {
        self.current
    }

    /// Takes the nanoseconds from one call to the next, and those that the host had the turn. Returns the waits
    /// if they change.
    pub fn observe(&mut self, interval: u64, hosts_part: u64) -> Option<Waits> {
        self.samples[self.count as usize % WINDOW] = (interval, hosts_part);
        self.count = self.count.wrapping_add(1);
        if !self.count.is_multiple_of(WINDOW as u32) {
            return None;
        }
        self.samples.sort_unstable();
        let ((interval, hosts_part), windows) = (self.samples[WINDOW / 2], self.count / WINDOW as u32);
        if self.current == self.settled || interval * 100 < self.settled_interval * 99 {
            (self.settled, self.settled_interval) = (self.current, interval);
        }
        let next = if windows % CYCLE == 1 { self.candidate(windows / CYCLE, hosts_part) } else { self.settled };
        (std::mem::replace(&mut self.current, next) != next).then_some(next)
    }

    fn candidate(&self, tries: u32, hosts_part: u64) -> Waits {
        let (Waits { host, enclave }, rung) = (self.settled, LADDER[tries as usize / 4 % LADDER.len()] * self.step);
        let [host, enclave] = match tries % 4 {
            0 => [host, host + hosts_part],
            1 => [host, enclave].map(|wait| wait.saturating_sub(self.step)),
            2 => [host, enclave].map(|wait| wait + self.step),
            _ => [rung; 2],
        };
        Waits { host: host.min(LONGEST), enclave: enclave.min(LONGEST) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each side needs the other to wait for so long, and pays for two more transfers if it does not.
    fn settle(needed: Waits) -> Waits {
        let mut hush = Hush::new(5);
        let cost = |wait: u64, needed: u64| if wait < needed { needed + 150 } else { wait };
        for _ in 0..10_000 {
            let Waits { host, enclave } = hush.waits();
            hush.observe(100 + cost(host, needed.host) + cost(enclave, needed.enclave), needed.enclave - needed.host);
        }
        hush.settled
    }

    #[test]
    fn it_settles_on_the_shortest_waits_that_cover_the_answers() {
        for (host, enclave) in [(0, 0), (15, 15), (40, 40), (55, 55), (80, 80), (45, 345)] {
            assert_eq!(settle(Waits { host, enclave }), Waits { host, enclave });
        }
    }
}
