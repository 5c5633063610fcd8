//! Lets threads that do nothing but call take turns.
//!
//! A switchless call needs its caller and a worker on a core at the same moment. With more such threads than cores
//! they push each other and the workers off, and every call falls back. So only as many as there are spare cores
//! keep calling; the others sleep between two of their calls, in order, as the kernel would have made them anyway.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use enclave_calls_policy::Sample;
use enclave_calls_policy::constants::{LONGEST_WAIT, TURN};
use enclave_calls_policy::workers::{Pace, turn_length};

use crate::lock;
use crate::os::clock::now;
use crate::os::threads;

thread_local!(static PACE: Cell<Pace> = const { Cell::new(Pace::NEW) });

pub struct Admission {
    turns: Box<[CachePadded<Turn>]>,
    /// How many of them there are cores for.
    count: AtomicUsize,
    waiting: AtomicUsize,
    line: Mutex<VecDeque<(usize, Arc<Condvar>)>>,
}

/// One thread's right to keep calling.
#[derive(Default)]
struct Turn {
    holder: AtomicUsize,
    taken_at: AtomicU64,
    used_at: AtomicU64,
}

impl Turn {
    fn give_to(&self, thread: usize, now: u64) {
        self.holder.store(thread, Relaxed);
        self.taken_at.store(now, Relaxed);
        self.used_at.store(now, Relaxed);
    }
}

/// Notes that an unsampled call of this thread has spent so long on falling back.
pub fn note_fall_back(nanos: u64) {
    let mut pace = PACE.get();
    pace.in_fallbacks = pace.in_fallbacks.saturating_add(nanos);
    PACE.set(pace);
}

impl Admission {
    pub fn new(most: usize) -> Self {
        let turns = (0..most).map(|_| CachePadded::default()).collect();
        Self { turns, count: most.into(), waiting: 0.into(), line: Mutex::default() }
    }

    pub fn set_turns(&self, count: usize) {
        self.count.store(count.min(self.turns.len()), Relaxed);
    }

    fn turns(&self) -> impl ExactSizeIterator<Item = &Turn> {
        self.turns[..self.count.load(Relaxed)].iter().map(|turn| &**turn)
    }

    /// Runs after a sampled blocking call, when its slot is free again. Says whether the thread has slept.
    pub fn take_turns(&self, sample: &Sample, switchless: bool) -> bool {
        let (thread, mut pace) = (threads::identity(), PACE.get().after(sample));
        PACE.set(pace);
        let turn = self.turns().find(|turn| turn.holder.load(Relaxed) == thread);
        let waiting = self.waiting.load(Relaxed);
        if !switchless || !pace.is_back_to_back() {
            if turn.is_some() && waiting != 0 {
                self.admit_all(&mut lock(&self.line));
            }
            return false;
        }
        if let Some(turn) = turn {
            turn.used_at.store(sample.end, Relaxed);
            let length = turn_length(waiting, self.turns().len());
            if waiting == 0 || sample.end.saturating_sub(turn.taken_at.load(Relaxed)) < length {
                return false;
            }
        }
        self.queue(thread, turn) && {
            pace.last_end = now();
            PACE.set(pace);
            true
        }
    }

    fn unused_turn(&self, now: u64) -> Option<&Turn> {
        self.turns().find(|turn| now.saturating_sub(turn.used_at.load(Relaxed)) > TURN / 2)
    }

    /// Lets everyone go on. Those that are still too many line up again.
    fn admit_all(&self, line: &mut VecDeque<(usize, Arc<Condvar>)>) {
        line.drain(..).for_each(|(_, woken)| woken.notify_one());
        self.waiting.store(0, Relaxed);
    }

    /// Hands `turn` to the first in line, and waits at its end. Says whether this thread had to wait.
    fn queue(&self, thread: usize, turn: Option<&Turn>) -> bool {
        let mut line = lock(&self.line);
        if let Some(turn) = turn {
            let Some((next, woken)) = line.pop_front() else { return false };
            turn.give_to(next, now());
            woken.notify_one();
        } else if let Some(turn) = self.unused_turn(now()) {
            turn.give_to(thread, now());
            return false;
        }
        let woken = Arc::new(Condvar::new());
        line.push_back((thread, woken.clone()));
        self.waiting.store(line.len(), Relaxed);
        // If its turn has not come by then, the threads before it have stopped calling, or are too many.
        let time = Duration::from_nanos(LONGEST_WAIT.min(TURN * line.len() as u64 + TURN / 4));
        let place = |line: &VecDeque<(usize, _)>| line.iter().position(|(waiter, _)| *waiter == thread);
        let waited = woken.wait_timeout_while(line, time, |line| place(line).is_some());
        let mut line = waited.unwrap_or_else(PoisonError::into_inner).0;
        place(&line).and_then(|place| line.remove(place));
        self.waiting.store(line.len(), Relaxed);
        true
    }
}
