//! Keeps track of running OCALL handlers and their calls, for the policy to find a deadlock in.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use enclave_calls_core::error::{Failure, Fallible};
use enclave_calls_core::protocol::frame::{self, Activity};
use enclave_calls_core::protocol::{Link, Role};
use enclave_calls_policy::deadlock::{Edge, Target, is_hopeless};

use crate::lock;
use crate::os::clock::now;

/// The lowest bit of [`Counts::progress`].
const WATCHED: u64 = 1;

/// The unfinished calls of all handlers in the process.
static EDGES: Mutex<Vec<Edge<Occupancy>>> = Mutex::new(Vec::new());

/// How many of an enclave's threads wait for handlers.
#[derive(Clone)]
pub struct Occupancy(Arc<Counts>);

#[derive(Default)]
struct Counts {
    identity: usize,
    capacity: AtomicUsize,
    /// For each ECALL slot, the handlers that its caller is in. Only that thread writes it.
    on_slots: Box<[CachePadded<AtomicUsize>]>,
    /// Handlers of OCALLs that came through the queue.
    queued: CachePadded<AtomicUsize>,
    /// Made odd by a call that waits for a thread, and advanced by the next call that finishes. So while nobody
    /// waits, callers only read it.
    progress: CachePadded<AtomicU64>,
}

impl Occupancy {
    /// `identity` names the enclave as its frames do.
    pub fn new(identity: usize, slots: usize) -> Self {
        let on_slots = (0..slots).map(|_| CachePadded::default()).collect();
        Self(Arc::new(Counts { identity, capacity: slots.into(), on_slots, ..Counts::default() }))
    }

    pub fn set_threads(&self, threads: usize) {
        self.0.capacity.fetch_min(threads, Relaxed);
    }

    /// Notes that the handler of the OCALL on `link` has started, with a `change` of 1, or has ended, with -1.
    #[inline(always)]
    pub fn count_handler(&self, link: &Link<'_>, change: isize) {
        if link.role() == Role::Caller {
            let count = &self.0.on_slots[link.index];
            count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
        } else {
            self.0.queued.fetch_add(change as usize, Relaxed);
        }
    }

    pub fn queued(&self) -> usize {
        self.0.queued.load(Relaxed)
    }

    /// Whether a handler of another enclave waits for this one.
    #[cfg(feature = "tokio")]
    pub fn is_called_by_another(&self) -> bool {
        lock(&EDGES).iter().any(|edge| edge.to.identity() == self.identity() && edge.from != self.identity())
    }

    /// Runs after each ECALL that a worker did not serve, and after some that one did.
    pub fn note_progress(&self) {
        let _ = self.0.progress.try_update(Relaxed, Relaxed, |count| (count & WATCHED != 0).then_some(count + 1));
    }
}

impl Target for Occupancy {
    fn identity(&self) -> usize {
        self.0.identity
    }

    fn capacity(&self) -> usize {
        self.0.capacity.load(Relaxed)
    }

    fn handlers(&self) -> usize {
        self.0.on_slots.iter().filter(|count| count.load(Relaxed) != 0).count() + self.queued()
    }
}

/// A call that a handler may be waiting for.
pub struct Dependency {
    from: usize,
    to: Occupancy,
    /// The target's progress, and when this call first saw that.
    seen: (u64, u64),
}

impl Dependency {
    /// For a call that this thread is about to make to `to`, if it is in a handler or `is_handlers` is set.
    pub fn of_call(to: &Occupancy, is_handlers: bool) -> Fallible<Option<Self>> {
        let dependency = running_handler().or(is_handlers.then(|| to.identity())).map(|from| Self::new(from, to));
        dependency.map(|dependency| dependency.judge(0).map(|()| dependency)).transpose()
    }

    /// For a call that needs no thread. If it comes by way of another enclave's handler, it can be part of a cycle.
    pub fn of_call_back(to: &Occupancy) -> Option<Self> {
        running_handler().filter(|&from| from != to.identity()).map(|from| Self::new(from, to))
    }

    fn new(from: usize, to: &Occupancy) -> Self {
        let (dependency, mut edges) = (Self { from, to: to.clone(), seen: (0, 0) }, lock(&EDGES));
        match edges.iter_mut().find(|edge| dependency.is_on(edge)) {
            Some(edge) => edge.calls += 1,
            None => edges.push(Edge { from, to: to.clone(), calls: 1 }),
        }
        dependency
    }

    /// For a call that has no thread yet: fails if none can come free.
    pub fn check(&mut self) -> Fallible {
        let (progress, now) = (self.to.0.progress.fetch_or(WATCHED, Relaxed) | WATCHED, now());
        if progress != self.seen.0 || self.to.handlers() == 0 {
            self.seen = (progress, now);
        }
        self.judge(now - self.seen.1)
    }

    fn judge(&self, stalled: u64) -> Fallible {
        (!is_hopeless(&lock(&EDGES), &self.to, stalled)).then_some(()).ok_or_else(|| Failure::Busy.before_running())
    }

    fn is_on(&self, edge: &Edge<Occupancy>) -> bool {
        (edge.from, edge.to.identity()) == (self.from, self.to.identity())
    }
}

impl Drop for Dependency {
    fn drop(&mut self) {
        lock(&EDGES).retain_mut(|edge| {
            edge.calls -= usize::from(self.is_on(edge));
            edge.calls > 0
        });
    }
}

/// The enclave whose handler this thread is in.
fn running_handler() -> Option<usize> {
    frame::find_any(|owner, activity| {
        matches!(activity, Activity::Serving { .. } | Activity::Handling).then_some(owner)
    })
}
