//! Tells a call from an OCALL handler when the thread that it waits for cannot come free.
//!
//! An enclave thread waits for each running handler. If a handler waits for a call that needs a thread, and every
//! thread waits for such a handler, nothing moves. The host cannot see what a handler waits for, as that may be a
//! lock or a channel. So the less certain a deadlock is, the longer a call waits before it gets `Busy`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use enclave_calls_core::error::{Failure, Fallible};
use enclave_calls_core::protocol::frame::{self, Activity};
use enclave_calls_core::protocol::{Link, Role};

use crate::lock;
use crate::os::clock::now;

/// How often a call that waits for a thread asks again.
pub const RECHECK: Duration = Duration::from_millis(20);
/// How long no call may finish while every thread is in a handler, and handlers' calls form a cycle.
const IN_A_CYCLE: Duration = Duration::from_millis(100);
/// How long no call may finish while any handler runs.
const AT_MOST: Duration = Duration::from_secs(2);

/// The lowest bit of [`Occupancy::progress`].
const WATCHED: u64 = 1;

/// The unfinished calls of all handlers in the process, counted by where they come from and where they go.
static EDGES: Mutex<Vec<Edge>> = Mutex::new(Vec::new());

struct Edge {
    from: usize,
    to: Arc<Occupancy>,
    calls: usize,
}

/// How many of an enclave's threads wait for handlers.
pub struct Occupancy {
    /// The enclave, as frames name it.
    identity: usize,
    /// How many calls can run at once.
    pub capacity: AtomicUsize,
    /// For each ECALL slot, the handlers that its caller is in. Only that thread writes it.
    on_slots: Box<[CachePadded<AtomicUsize>]>,
    /// Handlers of OCALLs that came through the queue.
    queued: CachePadded<AtomicUsize>,
    /// Made odd by a call that waits for a thread, and advanced by the next call that finishes. So while nobody waits,
    /// callers only read it.
    progress: CachePadded<AtomicU64>,
}

impl Occupancy {
    pub fn new(identity: usize, slots: usize) -> Arc<Self> {
        let (on_slots, queued, progress) =
            ((0..slots).map(|_| Default::default()).collect(), Default::default(), Default::default());
        Arc::new(Self { identity, capacity: slots.into(), on_slots, queued, progress })
    }

    /// Notes that the handler of the OCALL on `link` has started, with a `change` of 1, or has ended, with -1.
    #[inline(always)]
    pub fn count_handler(&self, link: &Link<'_>, change: isize) {
        if link.role() == Role::Caller {
            let count = &self.on_slots[link.index];
            count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
        } else {
            self.queued.fetch_add(change as usize, Relaxed);
        }
    }

    /// Runs after each ECALL that a worker did not serve, and after some that one did.
    pub fn note_progress(&self) {
        let progress = self.progress.load(Relaxed);
        if progress & WATCHED != 0 {
            let _ = self.progress.compare_exchange(progress, progress + 1, Relaxed, Relaxed);
        }
    }

    pub fn handlers(&self) -> usize {
        self.on_slots.iter().filter(|count| count.load(Relaxed) != 0).count() + self.queued()
    }

    pub fn queued(&self) -> usize {
        self.queued.load(Relaxed)
    }
}

/// A call that a handler may be waiting for.
pub struct Dependency {
    from: usize,
    to: Arc<Occupancy>,
    /// The target's progress, and when this call first saw that.
    seen: Option<(u64, u64)>,
}

impl Dependency {
    /// For a call that this thread is about to make to `to`, if it is in a handler or `is_handlers` is set. It fails
    /// if each thread of `to` has a handler that waits for a call, and none of those calls can start.
    pub fn of_call(to: &Arc<Occupancy>, is_handlers: bool) -> Fallible<Option<Self>> {
        let dependency = running_handler().or(is_handlers.then_some(to.identity)).map(|from| Self::new(from, to));
        if dependency.is_some() && is_stuck(&lock(&EDGES), to, usize::MAX) {
            return Err(Failure::Busy.before_running());
        }
        Ok(dependency)
    }

    /// For a call that needs no thread. If it comes by way of another enclave's handler, it can be part of a cycle.
    pub fn of_call_back(to: &Arc<Occupancy>) -> Option<Self> {
        running_handler().filter(|&from| from != to.identity).map(|from| Self::new(from, to))
    }

    fn new(from: usize, to: &Arc<Occupancy>) -> Self {
        let (dependency, mut edges) = (Self { from, to: to.clone(), seen: None }, lock(&EDGES));
        match dependency.position(&edges) {
            Some(index) => edges[index].calls += 1,
            None => edges.push(Edge { from, to: to.clone(), calls: 1 }),
        }
        dependency
    }

    /// For a call that has no thread yet: whether it should stop waiting for one.
    pub fn is_hopeless(&mut self) -> bool {
        let (progress, now) = (self.to.progress.fetch_or(WATCHED, Relaxed) | WATCHED, now());
        let since =
            self.seen.filter(|&(seen, _)| seen == progress && self.to.handlers() > 0).map_or(now, |seen| seen.1);
        self.seen = Some((progress, since));
        let stalled = Duration::from_nanos(now - since);
        stalled >= AT_MOST || (stalled >= IN_A_CYCLE && is_stuck(&lock(&EDGES), &self.to, 1))
    }

    fn position(&self, edges: &[Edge]) -> Option<usize> {
        edges.iter().position(|edge| (edge.from, edge.to.identity) == (self.from, self.to.identity))
    }
}

impl Drop for Dependency {
    fn drop(&mut self) {
        let mut edges = lock(&EDGES);
        if let Some(index) = self.position(&edges) {
            edges[index].calls -= 1;
        }
        edges.retain(|edge| edge.calls > 0);
    }
}

/// The enclave whose handler this thread is in.
fn running_handler() -> Option<usize> {
    frame::find_any(|owner, activity| {
        matches!(activity, Activity::Serving { .. } | Activity::Handling).then_some(owner)
    })
}

/// Whether `target` is one of a set of enclaves whose threads are all in handlers, and whose handlers each have
/// calls into the set: one for every thread, or `enough`.
fn is_stuck(edges: &[Edge], target: &Occupancy, enough: usize) -> bool {
    let is_blocked = |enclave: &Occupancy, is_in_set: &dyn Fn(usize) -> bool| {
        let leads_into_set = |edge: &&Edge| edge.from == enclave.identity && is_in_set(edge.to.identity);
        let calls: usize = edges.iter().filter(leads_into_set).map(|edge| edge.calls).sum();
        let capacity = enclave.capacity.load(Relaxed);
        calls >= capacity.min(enough) && enclave.handlers() >= capacity
    };
    if !is_blocked(target, &|_| true) {
        return false;
    }
    let mut set: Vec<&Occupancy> = edges.iter().map(|edge| &*edge.to).collect();
    let has = |set: &[&Occupancy], identity| set.iter().any(|member| member.identity == identity);
    while let Some(free) = set.iter().position(|member| !is_blocked(member, &|identity| has(&set, identity))) {
        set.swap_remove(free);
    }
    has(&set, target.identity)
}
