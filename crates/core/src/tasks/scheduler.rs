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

/// Which threads run a ready job unasked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// Workers that have no call to serve.
    Idle = 0,
    /// Relief threads too: it is a call of a graph, and a caller is waiting.
    Urgent = 1,
}

/// What the scheduler needs from the enclave's threads.
pub trait Threads {
    /// Runs the body of a task.
    fn as_task(&self, body: &mut dyn FnMut());
    /// Gets a thread to call [`Scheduler::run_ready`].
    fn work_is_ready(&self, urgency: Urgency);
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
    urgency: Urgency,
    bytes: usize,
    /// Jobs that it depends on. Some may have finished.
    needs: Vec<JobId>,
    unfinished: usize,
    dependants: Vec<usize>,
}

/// The pending jobs of one urgency. Each has the whole limit: a call of a graph may declare tasks, and must not
/// wait for room that its own graph holds.
#[derive(Clone, Copy, Default)]
struct Load {
    pending: usize,
    bytes: usize,
    running: usize,
}

#[derive(Default)]
struct State {
    nodes: Vec<Option<Node>>,
    free: Vec<usize>,
    /// By urgency. A job that was taken on demand stays listed until it is reached or swept out.
    ready: [VecDeque<JobId>; 2],
    serial: u64,
    loads: [Load; 2],
    sleepers: usize,
    closed: bool,
}

/// The pending jobs of one enclave.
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

    fn next_ready(&mut self, urgency: Urgency) -> Option<JobId> {
        while let Some(id) = self.ready[urgency as usize].pop_front() {
            if self.can_start(id) {
                return Some(id);
            }
        }
        None
    }

    fn list_ready(&mut self, id: JobId, urgency: Urgency) {
        let mut list = mem::take(&mut self.ready[urgency as usize]);
        if list.len() > 2 * self.nodes.len() {
            list.retain(|&listed| self.can_start(listed));
        }
        list.push_back(id);
        self.ready[urgency as usize] = list;
    }
}

impl Scheduler {
    /// A scheduler for at most `limit` pending jobs of each urgency.
    pub fn new(limit: usize) -> Self {
        Self { state: Mutex::new(State::default()), ready: AtomicU64::new(0), limit: limit.clamp(1, 1 << 24) }
    }

    /// Whether a job can start.
    #[inline]
    pub fn has_ready(&self) -> bool {
        self.ready.load(Relaxed) != 0
    }

    /// Adds a job, or with no body an input. At the limit, this thread first runs or waits for other jobs of
    /// that urgency if `may_help` is set.
    pub fn add(
        &self,
        threads: &impl Threads,
        body: Option<Body>,
        mut needs: Vec<JobId>,
        urgency: Urgency,
        may_help: bool,
    ) -> Result<JobId, TaskError> {
        let bytes = NODE_BYTES + body.as_deref().map_or(0, mem::size_of_val) + 3 * 8 * needs.len();
        let mut state = self.state.lock();
        loop {
            let Load { pending, bytes: held, running } = state.loads[urgency as usize];
            if state.closed {
                return Err(TaskError::Ended);
            } else if pending == 0 || (pending < self.limit && held + bytes <= self.limit * BYTES_PER_TASK) {
                break;
            }
            state = match may_help.then(|| state.next_ready(urgency)) {
                Some(Some(id)) => self.run(threads, state, id),
                Some(None) if running > 0 => self.sleep(threads, state)?,
                _ => return Err(TaskError::Full { limit: self.limit }),
            };
        }
        let place = state.free.pop().unwrap_or(state.nodes.len());
        if place == state.nodes.len() {
            state.nodes.push(None);
        }
        needs.retain(|&need| state.node(need).map(|node| node.dependants.push(place)).is_some());
        let load = &mut state.loads[urgency as usize];
        (load.pending, load.bytes) = (load.pending + 1, load.bytes + bytes);
        state.serial += 1;
        let id = JobId { place, serial: state.serial };
        let (stage, unfinished) = (body.map_or(Stage::Input, Stage::Waiting), needs.len());
        let node = Node { serial: id.serial, stage, urgency, bytes, needs, unfinished, dependants: Vec::new() };
        state.nodes[place] = Some(node);
        if state.can_start(id) {
            state.list_ready(id, urgency);
            self.ready.fetch_add(1, Relaxed);
            drop(state);
            if urgency == Urgency::Idle {
                threads.work_is_ready(urgency);
            }
        }
        Ok(id)
    }

    /// Finishes an input.
    pub fn supply(&self, threads: &impl Threads, id: JobId) {
        self.finish(threads, self.state.lock(), id, false);
    }

