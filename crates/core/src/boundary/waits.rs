//! The three kinds of word that threads sleep on. Each is used so that no wake-up is lost.
//!
//! `sleep(word, value)` is always a futex wait: it returns at once unless the word still holds the value.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::Word;
use crate::sync::fence;

/// Who waits at one end of a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiter {
    /// Nobody has to be woken.
    Nobody = 0,
    /// A thread sleeps on the wait word itself.
    Thread = 1,
    /// The host's reactor, which sleeps on `Control::reactor`.
    Reactor = 2,
}

/// Holds the [`Waiter`] of one end of a slot.
#[derive(Default)]
#[repr(transparent)]
pub struct WaitWord(pub Word);

impl WaitWord {
    /// Asks for a wake-up. The caller then has to look once more for what it waits for.
    pub fn arm(&self, waiter: Waiter) {
        self.0.store(waiter as u64, Relaxed);
        // Pairs with the fence in `take`: either that thread sees the waiter, or this one sees what it wrote.
        fence(SeqCst);
    }

    /// Withdraws the request.
    pub fn disarm(&self) {
        if !self.is(Waiter::Nobody) {
            self.0.store(Waiter::Nobody as u64, Relaxed);
        }
    }

    /// Whether `waiter` has yet to be woken.
    #[inline(always)]
    pub fn is(&self, waiter: Waiter) -> bool {
        self.0.load(Relaxed) == waiter as u64
    }

    /// Says who has to be woken for what this thread has just written.
    #[inline(always)]
    pub fn take(&self) -> Waiter {
        // Pairs with the fence in `arm`.
        fence(SeqCst);
        if self.is(Waiter::Nobody) {
            return Waiter::Nobody;
        }
        match self.0.swap(Waiter::Nobody as u64, AcqRel) {
            0 => Waiter::Nobody,
            2 => Waiter::Reactor,
            _ => Waiter::Thread,
        }
    }
}

/// Counts events. A thread reads it, handles all that has happened, and sleeps on the value that it read.
#[derive(Default)]
#[repr(transparent)]
pub struct EventCount(pub Word);

impl EventCount {
    /// The events so far.
    #[inline]
    pub fn get(&self) -> u64 {
        // Acquire pairs with the Release in `add`.
        self.0.load(Acquire)
    }

    /// Counts an event, and returns the word whose sleepers have to be woken.
    #[inline]
    pub fn add(&self) -> &Word {
        self.0.fetch_add(1, Release);
        &self.0
    }

    /// Runs `handle` now and after each later event, until it returns false.
    pub fn serve(&self, mut handle: impl FnMut() -> bool, mut sleep: impl FnMut(&Word, u64)) {
        loop {
            let seen = self.get();
            if !handle() {
                return;
            }
            sleep(&self.0, seen);
        }
    }
}

/// Why a worker is woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WakeReason {
    /// Calls are coming, so it should stay to poll.
    Calls = 2,
    /// Tasks are ready, or the enclave is closing.
    Tasks = 4,
}

/// What a worker sleeps on: zero while it sleeps, and else one bit for "working" and one for each [`WakeReason`].
#[derive(Default)]
#[repr(transparent)]
pub struct WorkerWord(pub Word);

impl WorkerWord {
    const ASLEEP: u64 = 0;
    const WORKING: u64 = 1;

    /// Whether the worker sleeps, and nobody has asked it to work.
    pub fn is_asleep(&self) -> bool {
        self.0.load(Relaxed) == Self::ASLEEP
    }

    /// Asks the worker to work. Returns the word to wake, if it was asleep.
    pub fn request(&self, reason: WakeReason) -> Option<&Word> {
        // Release pairs with the Acquire in `serve`.
        (self.0.fetch_or(reason as u64, AcqRel) == Self::ASLEEP).then_some(&self.0)
    }

    /// Runs `work` after each request, until it returns false. It hears whether calls are coming.
    pub fn serve(&self, mut work: impl FnMut(bool) -> bool, mut sleep: impl FnMut(&Word, u64)) {
        loop {
            self.0.replace_if(Self::WORKING, Self::ASLEEP, AcqRel);
            while self.0.load(Acquire) == Self::ASLEEP {
                sleep(&self.0, Self::ASLEEP);
            }
            if !work(self.0.swap(Self::WORKING, AcqRel) & WakeReason::Calls as u64 != 0) {
                return;
            }
        }
    }
}
