//! Finds a call that runs on long after its timeout.

use std::time::{Duration, Instant};

use super::agenda::TICK;
use crate::call::Terms;

/// It outlasts the call's [`Terms`], which go when the caller stops waiting.
#[derive(Default)]
pub struct Overrun {
    deadline: Option<Instant>,
    /// When the call was first seen to run past it. One that nobody was polling may have started late.
    since: Option<Instant>,
}

impl Overrun {
    #[inline]
    pub fn of(terms: &Terms) -> Self {
        Self { deadline: terms.deadline, since: None }
    }

    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// How soon the call needs another look, if it has a deadline. Zero means that its grace is over.
    pub fn time_left(&mut self, grace: Duration, is_running: impl FnOnce() -> bool) -> Option<Duration> {
        let (deadline, now) = (self.deadline?, Instant::now());
        Some(match now < deadline {
            true => deadline - now,
            false if is_running() => grace.saturating_sub(now - *self.since.get_or_insert(now)),
            false => grace.max(Duration::from_nanos(TICK)),
        })
    }
}
