//! Takes the place of `os::futex`.

use std::time::Duration;

use enclave_calls_core::boundary::Word;

use crate::models::checker::Futex;

loom::lazy_static! {
    static ref FUTEX: Futex = Futex::default();
}

/// loom has no timeouts, so a timed sleep lets the other threads run, and then runs out.
pub fn wait(word: usize, value: u64, timeout: Option<Duration>) {
    if let Some(timeout) = timeout {
        loom::thread::yield_now();
        return super::clock::advance(timeout);
    }
    // SAFETY: every address in a model is that of a word in its region, which outlives its threads.
    sleep(unsafe { &*(word as *const Word) }, value);
}

pub fn sleep(word: &Word, value: u64) {
    FUTEX.sleep(word, value);
}

pub fn wake_one(word: usize) {
    FUTEX.wake(word, 1);
}

pub fn wake_all(word: usize) {
    FUTEX.wake(word, usize::MAX);
}