    /// Runs one ready job of at least this urgency, and says whether there was one.
    pub fn run_ready(&self, threads: &impl Threads, least: Urgency) -> bool {
        self.run_first(threads, &[Urgency::Urgent, Urgency::Idle][..2 - least as usize])
    }

    /// As [`Scheduler::run_ready`], but never a call of a graph, which could want any lock that this thread holds.
    pub fn run_task(&self, threads: &impl Threads) -> bool {
        self.run_first(threads, &[Urgency::Idle])
    }

    fn run_first(&self, threads: &impl Threads, urgencies: &[Urgency]) -> bool {
        if !self.has_ready() {
            return false;
        }
        let mut state = self.state.lock();
        let next = urgencies.iter().find_map(|&urgency| state.next_ready(urgency));
        next.map(|id| drop(self.run(threads, state, id))).is_some()
    }

    /// Returns once `target` has finished. This thread runs it, and all that it needs, unless others have begun.
    pub fn complete(&self, threads: &impl Threads, target: JobId) -> Result<(), TaskError> {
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
            let urgent = node.urgency == Urgency::Urgent;
            state = match node.stage {
                Stage::Input => return Err(TaskError::Unsupplied),
                Stage::Waiting(_) if node.unfinished == 0 => self.run(threads, state, id),
                Stage::Waiting(_) => {
                    *settled += 1;
                    let need = node.needs[*settled - 1];
                    path.push((need, 0));
                    state
                }
                Stage::Running => match urgent.then(|| state.next_ready(Urgency::Urgent)).flatten() {
                    Some(other) => self.run(threads, state, other),
                    None => self.sleep(threads, state)?,
                },
            };
        }
        Ok(())
    }

    /// Drops every job that has not started, and refuses new ones.
    pub fn close(&self) {
        let mut state = self.state.lock();
        let nodes = mem::take(&mut state.nodes);
        (state.closed, state.free, state.ready) = (true, Vec::new(), Default::default());
        self.ready.store(0, Relaxed);
        // A closure may own a supplier, whose drop takes the lock.
        drop(state);
        drop(nodes);
    }

    fn run<'a>(&'a self, threads: &impl Threads, mut state: Locked<'a>, id: JobId) -> Locked<'a> {
        let node = state.node(id).expect("the job can start");
        let urgency = node.urgency;
        let Stage::Waiting(body) = mem::replace(&mut node.stage, Stage::Running) else { unreachable!() };
        state.loads[urgency as usize].running += 1;
        self.ready.fetch_sub(1, Relaxed);
        drop(state);
        let mut body = Some(body);
        let mut once = || body.take().map_or((), |body| body());
        match urgency {
            Urgency::Idle => threads.as_task(&mut once),
            Urgency::Urgent => once(),
        }
        let mut state = self.state.lock();
        state.loads[urgency as usize].running -= 1;
        self.finish(threads, state, id, true);
        self.state.lock()
    }

    /// A thread that has just run a job goes on to one of those that it made ready, so that one needs no other.
    fn finish(&self, threads: &impl Threads, mut state: Locked<'_>, id: JobId, mut continues: bool) {
        let mut summons = [0, 0];
        if let Some(node) = state.node(id).is_some().then(|| state.nodes[id.place].take()).flatten() {
            state.free.push(id.place);
            let load = &mut state.loads[node.urgency as usize];
            (load.pending, load.bytes) = (load.pending - 1, load.bytes - node.bytes);
            for place in node.dependants {
                let dependant = state.nodes[place].as_mut().expect("a job outlasts the jobs that it needs");
                dependant.unfinished -= 1;
                if dependant.unfinished == 0 {
                    let (serial, urgency) = (dependant.serial, dependant.urgency);
                    state.list_ready(JobId { place, serial }, urgency);
                    self.ready.fetch_add(1, Relaxed);
                    let taken_here = urgency == Urgency::Urgent && mem::take(&mut continues);
                    summons[urgency as usize] += usize::from(!taken_here);
                }
            }
        }
        let has_sleepers = mem::take(&mut state.sleepers) > 0;
        drop(state);
        if has_sleepers {
            threads.announce_event();
        }
        for urgency in [Urgency::Idle, Urgency::Urgent] {
            (0..summons[urgency as usize].min(4)).for_each(|_| threads.work_is_ready(urgency));
        }
    }

    /// Waits for some job to finish.
    fn sleep<'a>(&'a self, threads: &impl Threads, mut state: Locked<'a>) -> Result<Locked<'a>, TaskError> {
        state.sleepers += 1;
        let seen = threads.events();
        drop(state);
        threads.await_event(seen).then(|| self.state.lock()).ok_or(TaskError::Ended)
    }
}
