//! Sleeping and waking without a lost wake-up, in three forms: a slot's bell, a worker's bell and an event count.
//!
//! `sleep(word, value)` is a futex wait: it returns at once unless the word still holds the value.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::{Side, Watch};
use crate::boundary::Word;
use crate::sync::fence;

/// Nobody waits at this bell.
pub const AWAKE: u64 = 0;
/// A thread sleeps on this bell.
pub const ASLEEP: u64 = 1;
/// A future waits at this bell; its news goes to `Control::completions`.
pub const AWAITED: u64 = 2;

/// Asks to be rung, and says whether there is still reason to wait.
pub fn arm(bell: &Word, how: u64, watch: Watch<'_>) -> bool {
    bell.store(how, Relaxed);
    // Pairs with the fence in `ring`: either the ringer sees the bell, or this thread sees the news.
    fence(SeqCst);
    !watch.changed()
}

/// Sleeps until the watched word changes. `sleep` can give up with an error.
pub fn sleep_until<E>(
    bell: &Word,
    watch: Watch<'_>,
    mut sleep: impl FnMut(&Word, u64) -> Result<(), E>,
) -> Result<(), E> {
    let mut outcome = Ok(());
    while outcome.is_ok() && arm(bell, ASLEEP, watch) {
        outcome = sleep(bell, ASLEEP);
        if watch.changed() {
            break;
        }
    }
    if bell.load(Relaxed) != AWAKE {
        bell.store(AWAKE, Relaxed);
    }
    outcome
}

/// Wakes whoever waits at `bell` for something that this thread has just written.
#[inline]
pub fn ring(side: &impl Side, bell: &Word) {
    // Pairs with the fence in `arm`.
    fence(SeqCst);
    if bell.load(Relaxed) != AWAKE {
        wake_waiter(side, bell);
    }
}

#[cold]
fn wake_waiter(side: &impl Side, bell: &Word) {
    match bell.swap(AWAKE, AcqRel) {
        AWAKE => {}
        AWAITED => announce(side, &side.region().control().completions),
        _ => side.wake(bell),
    }
}

/// Counts an event, and wakes one thread in [`serve_events`].
pub fn announce(side: &impl Side, events: &Word) {
    // Release pairs with the Acquire in `serve_events`.
    events.fetch_add(1, Release);
    side.wake(events);
}

/// Runs `handle` now and after each later event, until it returns false.
pub fn serve_events(events: &Word, mut handle: impl FnMut() -> bool, mut sleep: impl FnMut(&Word, u64)) {
    loop {
        let seen = events.load(Acquire);
        if !handle() {
            return;
        }
        sleep(events, seen);
    }
}

/// Runs `wake` as a thread that one caller may count on instead of waking another. A caller that is woken often
/// runs at once, and calls again before its waker is back in its loop.
pub fn while_returning(returning: &Word, wake: impl FnOnce()) {
    returning.fetch_add(1, Relaxed);
    wake();
    take_returning(returning);
}

/// Takes one from the count, if it is not zero.
pub fn take_returning(returning: &Word) -> bool {
    // The caller's Release pairs with the returning thread's Acquire, which then sees the posted call. A peer that
    // keeps changing the word gains nothing but a lost wake-up of its own, so the attempts are bounded.
    let take = |_| match returning.load(Acquire) {
        0 => Some(false),
        count => returning.compare_exchange(count, count - 1, AcqRel, Acquire).ok().map(|_| true),
    };
    (0..1 << 16).find_map(take).unwrap_or(false)
}

/// A worker's bell while it works. Any bit but this one asks it to look again.
const WORKING: u64 = 1;
/// Calls are coming.
pub const FOR_CALLS: u64 = 2;
/// Tasks are ready, or the enclave is closing.
pub const FOR_TASKS: u64 = 4;

/// Asks a worker to work, and says whether it is asleep and so needs a wake.
pub fn summon(bell: &Word, reason: u64) -> bool {
    // Release pairs with the Acquire in `attend`.
    bell.fetch_or(reason, AcqRel) == AWAKE
}

/// Runs `work` with the reasons of each summons, until it returns false.
pub fn attend(bell: &Word, mut work: impl FnMut(u64) -> bool, mut sleep: impl FnMut(&Word, u64)) {
    loop {
        let _ = bell.compare_exchange(WORKING, AWAKE, AcqRel, Acquire);
        while bell.load(Acquire) == AWAKE {
            sleep(bell, AWAKE);
        }
        if !work(bell.swap(WORKING, AcqRel)) {
            return;
        }
    }
}
