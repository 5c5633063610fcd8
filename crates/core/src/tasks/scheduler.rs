//! Runs each job once, after the jobs that it depends on. A job can depend only on earlier ones, so there is
//! no cycle, and each edge is followed a fixed number of times.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;

use super::TaskError;
use crate::sync::{AtomicU64, Mutex, MutexGuard};

/// What a pending job is charged for, besides its closure and its edges.
const NODE_BYTES: usize = 128;
/// Pending jobs may hold this much each, on average.
const BYTES_PER_TASK: usize = 1024;
/// A job that makes many others ready asks for this many threads.
const MOST_WAKE_UPS: usize = 4;

/// What the scheduler needs from the enclave's threads.
pub trait Threads {
    /// False once the enclave has ended, panicked or crashed.
    fn may_start(&self) -> bool;
    /// Runs the body of a job.
    fn run_job(&self, body: &mut dyn FnMut());
    /// Gets a thread to call [`Scheduler::run_ready`].
    fn work_is_ready(&self);
    /// The count of announced events.
    fn events(&self) -> u64;
    /// Sleeps unless the count has left `seen`. False if the enclave has ended.
    fn await_event(&self, seen: u64) -> bool;
    /// Counts an event and wakes every sleeper.
    fn announce_event(&self);
}

/// Names a job. Its place is reused once it has finished, under another serial number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct JobId {
    place: usize,
    serial: u64,
}

type Body = Box<dyn FnOnce() + Send>;

enum Stage {
    Waiting(Body),
    /// Finished from outside, by [`Scheduler::supply`].
    Input,
    Running,
}

struct Node {
    serial: u64,
    stage: Stage,
    bytes: usize,
    /// Jobs that it depends on. Some may have finished.
    needs: Vec<JobId>,
    unfinished: usize,
    dependants: Vec<usize>,
}

#[derive(Default)]
struct State {
    nodes: Vec<Option<Node>>,
    free: Vec<usize>,
    /// A job that has started stays listed until it is reached or swept out.
    ready: VecDeque<JobId>,
    serial: u64,
    pending: usize,
    /// What the pending jobs are charged.
    bytes: usize,
    running: usize,
    sleepers: usize,
    closed: bool,
}

/// The pending tasks of an enclave, or the pending calls of a graph.
pub struct Scheduler {
    state: Mutex<State>,
    /// How many jobs can start. Polling workers read this instead of taking the lock.
    ready: AtomicU64,
    limit: usize,
}

type Locked<'a> = MutexGuard<'a, State>;

impl State {
    fn node(&mut self, id: JobId) -> Option<&mut Node> {
        self.nodes.get_mut(id.place)?.as_mut().filter(|node| node.serial == id.serial)
    }

    fn can_start(&mut self, id: JobId) -> bool {
        self.node(id).is_some_and(|node| node.unfinished == 0 && matches!(node.stage, Stage::Waiting(_)))
    }

    /// It stays listed, in case it may not start after all.
    fn next_ready(&mut self) -> Option<JobId> {
        while let Some(&id) = self.ready.front() {
            if self.can_start(id) {
                return Some(id);
            }
            self.ready.pop_front();
        }
        None
    }

    fn list_ready(&mut self, id: JobId) {
        let mut list = mem::take(&mut self.ready);
        if list.len() > 2 * self.nodes.len() {
            list.retain(|&listed| self.can_start(listed));
        }
        list.push_back(id);
        self.ready = list;
    }
}

impl Scheduler {
    /// A scheduler for at most `limit` pending jobs.
    pub fn new(limit: usize) -> Self {
        Self { state: Mutex::new(State::default()), ready: AtomicU64::new(0), limit: limit.clamp(1, 1 << 24) }
    }

    /// Whether a job can start.
    #[inline]
    pub fn has_ready(&self) -> bool {
        self.ready.load(Relaxed) != 0
    }

    /// Adds a job, or with no body an input. At the limit, this thread first runs or waits for other jobs if
    /// `may_help` is set.
    pub fn add(
        &self,
        threads: &(impl Threads + ?Sized),
        body: Option<Body>,
        mut needs: Vec<JobId>,
        may_help: bool,
    ) -> Result<JobId, TaskError> {
        let bytes = NODE_BYTES + body.as_deref().map_or(0, mem::size_of_val) + 3 * 8 * needs.len();
        let mut state = self.state.lock();
        loop {
            if state.closed {
                return Err(TaskError::Ended);
            } else if state.pending == 0 || self.has_room(&state, bytes) {
                break;
            }
            let helped = if may_help { self.run_or_sleep(threads, state)? } else { None };
            state = helped.ok_or(TaskError::Full { limit: self.limit })?;
        }
        let place = state.free.pop().unwrap_or(state.nodes.len());
        if place == state.nodes.len() {
            state.nodes.push(None);
        }
        needs.retain(|&need| state.node(need).map(|node| node.dependants.push(place)).is_some());
        state.pending += 1;
        state.bytes += bytes;
        state.serial += 1;
        let id = JobId { place, serial: state.serial };
        let (stage, unfinished) = (body.map_or(Stage::Input, Stage::Waiting), needs.len());
        state.nodes[place] = Some(Node { serial: id.serial, stage, bytes, needs, unfinished, dependants: Vec::new() });
        if state.can_start(id) {
            state.list_ready(id);
            self.ready.fetch_add(1, Relaxed);
            drop(state);
            threads.work_is_ready();
        }
        Ok(id)
    }

