//! Runs a graph's calls as jobs of a scheduler of its own, so that other threads can help.

// Rust 1.75 has `fetch_update`, and not its new name.
#![allow(deprecated)]

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::{self, Vec};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use spin::Once;

use super::node::{self, Node, entry_head, reserve, within};
use super::{Program, Runtime, Turn};
use crate::boundary::PooledBuffer;
use crate::boundary::layout::Direction;
use crate::error::{Ending, Failure, Fallible};
use crate::graph::outcome;
use crate::protocol::Side;
use crate::tasks::{JobId, Scheduler, Threads};
use crate::wire::Budget;

/// The most nodes of one graph that are jobs at a time. A job takes several times the memory of its node.
const MOST_JOBS: usize = 4096;
/// About what is kept for each node, besides its encoding and its result.
const NODE_BYTES: usize = 160;

/// A graph, as the thread that serves its call has it.
pub struct Run {
    jobs: Arc<Jobs>,
    results: Arc<Results>,
    /// The encoding of each node that is not a job yet, and the nodes that it needs.
    unscheduled: vec::IntoIter<(PooledBuffer, Vec<usize>)>,
    scheduled: Vec<JobId>,
    request_len: usize,
    /// Keeps the room in the heap for what is allocated as nodes run.
    _budget: Budget,
}

/// What helpers work on.
pub struct Jobs {
    scheduler: Scheduler,
    most_helpers: usize,
    /// Helpers that are running a node.
    helping: AtomicUsize,
    /// Helpers that have been woken, and have yet to come.
    requested: AtomicUsize,
}

struct Results {
    program: Arc<Program>,
    /// For each node, whether its result goes back to the host, and that result.
    nodes: Vec<(bool, Once<Fallible<PooledBuffer>>)>,
    /// Bytes of all results.
    size: AtomicUsize,
    limit: usize,
}

impl Run {
    /// Checks and copies the nodes in `request`.
    #[inline(never)]
    pub(super) fn new(
        runtime: &Runtime,
        program: &Arc<Program>,
        request: &mut [u8],
        helpers: u8,
        limit: usize,
    ) -> Result<Self, Failure> {
        let (mut unscheduled, mut nodes, mut scheduled) = (Vec::new(), Vec::new(), Vec::new());
        let (mut start, mut joined) = (0, PooledBuffer::default());
        let mut budget = Budget::new(limit, request.len());
        while start < request.len() {
            let (mut unread, mut needs, mut encoded) = (&mut request[start..], Vec::new(), PooledBuffer::default());
            let note_need = |need| {
                needs.push(need);
                None
            };
            let is_returned = Node::read(&mut unread, nodes.len(), &mut joined, limit, note_need)?.is_returned;
            let left = unread.len();
            let end = request.len() - left;
            // Vectors double, and a node's result or error takes a block too.
            budget.charge(2 * (NODE_BYTES + end - start + 8 * needs.len())).map_err(|error| *error.0)?;
            encoded.append(&request[start..end]).and(reserve(&mut nodes, 1)).and(reserve(&mut unscheduled, 1))?;
            unscheduled.push((encoded, needs));
            nodes.push((is_returned, Once::new()));
            start = end;
        }
        reserve(&mut scheduled, nodes.len())?;
        let (helping, requested, size) = Default::default();
        // `advance` keeps to `MOST_JOBS`, so the scheduler needs no limit of its own.
        let scheduler = Scheduler::new(usize::MAX);
        let jobs = Arc::new(Jobs { scheduler, most_helpers: helpers.into(), helping, requested });
        runtime.graphs.share(&jobs);
        let results = Arc::new(Results { program: program.clone(), nodes, size, limit });
        Ok(Self {
            jobs,
            results,
            unscheduled: unscheduled.into_iter(),
            scheduled,
            request_len: request.len(),
            _budget: budget,
        })
    }

    /// About the bytes that it holds.
    pub fn size(&self) -> usize {
        self.request_len + self.results.size.load(Relaxed) + NODE_BYTES * self.results.nodes.len()
    }

