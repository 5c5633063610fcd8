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

use super::{now, Sample};
use crate::lock;
use crate::shared::Shared;

/// How long a thread keeps its seat while others wait, in nanoseconds.
const TURN: u64 = 1_000_000;
/// A seat that has seen no call for this long is free.
const VACATED: u64 = 500_000;
/// A thread that spends less than this between calls does nothing else.
const BACK_TO_BACK: u64 = 1_500;
const CONVINCING: u32 = 6;

thread_local! {
    /// When this thread's last sampled call ended, and how sure it is that the thread calls back to back.
    static HABIT: Cell<(u64, u32)> = const { Cell::new((0, 0)) };
    /// Nanoseconds since then in calls that no worker came for.
    static FALL_BACKS: Cell<u64> = const { Cell::new(0) };
}

pub struct Crowd {
    seats: Box<[CachePadded<Seat>]>,
    waiting: AtomicUsize,
    line: Mutex<VecDeque<(usize, Arc<Condvar>)>>,
}

#[derive(Default)]
struct Seat {
    holder: AtomicUsize,
    taken_at: AtomicU64,
    used_at: AtomicU64,
}

impl Seat {
    fn give_to(&self, thread: usize, now: u64) {
        self.holder.store(thread, Relaxed);
        self.taken_at.store(now, Relaxed);
        self.used_at.store(now, Relaxed);
    }
}

impl Crowd {
    pub fn new(seats: usize) -> Self {
        Self { seats: (0..seats).map(|_| CachePadded::default()).collect(), waiting: 0.into(), line: Mutex::default() }
    }

    fn vacated(&self, now: u64) -> Option<&Seat> {
        self.seats.iter().map(|seat| &**seat).find(|seat| now.saturating_sub(seat.used_at.load(Relaxed)) > VACATED)
    }

    /// Lets everyone go on. Those that still crowd each other line up again.
    fn disperse(&self, line: &mut VecDeque<(usize, Arc<Condvar>)>) {
        line.drain(..).for_each(|(_, turn)| turn.notify_one());
        self.waiting.store(0, Relaxed);
    }

    /// Hands `seat` to the first in line, and waits at its end. Says whether this thread had to wait.
    fn queue(&self, thread: usize, seat: Option<&Seat>) -> bool {
        let mut line = lock(&self.line);
        if let Some(seat) = seat {
            let Some((next, turn)) = line.pop_front() else { return false };
            seat.give_to(next, now());
            turn.notify_one();
        } else if let Some(seat) = self.vacated(now()) {
            seat.give_to(thread, now());
            return false;
        }
        let turn = Arc::new(Condvar::new());
        line.push_back((thread, turn.clone()));
        self.waiting.store(line.len(), Relaxed);
        // The last to arrive keeps watch, in case the seated threads stop calling. It is awake anyway.
        while let Some(place) = line.iter().rposition(|(waiter, _)| *waiter == thread) {
            if place + 1 < line.len() {
                line = turn.wait(line).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            line = turn
                .wait_timeout(line, Duration::from_nanos(TURN + TURN / 4))
                .unwrap_or_else(PoisonError::into_inner)
                .0;
            if line.back().is_some_and(|(last, _)| *last == thread) && self.vacated(now()).is_some() {
                self.disperse(&mut line);
            }
        }
        true
    }
}

impl Shared {
    /// Notes the end of an unsampled call that gave up on a worker at `since`, after polling for about a transition.
    /// Its time must not pass for time between calls.
    pub fn note_fall_back(&self, since: u64) {
        let polling = self.router.transition(false).min(Duration::from_micros(10)).as_nanos() as u64;
        FALL_BACKS.set(FALL_BACKS.get().saturating_add(now() - since + polling));
    }

    /// Runs after a sampled blocking call on the default route, when its slot is free again.
    #[cold]
    pub fn take_turns(&self, sample: &Sample, switchless: bool) {
        let (crowd, thread) = (&self.workers.crowd, HABIT.with(|habit| std::ptr::from_ref(habit) as usize));
        let (last_end, belief) = HABIT.get();
        let in_calls = (sample.calls - 1) * (sample.end - sample.start) + FALL_BACKS.take();
        let between = sample.start.saturating_sub(last_end).saturating_sub(in_calls) / sample.calls;
        let belief = if between < BACK_TO_BACK { (belief + 1).min(2 * CONVINCING) } else { belief.saturating_sub(3) };
        HABIT.set((sample.end, belief));

        let seat = crowd.seats.iter().map(|seat| &**seat).find(|seat| seat.holder.load(Relaxed) == thread);
        let has_line = crowd.waiting.load(Relaxed) != 0;
        if !switchless || belief < CONVINCING {
            if seat.is_some() && has_line {
                crowd.disperse(&mut lock(&crowd.line));
            }
            return;
        }
        if let Some(seat) = seat {
            seat.used_at.store(sample.end, Relaxed);
            if !has_line || sample.end.saturating_sub(seat.taken_at.load(Relaxed)) < TURN {
                return;
            }
        }
        if crowd.queue(thread, seat) {
            HABIT.set((now(), belief));
            self.workers.expect_new_caller();
        }
    }
}