    fn has_room(&self, state: &State, bytes: usize) -> bool {
        state.pending < self.limit && state.bytes + bytes <= self.limit * BYTES_PER_TASK
    }

    /// How many jobs have yet to finish.
    pub fn pending(&self) -> usize {
        self.state.lock().pending
    }

    /// Finishes an input.
    pub fn supply(&self, threads: &(impl Threads + ?Sized), id: JobId) {
        self.finish(threads, self.state.lock(), id);
    }

    /// Runs one ready job, and says whether there was one.
    pub fn run_ready(&self, threads: &impl Threads) -> bool {
        if !self.has_ready() {
            return false;
        }
        let mut state = self.state.lock();
        state.next_ready().is_some_and(|id| self.run(threads, state, id).is_ok())
    }

    /// Runs one ready job, or else waits for a running one to finish, if there is one.
    pub fn advance(&self, threads: &impl Threads) -> Result<(), TaskError> {
        self.run_or_sleep(threads, self.state.lock()).map(drop)
    }

    /// Returns once `target` has finished. This thread runs it, and all that it needs, unless others have begun.
    pub fn complete(&self, threads: &(impl Threads + ?Sized), target: JobId) -> Result<(), TaskError> {
        // Each entry is a job, and how many of its needs this search has seen finish.
        let mut path = alloc::vec![(target, 0)];
        let mut state = self.state.lock();
        while let Some((id, settled)) = path.last_mut() {
            let (id, closed) = (*id, state.closed);
            let Some(node) = state.node(id) else {
                path.pop();
                if closed {
                    return Err(TaskError::Ended);
                }
                continue;
            };
            state = match node.stage {
                Stage::Input => return Err(TaskError::Unsupplied),
                Stage::Waiting(_) if node.unfinished == 0 => self.run(threads, state, id)?,
                Stage::Waiting(_) => {
                    *settled += 1;
                    let need = node.needs[*settled - 1];
                    path.push((need, 0));
                    state
                }
                Stage::Running => self.sleep(threads, state)?,
            };
        }
        Ok(())
    }

    /// Drops every job that has not started, and refuses new ones.
    pub fn close(&self) {
        let mut state = self.state.lock();
        let nodes = mem::take(&mut state.nodes);
        (state.closed, state.free, state.ready) = (true, Vec::new(), VecDeque::new());
        self.ready.store(0, Relaxed);
        // A closure may own a supplier, whose drop takes the lock.
        drop(state);
        drop(nodes);
    }

    /// `None` if no job is ready or running.
    fn run_or_sleep<'a>(
        &'a self,
        threads: &(impl Threads + ?Sized),
        mut state: Locked<'a>,
    ) -> Result<Option<Locked<'a>>, TaskError> {
        match state.next_ready() {
            Some(id) => self.run(threads, state, id).map(Some),
            None if state.running > 0 => self.sleep(threads, state).map(Some),
            None => Ok(None),
        }
    }

    fn run<'a>(
        &'a self,
        threads: &(impl Threads + ?Sized),
        mut state: Locked<'a>,
        id: JobId,
    ) -> Result<Locked<'a>, TaskError> {
        if !threads.may_start() {
            return Err(TaskError::Ended);
        }
        let node = state.node(id).expect("the job can start");
        let Stage::Waiting(body) = mem::replace(&mut node.stage, Stage::Running) else { unreachable!() };
        state.running += 1;
        self.ready.fetch_sub(1, Relaxed);
        drop(state);
        let mut body = Some(body);
        threads.run_job(&mut || body.take().map_or((), |body| body()));
        let mut state = self.state.lock();
        state.running -= 1;
        self.finish(threads, state, id);
        Ok(self.state.lock())
    }

    fn finish(&self, threads: &(impl Threads + ?Sized), mut state: Locked<'_>, id: JobId) {
        let mut made_ready = 0;
        if let Some(node) = state.node(id).is_some().then(|| state.nodes[id.place].take()).flatten() {
            state.free.push(id.place);
            state.pending -= 1;
            state.bytes -= node.bytes;
            for place in node.dependants {
                let dependant = state.nodes[place].as_mut().expect("a job outlasts the jobs that it needs");
                dependant.unfinished -= 1;
                if dependant.unfinished == 0 {
                    let serial = dependant.serial;
                    state.list_ready(JobId { place, serial });
                    self.ready.fetch_add(1, Relaxed);
                    made_ready += 1;
                }
            }
        }
        let has_sleepers = mem::take(&mut state.sleepers) > 0;
        drop(state);
        if has_sleepers {
            threads.announce_event();
        }
        (0..made_ready.min(MOST_WAKE_UPS)).for_each(|_| threads.work_is_ready());
    }

    /// Waits for some job to finish.
    fn sleep<'a>(&'a self, threads: &(impl Threads + ?Sized), mut state: Locked<'a>) -> Result<Locked<'a>, TaskError> {
        state.sleepers += 1;
        let seen = threads.events();
        drop(state);
        threads.await_event(seen).then(|| self.state.lock()).ok_or(TaskError::Ended)
    }
}
