//! Carries out the policy for workers: wakes them, moves them, and polls for their replies.

mod admission;
mod placement;
mod polling;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::Arc;

pub use admission::note_fall_back;
use admission::Admission;
use crossbeam_utils::CachePadded;
use enclave_calls_core::boundary::layout::{Direction, MAX_WORKERS};
use enclave_calls_core::boundary::WakeReason;
use enclave_calls_core::protocol::{Flag, Link, Role, Watch};
use enclave_calls_policy::constants::{REBALANCE_EVERY, REPLY_POLLING, WORKER_POLLING};
use enclave_calls_policy::settings::Settings;
use enclave_calls_policy::{workers as policy, Sample};
use nix::unistd::Pid;
use placement::Placement;
use polling::{polls, PollDelays};

use crate::channel::Channel;
use crate::os::clock::now;
use crate::os::futex;

pub struct Workers {
    channel: Arc<Channel>,
    pub placement: Placement,
    pub delays: PollDelays,
    pub cores: usize,
    pub worker_polls: u32,
    reply_polls: u32,
    /// Polls for a worker that is awake, and for one that has just been woken.
    pickup_polls: [AtomicU32; 2],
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
    pub fn new(channel: &Arc<Channel>, settings: &Settings, process: Pid, cores: usize, counts: [usize; 2]) -> Self {
        // On one core, the thread that is polled for cannot be running.
        let polls = |time| if cores > 1 { polls(time) } else { 0 };
        let (reply_polls, worker_polls) =
            (polls(REPLY_POLLING), settings.worker_retries.unwrap_or(polls(WORKER_POLLING)));
        let shared = &channel.region.control().settings;
        shared.reply_retries.store(reply_polls.into(), Relaxed);
        shared.worker_retries.store(worker_polls.into(), Relaxed);
        Self {
            channel: channel.clone(),
            placement: Placement::new(channel.clone(), settings.affinity, process),
            delays: PollDelays::new(&channel.region),
            pickup_polls: [0, reply_polls / 2].map(|polls| settings.caller_retries.unwrap_or(polls).into()),
            counts: counts.map(AtomicUsize::new),
            misses: Default::default(),
            admission: Admission::new(policy::turns_at_once(counts[0], cores)),
            last_rebalanced: Default::default(),
            tasks_seen: 0.into(),
            cores,
            worker_polls,
            reply_polls,
        }
    }

    /// Takes what is known once the enclave has answered: the cost of a transition, and how many workers it has.
    pub fn start(&self, settings: &Settings, transition: u64) {
        if settings.caller_retries.is_none() && self.cores > 1 {
            self.pickup_polls[0].store(polls(policy::pickup_polling(transition)), Relaxed);
        }
        let shared = &self.channel.region.control().settings;
        shared.pickup_retries.store(self.pickup_polls[0].load(Relaxed).into(), Relaxed);
        self.counts[Direction::Ecall as usize].fetch_min(shared.workers.load(Relaxed) as usize, Relaxed);
        self.placement.pin_enclave_threads();
    }

    pub fn count(&self, direction: Direction) -> usize {
        self.counts[direction as usize].load(Relaxed)
    }

    /// For an ECALL that wants a worker: how often to poll for one, if one is polling or worth waiting for.
    /// A task does not poll for as long as a worker takes to wake.
    #[inline(always)]
    pub fn expect_worker(&self, insists: impl FnOnce() -> bool, is_task: bool) -> Option<u32> {
        if self.channel.ecalls().is_polled() {
            return Some(self.pickup_polls[0].load(Relaxed));
        }
        self.wake(Direction::Ecall, insists()).then(|| self.pickup_polls[usize::from(!is_task)].load(Relaxed))
    }

    /// For an OCALL that wanted a host worker.
    #[cold]
    pub fn wake_host_worker(&self, insists: bool) {
        if policy::host_worker_fits(self.awake().count(), self.cores) {
            self.wake(Direction::Ocall, insists);
        }
    }

    /// Says whether the call should wait for the worker: only if it `insists`. Otherwise a worker wakes for the
    /// calls to come, once they are dense.
    #[cold]
    fn wake(&self, direction: Direction, insists: bool) -> bool {
        let is_dense = || {
            let misses = &self.misses[direction as usize];
            let gap = now().saturating_sub(misses.last_end.load(Relaxed));
            let (streak, wakes) = policy::after_miss(misses.streak.load(Relaxed), gap, direction == Direction::Ocall);
            misses.streak.store(streak, Relaxed);
            wakes
        };
        let wakes = self.count(direction) > 0 && (insists || is_dense());
        if wakes {
            self.request(direction, 0);
        }
        wakes && insists
    }

    fn request(&self, direction: Direction, worker: usize) {
        if let Some(word) = self.channel.region.queue(direction).thread(worker).wait.request(WakeReason::Calls) {
            if direction == Direction::Ecall {
                self.placement.keep_away(worker);
            }
            futex::wake_one(word.address());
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
        let awake = self.awake().inspect(|&worker| self.placement.keep_away(worker)).count();
        let is_asleep = |&worker: &usize| self.channel.ecalls().thread(worker).wait.is_asleep();
        let sleeper = (0..self.count(Direction::Ecall)).find(is_asleep);
        if let Some(worker) = sleeper.filter(|_| policy::another_fits(awake, self.cores)) {
            self.request(Direction::Ecall, worker);
        }
    }

    /// Polls for the next message of a claimed call, and says whether it came.
    #[inline(always)]
    pub fn poll_for_reply(&self, link: &Link<'_>, watch: Watch<'_>) -> bool {
        let first = self.reply_polls / 16;
        link.poll(watch, first) || {
            self.keep_callee_away(link);
            link.poll(watch, self.reply_polls - first)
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
        if !link.is(Flag::Direct) && fallback_thread() >= MAX_WORKERS {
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