    /// Runs nodes, or waits for helpers, until the turn is over. Returns the reply if every node has run.
    pub(super) fn advance(&mut self, turn: &Turn<'_>) -> Fallible<Option<PooledBuffer>> {
        let (threads, scheduler) = (GraphThreads(turn.runtime, &self.jobs), &self.jobs.scheduler);
        let ended = |_| Ending::ShutDown.after_starting();
        loop {
            for (mut encoded, needs) in self.unscheduled.by_ref().take(MOST_JOBS - scheduler.pending()) {
                let (results, index) = (self.results.clone(), self.scheduled.len());
                let job = Box::new(move || {
                    let result = results.run(index, &mut encoded);
                    results.nodes[index].1.call_once(|| result);
                });
                let needs = needs.into_iter().map(|need| self.scheduled[need]).collect();
                self.scheduled.push(scheduler.add(&threads, Some(job), needs, false).map_err(ended)?);
            }
            scheduler.advance(&threads).map_err(ended)?;
            if self.unscheduled.len() == 0 && scheduler.pending() == 0 {
                return self.results.reply().map(Some);
            } else if turn.is_over() {
                return Ok(None);
            }
        }
    }
}

impl Jobs {
    /// Says whether a thread that has come to help may, in which case it has to call [`Jobs::help`].
    pub fn admit_helper(&self) -> bool {
        let _ = self.requested.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        let one_more = |count: usize| (count < self.most_helpers).then_some(count + 1);
        self.scheduler.has_ready() && self.helping.fetch_update(Relaxed, Relaxed, one_more).is_ok()
    }

    /// Runs one node, unless others have taken them all. Says whether the thread should look for another.
    pub fn help(&self, runtime: &Runtime) -> bool {
        self.scheduler.run_ready(&GraphThreads(runtime, self));
        self.helping.fetch_sub(1, Relaxed);
        runtime.may_start()
    }
}

impl Results {
    fn run(&self, index: usize, mut encoded: &mut [u8]) -> Fallible<PooledBuffer> {
        let (mut joined, mut result) = (PooledBuffer::default(), PooledBuffer::default());
        let result_of = |need: usize| Some(self.nodes[need].1.get()?.as_ref().ok()?.as_slice());
        let node =
            Node::read(&mut encoded, index, &mut joined, self.limit, result_of).map_err(Failure::before_running)?;
        let charge = |size| self.size.fetch_add(size, Relaxed) + size;
        node.run(self.program.service()?, self.limit, &mut result, charge).map(|()| result)
    }

    fn reply(&self) -> Fallible<PooledBuffer> {
        let mut reply = PooledBuffer::default();
        for (is_returned, result) in &self.nodes {
            let published = match result.get().ok_or_else(|| Ending::ShutDown.after_starting())? {
                Ok(result) if *is_returned => {
                    reply.append(&entry_head(outcome::VALUE, result.len())).and_then(|()| reply.append(result))
                }
                Ok(_) => reply.append(&[outcome::INSIDE]),
                Err(error) => node::publish_failure(&mut reply, error),
            };
            published.and_then(|()| within(self.limit, reply.len())).map_err(Failure::after_starting)?;
        }
        Ok(reply)
    }
}

/// The enclave's threads, as one graph's scheduler sees them.
struct GraphThreads<'a>(&'a Runtime, &'a Jobs);

impl Threads for GraphThreads<'_> {
    fn may_start(&self) -> bool {
        self.0.may_start()
    }

    /// A helper is woken only if this thread leaves a node behind, so a chain stays on one thread.
    fn run_job(&self, body: &mut dyn FnMut()) {
        let Self(runtime, jobs) = *self;
        let one_more = |count: usize| (count + jobs.helping.load(Relaxed) < jobs.most_helpers).then_some(count + 1);
        if jobs.scheduler.has_ready() && jobs.requested.fetch_update(Relaxed, Relaxed, one_more).is_ok() {
            runtime.wake(runtime.region().queue(Direction::Ecall).head.fallback.add());
        }
        body();
    }

    fn work_is_ready(&self) {}

    fn events(&self) -> u64 {
        self.0.events()
    }

    fn await_event(&self, seen: u64) -> bool {
        self.0.await_event(seen)
    }

    fn announce_event(&self) {
        self.0.announce_event();
    }
}
