//! Keeps the threads in an enclave to its limit, so that on SGX nobody is turned away with `OUT_OF_TCS`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use enclave_calls_core::boundary::Region;
use enclave_calls_core::boundary::layout::Direction;

use crate::lock;

/// A semaphore that serves in order of arrival. It tells the enclave when it has run out, and when threads wait.
pub struct Permits {
    free: AtomicUsize,
    /// The threads in `line`, and workers that wait for it to empty.
    sleepers: AtomicUsize,
    line: Mutex<VecDeque<ThreadId>>,
    changed: Condvar,
    region: Arc<Region>,
}

pub struct Permit<'a>(&'a Permits);

impl Permits {
    pub fn new(count: usize, region: Arc<Region>) -> Self {
        let (sleepers, line, changed) = Default::default();
        Self { free: count.into(), sleepers, line, changed, region }
    }

    /// A permit, unless none is free or others are waiting.
    pub fn try_take(&self) -> Option<Permit<'_>> {
        (self.sleepers.load(Relaxed) == 0).then(|| self.take_free())?
    }

    /// Waits in line. Threads that are inside are asked to make room.
    pub fn take(&self) -> Permit<'_> {
        let Ok(permit) = self.take_unless(Duration::MAX, || Ok::<_, Infallible>(()));
        permit
    }

    /// As [`Permits::take`], but asks `check` after each `interval` whether to go on waiting.
    pub fn take_unless<E>(&self, interval: Duration, check: impl FnMut() -> Result<(), E>) -> Result<Permit<'_>, E> {
        if let Some(permit) = self.try_take() {
            return Ok(permit);
        }
        let (make_room, this) = (&self.region.queue(Direction::Ecall).head.make_room, thread::current().id());
        lock(&self.line).push_back(this);
        make_room.fetch_add(1, Relaxed);
        let permit = self.wait(|line| line.front() == Some(&this), interval, check);
        make_room.fetch_sub(1, Relaxed);
        lock(&self.line).retain(|&waiter| waiter != this);
        self.changed.notify_all();
        permit
    }

    /// Waits for a permit that no call wants.
    pub fn take_when_unwanted(&self) -> Permit<'_> {
        let Ok(permit) = self.wait(VecDeque::is_empty, Duration::MAX, || Ok::<_, Infallible>(()));
        permit
    }

    fn wait<E>(
        &self,
        is_turn: impl Fn(&VecDeque<ThreadId>) -> bool,
        interval: Duration,
        mut check: impl FnMut() -> Result<(), E>,
    ) -> Result<Permit<'_>, E> {
        let mut line = lock(&self.line);
        // With the load in `Permit::drop`: either this thread sees the free permit, or that one sees the sleeper.
        self.sleepers.fetch_add(1, SeqCst);
        let outcome = loop {
            if let Some(permit) = is_turn(&line).then(|| self.take_free()).flatten() {
                break Ok(permit);
            } else if let Err(error) = check() {
                break Err(error);
            }
            line = self.changed.wait_timeout(line, interval).unwrap_or_else(PoisonError::into_inner).0;
        };
        self.sleepers.fetch_sub(1, SeqCst);
        outcome
    }

    fn take_free(&self) -> Option<Permit<'_>> {
        if self.free.try_update(SeqCst, SeqCst, |free| free.checked_sub(1)).ok()? == 1 {
            self.region.control().demand.saturated.fetch_add(1, Relaxed);
        }
        Some(Permit(self))
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let Permits { free, sleepers, line, changed, region, .. } = self.0;
        if free.fetch_add(1, SeqCst) == 0 {
            region.control().demand.saturated.fetch_sub(1, Relaxed);
        }
        if sleepers.load(SeqCst) != 0 {
            drop(lock(line));
            changed.notify_all();
        }
    }
}
