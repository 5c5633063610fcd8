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
use enclave_calls_policy::constants::{TURN, TURN_UNUSED};
use enclave_calls_policy::workers::Pace;
use enclave_calls_policy::Sample;

use crate::lock;
use crate::os::clock::now;

thread_local!(static PACE: Cell<Pace> = const { Cell::new(Pace::NEW) });

pub struct Admission {
    turns: Box<[CachePadded<Turn>]>,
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
    pub fn new(turns: usize) -> Self {
        Self { turns: (0..turns).map(|_| CachePadded::default()).collect(), waiting: 0.into(), line: Mutex::default() }
    }

    /// Runs after a sampled blocking call, when its slot is free again. Says whether the thread has slept.
    pub fn take_turns(&self, sample: &Sample, switchless: bool) -> bool {
        let (thread, mut pace) = (PACE.with(|pace| pace.as_ptr() as usize), PACE.get().after(sample));
        PACE.set(pace);
        let turn = self.turns.iter().map(|turn| &**turn).find(|turn| turn.holder.load(Relaxed) == thread);
        let has_line = self.waiting.load(Relaxed) != 0;
        if !switchless || !pace.is_back_to_back() {
            if turn.is_some() && has_line {
                self.admit_all(&mut lock(&self.line));
            }
            return false;
        }
        if let Some(turn) = turn {
            turn.used_at.store(sample.end, Relaxed);
            if !has_line || sample.end.saturating_sub(turn.taken_at.load(Relaxed)) < TURN {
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
        self.turns.iter().map(|turn| &**turn).find(|turn| now.saturating_sub(turn.used_at.load(Relaxed)) > TURN_UNUSED)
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
        // The last to arrive sleeps with a timeout, in case the admitted threads stop calling. It is awake anyway.
        while let Some(place) = line.iter().rposition(|(waiter, _)| *waiter == thread) {
            if place + 1 < line.len() {
                line = woken.wait(line).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            line = woken
                .wait_timeout(line, Duration::from_nanos(TURN + TURN / 4))
                .unwrap_or_else(PoisonError::into_inner)
                .0;
            if line.back().is_some_and(|(last, _)| *last == thread) && self.unused_turn(now()).is_some() {
                self.admit_all(&mut line);
            }
        }
        true
    }
}
