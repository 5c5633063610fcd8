//! Runs a model, and stands in for the kernel's futex. The host's models use it too.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::Word;
use loom::sync::{Condvar, Mutex};
use loom::thread::{self, JoinHandle};

/// Checks every run of `body` with at most so many preemptions. `LOOM_MAX_PREEMPTIONS` overrides that.
pub fn check(preemptions: usize, body: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    // The model's first thread has a stack too small for a call.
    model.check(move || spawn(&Arc::new(()), move |()| body()).join().unwrap());
}

pub fn spawn<T, R>(shared: &Arc<T>, body: impl FnOnce(&T) -> R + Send + 'static) -> JoinHandle<R>
where
    T: Send + Sync + 'static,
    R: Send + 'static,
{
    let shared = shared.clone();
    thread::Builder::new().stack_size(1 << 15).spawn(move || body(&shared)).unwrap()
}

/// Notes which of two outcomes the runs of a model have had, so that a race that never happens fails the test.
pub struct Outcomes([AtomicUsize; 2]);

impl Outcomes {
    pub const fn new() -> Self {
        Self([AtomicUsize::new(0), AtomicUsize::new(0)])
    }

    pub fn note(&self, outcome: bool) -> bool {
        self.0[usize::from(outcome)].fetch_add(1, Relaxed);
        outcome
    }

    pub fn assert_both(&self) {
        assert!(self.0.iter().all(|runs| runs.load(Relaxed) > 0), "one outcome never happened: {:?}", self.0);
    }
}

/// As the kernel's, except that it never wakes a thread for no reason, which could hide a lost wake-up.
#[derive(Default)]
pub struct Futex {
    sleepers: Mutex<Vec<(usize, thread::ThreadId)>>,
    woken: Condvar,
}

impl Futex {
    pub fn sleep(&self, word: &Word, value: u64) {
        let (mut sleepers, this) = (self.sleepers.lock().unwrap(), (word.address(), thread::current().id()));
        if word.load(Relaxed) == value {
            sleepers.push(this);
            while sleepers.contains(&this) {
                sleepers = self.woken.wait(sleepers).unwrap();
            }
        }
    }

    pub fn await_sleepers(&self, count: usize) {
        while self.sleepers.lock().unwrap().len() < count {
            thread::yield_now();
        }
    }

    pub fn wake(&self, word: usize, mut count: usize) {
        self.sleepers.lock().unwrap().retain(|(address, _)| {
            let wakes = *address == word && count > 0;
            count -= usize::from(wakes);
            !wakes
        });
        self.woken.notify_all();
    }
}
