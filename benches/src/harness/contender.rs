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
        Self { name, is_floor: false, batch, has_single_calls: false, around, counts: None }
    }

    /// Makes this a floor of its group. In each round, the fastest floor counts.
    pub fn floor(self) -> Self {
        Self { is_floor: true, ..self }
    }

    /// Has `switch` called with true before each turn, and with false after it, so that a peer polls only then.
    pub fn around(self, switch: impl FnMut(bool) + 'a) -> Self {
        Self { around: Box::new(switch), ..self }
    }

    /// Reports the share of the calls of `method` that went switchless.
    pub fn counting(self, method: &'a str, stats: impl Fn() -> Stats + 'a) -> Self {
        let counts = move || stats().method(method).map_or([0, 0], |stats| [stats.switchless, stats.ordinary]);
        Self { counts: Some(Box::new(counts)), ..self }
    }
}
