//! Carries out the policy for workers: wakes them, moves them, and polls for their replies.

mod admission;
mod budget;
mod local;
mod placement;
mod polling;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use admission::Admission;
pub use admission::note_fall_back;
use budget::Budget;
pub use budget::count_cores;
use crossbeam_utils::CachePadded;
use enclave_calls_core::boundary::WakeReason;
use enclave_calls_core::boundary::layout::{Direction, FIRST_LOCAL_THREAD, MAX_WORKERS};
use enclave_calls_core::protocol::{Flag, Link, Role, Watch};
use enclave_calls_policy::constants::REBALANCE_EVERY;
use enclave_calls_policy::lanes::Choice;
use enclave_calls_policy::settings::Settings;
use enclave_calls_policy::{Sample, workers as policy};
use local::LocalThreads;
use nix::unistd::Pid;
use placement::Placement;
use polling::{PollDelays, Polls};

use crate::channel::Channel;
use crate::os::clock::now;
use crate::os::{self, futex};

pub struct Workers {
    channel: Arc<Channel>,
    pub placement: Placement,
    pub local: LocalThreads,
    pub delays: PollDelays,
    pub budget: Budget,
    pub polls: Polls,
    /// For each direction, how many workers there are.
    counts: [AtomicUsize; 2],
    misses: [CachePadded<Misses>; 2],
    admission: Admission,
    last_rebalanced: CachePadded<AtomicU64>,
    tasks_seen: AtomicU64,
}

/// Calls that wanted a worker and got none.
#[derive(Default)]
struct Misses {
    last_end: AtomicU64,
    streak: AtomicU32,
}

impl Workers {
    /// `process` holds the enclave's threads.
    pub fn new(
        channel: &Arc<Channel>,
        settings: &Settings,
        process: Pid,
        cores: usize,
        counts: [usize; 2],
        local: usize,
    ) -> Self {
        let polls = Polls::new(settings);
        polls.set(&channel.region, cores, 0);
        Self {
            channel: channel.clone(),
            placement: Placement::new(channel.clone(), settings.affinity, process),
            local: LocalThreads::new(local),
            delays: PollDelays::new(&channel.region),
            budget: Budget::new(settings.affinity, cores),
            counts: counts.map(AtomicUsize::new),
            misses: Default::default(),
            admission: Admission::new(os::cores::installed()),
            last_rebalanced: Default::default(),
            tasks_seen: 0.into(),
            polls,
        }
    }

    /// For when the enclave has answered, and so has its threads.
    pub fn start(&self) {
        let started = self.channel.region.control().settings.workers.load(Relaxed);
        self.counts[Direction::Ecall as usize].fetch_min(started as usize, Relaxed);
        self.placement.pin_enclave_threads();
        self.local.prepare(&self.placement);
        self.budget.join(&self.channel, self.counts.each_ref().map(|count| count.load(Relaxed)), now());
    }

    /// Fits all that depends on the number of cores, and says for each direction whether a worker can poll. Those
    /// that are polling go to sleep, and calls wake as many as there is room for.
    pub fn fit_to_cores(&self, transition: u64) -> [bool; 2] {
        let (cores, workers) = (self.budget.cores(), self.count(Direction::Ecall));
        self.polls.set(&self.channel.region, cores, transition);
        self.admission.set_turns(policy::turns_at_once(workers.min(cores / 2), cores));
        self.local.forget_cores();
        self.channel.region.control().queues.iter().for_each(|queue| queue.polling.store(0, Relaxed));
        [cores > 1 && workers > 0, cores > 1]
    }

    pub fn count(&self, direction: Direction) -> usize {
        self.counts[direction as usize].load(Relaxed)
    }

    /// For an ECALL that wants a worker: how often to poll for one, if one is polling or worth waiting for.
    /// A task does not poll for as long as a worker takes to wake.
    #[inline(always)]
    pub fn expect_worker(&self, choice: Choice, is_task: bool) -> Option<u32> {
        if self.channel.ecalls().is_polled() {
            return Some(self.polls.pickup[0].load(Relaxed));
        }
        let wakes = self.should_wake(Direction::Ecall, choice.is_fixed(), choice.insists());
        wakes.then(|| self.request(Direction::Ecall, 0));
        (wakes && choice.insists()).then(|| self.polls.pickup[usize::from(!is_task)].load(Relaxed))
    }

    /// For an OCALL that wanted a host worker. Even one that is set to switchless would not push another off its core.
    #[cold]
    pub fn wake_host_worker(&self, link: &Link<'_>, insists: bool) {
        if self.should_wake(Direction::Ocall, insists && self.awake().next().is_none(), insists) {
            // A fallback thread is about to leave its core.
            if link.role() == Role::Callee {
                self.placement
                    .bring_host_worker(|| self.channel.region.queue(Direction::Ocall).thread(0).wait.is_asleep());
            }
            self.request(Direction::Ocall, 0);
        }
    }

