//! One of the things that a group compares.

use std::time::{Duration, Instant};

use enclave_calls::Stats;

/// Something to time. It checks each of its results, and panics at a wrong one.
pub struct Contender<'a> {
    pub(super) name: String,
    pub(super) is_floor: bool,
    /// Does so many calls, and returns their time.
    pub(super) batch: Box<dyn FnMut(u64) -> Duration + 'a>,
    /// Whether a batch of one is a fair sample of one call's time.
    pub(super) has_single_calls: bool,
    /// For several callers: has them time each of their calls for so long, and returns the nanoseconds.
    pub(super) time_each: Option<Box<dyn FnMut(Duration) -> Vec<f64> + 'a>>,
    pub(super) most_in_a_batch: u64,
    pub(super) around: Box<dyn FnMut(bool) + 'a>,
    pub(super) counts: Option<Box<dyn Fn() -> [u64; 2] + 'a>>,
}

impl<'a> Contender<'a> {
    /// Times `call`, which is given a different number each time.
    pub fn each(name: impl Into<String>, mut call: impl FnMut(u64) + 'a) -> Self {
        let mut made = 0;
        let batch = move |count| {
            let start = Instant::now();
            (made..made + count).for_each(&mut call);
            made += count;
            start.elapsed()
        };
        Self { has_single_calls: true, ..Self::batch(name, batch) }
    }

    /// Takes the times from `batch`, which does so many calls.
    pub fn batch(name: impl Into<String>, batch: impl FnMut(u64) -> Duration + 'a) -> Self {
        let (name, batch, around) = (name.into(), Box::new(batch), Box::new(|_| ()));
        Self {
            name,
            is_floor: false,
            batch,
            has_single_calls: false,
            time_each: None,
            most_in_a_batch: u64::MAX,
            around,
            counts: None,
        }
    }

    /// Times calls that each follow a pause. `call` makes the pause and the call, and returns the call's own time.
    pub fn sparse(name: impl Into<String>, mut call: impl FnMut(u64) -> Duration + 'a) -> Self {
        let mut numbers = 0..;
        let batch = move |count| numbers.by_ref().take(count as usize).map(&mut call).sum();
        Self { has_single_calls: true, most_in_a_batch: 4, ..Self::batch(name, batch) }
    }

    /// Says that several callers make the calls. `time_each` has them call for so long, and returns each call's time.
    pub fn of_several(self, time_each: impl FnMut(Duration) -> Vec<f64> + 'a) -> Self {
        Self { time_each: Some(Box::new(time_each)), ..self }
    }

    /// The time of so many calls, for another harness.
    pub fn time(&mut self, calls: u64) -> Duration {
        (self.batch)(calls)
    }

    /// Makes this a floor of its group. In each round, the fastest floor counts.
    pub fn floor(self) -> Self {
        Self { is_floor: true, ..self }
    }

    /// Has `switch` called with true before each turn, and with false after it, so that a peer polls only then.
    pub fn around(mut self, mut switch: impl FnMut(bool) + 'a) -> Self {
        let mut inner = self.around;
        self.around = Box::new(move |on| {
            switch(on);
            inner(on);
        });
        self
    }

    /// Reports the share of the calls of `method` that went switchless.
    pub fn counting(self, method: &'a str, stats: impl Fn() -> Stats + 'a) -> Self {
        self.counted_by(move || stats().method(method).map_or([0, 0], |stats| [stats.switchless, stats.ordinary]))
    }

    /// The same, from `counts` of the calls so far that went switchless and of those that did not.
    pub fn counted_by(self, counts: impl Fn() -> [u64; 2] + 'a) -> Self {
        Self { counts: Some(Box::new(counts)), ..self }
    }
}