    /// Unless this call `insists`, a worker wakes only for the calls to come, once they are dense.
    /// Only the user's own choice of route is `forced` past the budget.
    #[cold]
    fn should_wake(&self, direction: Direction, forced: bool, insists: bool) -> bool {
        let is_dense = || {
            let misses = &self.misses[direction as usize];
            let gap = now().saturating_sub(misses.last_end.load(Relaxed));
            let (streak, wakes) = policy::after_miss(misses.streak.load(Relaxed), gap, direction == Direction::Ocall);
            misses.streak.store(streak, Relaxed);
            wakes
        };
        let is_awake = || !self.channel.region.queue(direction).thread(0).wait.is_asleep();
        let has_room = || forced || is_awake() || self.budget.has_room(direction);
        self.count(direction) > 0 && (insists || is_dense()) && has_room()
    }

    #[cold]
    fn request(&self, direction: Direction, worker: usize) {
        if let Some(word) = self.channel.region.queue(direction).thread(worker).wait.request(WakeReason::Calls) {
            if direction == Direction::Ecall {
                self.placement.keep_away(worker);
            }
            futex::wake_one(word.address());
            self.budget.refresh(&self.channel, now());
        }
    }

    /// The enclave's workers that are not asleep.
    fn awake(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.count(Direction::Ecall)).filter(|&worker| !self.channel.ecalls().thread(worker).wait.is_asleep())
    }

    /// Notes the end of a call that wanted a worker and got none.
    #[cold]
    pub fn note_miss(&self, direction: Direction) {
        self.misses[direction as usize].last_end.store(now(), Relaxed);
    }

    /// For a call that no worker claimed in time: they are busy, or are waiting for this very core.
    #[cold]
    pub fn rebalance(&self, now: u64) {
        if now.saturating_sub(self.last_rebalanced.load(Relaxed)) < REBALANCE_EVERY {
            return;
        }
        self.last_rebalanced.store(now, Relaxed);
        self.awake().for_each(|worker| self.placement.keep_away(worker));
        // Slots are dealt to the workers in order, so callers in the lowest ones are spread evenly.
        self.channel.line.prefer(0);
        let is_asleep = |&worker: &usize| self.channel.ecalls().thread(worker).wait.is_asleep();
        let sleeper = (0..self.count(Direction::Ecall)).find(is_asleep);
        if let Some(worker) = sleeper.filter(|_| self.budget.has_room(Direction::Ecall)) {
            self.request(Direction::Ecall, worker);
        }
    }

    /// Polls for the next message of a claimed call, and says whether it came.
    #[inline(always)]
    pub fn poll_for_reply(&self, link: &Link<'_>, watch: Watch<'_>) -> bool {
        let all = self.polls.reply.load(Relaxed);
        link.poll(watch, all / 16) || {
            self.keep_callee_away(link);
            link.poll(watch, all - all / 16)
        }
    }

    /// For a thread that is about to poll for the enclave thread at the other end of `link`.
    #[cold]
    pub fn keep_callee_away(&self, link: &Link<'_>) {
        if link.role() == Role::Caller {
            self.placement.keep_away(link.slot().claim.thread.load(Relaxed) as usize);
        }
    }

    /// Runs after an ECALL that no worker served.
    pub fn after_ordinary_call(&self, link: &Link<'_>) {
        let fallback_thread = || link.slot().claim.thread.load(Relaxed) as usize;
        if !link.is(Flag::Direct) && (MAX_WORKERS..FIRST_LOCAL_THREAD).contains(&fallback_thread()) {
            self.placement.free(fallback_thread());
        }
    }

    /// The enclave wakes workers for its tasks by itself, and cannot move them. On this core, one would hold up the
    /// reply that the task was meant to speed up.
    pub fn keep_tasks_away(&self) {
        let done = self.channel.region.control().tasks_preexecuted.load(Relaxed);
        if self.tasks_seen.load(Relaxed) != done {
            self.tasks_seen.store(done, Relaxed);
            (0..self.count(Direction::Ecall)).for_each(|worker| self.placement.keep_away(worker));
        }
    }

    /// Runs after a sampled blocking call on the default route.
    #[cold]
    pub fn take_turns(&self, sample: &Sample, switchless: bool) {
        if self.admission.take_turns(sample, switchless) {
            // A new caller has the core, so the next fall-back may move the workers at once.
            self.last_rebalanced.store(0, Relaxed);
        }
    }
}
