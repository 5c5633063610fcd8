//! When workers wake, how many, and how long anyone polls.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use enclave_calls_core::boundary::Region;
use enclave_calls_core::protocol::layout::{Direction, MAX_WORKERS};
use enclave_calls_core::protocol::{bell, Flag, Link, Role, Side, Watch};

use super::crowd::Crowd;
use super::placement::Placement;
use super::polling::{polls, Hushes};
use super::{now, Choice};
use crate::backend::Settings;
use crate::shared::Shared;

/// Calls this close together are worth a worker.
pub const DENSE_GAP: Duration = Duration::from_micros(50);
/// How long a thread in a switchless call polls for the next message.
pub const REPLY_POLLING: Duration = Duration::from_micros(250);
/// Longer than it takes a sleeping caller to wake and call again, or a worker would never see two calls.
const WORKER_POLLING: Duration = Duration::from_micros(100);
/// So many dense calls in a row wake a worker.
const DENSE_STREAK: u32 = 3;
/// Nanoseconds between two attempts to move or add workers.
const REINFORCE_EVERY: u64 = 500_000;

pub fn default_workers(cores: usize) -> usize {
    (cores / 2).clamp(1, 8)
}

pub struct Workers {
    pub placement: Placement,
    pub cores: usize,
    pub(super) crowd: Crowd,
    /// For each direction, how many workers there are.
    pub counts: [AtomicUsize; 2],
    pickup_retries: AtomicU32,
    explicit_pickup: bool,
    reply_retries: u32,
    pub worker_retries: u32,
    cold: [CachePadded<Cold>; 2],
    pub hushes: Hushes,
}

/// Calls that wanted a worker and got none.
#[derive(Default)]
struct Cold {
    last_end: AtomicU64,
    streak: AtomicU32,
    last_reinforced: AtomicU64,
    tasks_seen: AtomicU64,
}

impl Workers {
    pub fn new(settings: &Settings, region: &Region, cores: usize, counts: [usize; 2]) -> Self {
        // On one core, the thread that is polled for cannot be running.
        let polls = |time| if cores > 1 { polls(time) } else { 0 };
        let workers = Self {
            placement: Placement::new(settings.affinity),
            cores,
            crowd: Crowd::new(cores.saturating_sub(counts[0]).max(1)),
            counts: counts.map(AtomicUsize::new),
            pickup_retries: AtomicU32::new(settings.caller_retries.unwrap_or(0)),
            explicit_pickup: settings.caller_retries.is_some() || cores == 1,
            reply_retries: polls(REPLY_POLLING),
            worker_retries: settings.worker_retries.unwrap_or(polls(WORKER_POLLING)),
            cold: Default::default(),
            hushes: Hushes::new(region),
        };
        let shared = &region.control().settings;
        shared.reply_retries.store(workers.reply_retries.into(), Relaxed);
        shared.worker_retries.store(workers.worker_retries.into(), Relaxed);
        workers
    }

    /// Polling for as long as a transition takes costs at most twice what the best choice would have.
    pub fn set_transition(&self, region: &Region, transition: Duration) {
        if !self.explicit_pickup {
            let bound = transition.clamp(Duration::from_micros(3), Duration::from_micros(10));
            self.pickup_retries.store(polls(bound), Relaxed);
        }
        region.control().settings.pickup_retries.store(self.pickup_retries(false).into(), Relaxed);
    }

    #[inline]
    pub fn pickup_retries(&self, is_waking: bool) -> u32 {
        match is_waking && !self.explicit_pickup {
            true => self.reply_retries / 2,
            false => self.pickup_retries.load(Relaxed),
        }
    }

    pub fn count(&self, direction: Direction) -> usize {
        self.counts[direction as usize].load(Relaxed)
    }

    #[cold]
    pub fn note_cold_call(&self, direction: Direction) {
        self.cold[direction as usize].last_end.store(now(), Relaxed);
    }

    /// A new caller has the core, so the next fall-back may move the workers at once.
    pub(super) fn expect_new_caller(&self) {
        self.cold[0].last_reinforced.store(0, Relaxed);
    }

    /// Frees a relief thread that was steered for the call on `link`.
    #[inline(always)]
    pub fn unsteer(&self, region: &Region, link: &Link<'_>) {
        if !link.last().has(Flag::ByWorker) && !link.is(Flag::Direct) {
            let thread = link.slot().claim.thread.load(Relaxed) as usize;
            if thread >= MAX_WORKERS {
                self.placement.free(region, Direction::Ecall, thread);
            }
        }
    }
}

impl Shared {
    /// For a call that wants a worker when none polls. Says whether the call should wait for one: only if it
    /// `insists`. Otherwise a worker wakes for the calls to come, once they are dense.
    #[cold]
    pub fn wake_worker(&self, direction: Direction, insists: bool) -> bool {
        let cold = &self.workers.cold[direction as usize];
        if !insists {
            let gap = if direction == Direction::Ecall { DENSE_GAP } else { WORKER_POLLING };
            let is_dense = now().saturating_sub(cold.last_end.load(Relaxed)) < gap.as_nanos() as u64;
            let streak = if is_dense { cold.streak.load(Relaxed).saturating_add(1) } else { 0 };
            cold.streak.store(streak, Relaxed);
            if streak < DENSE_STREAK {
                return false;
            }
        }
        self.workers.count(direction) > 0 && {
            self.summon(direction, 0);
            insists
        }
    }

    /// For an OCALL that wants a host worker. It gets one only if that would not push an enclave worker off its core.
    #[cold]
    pub fn wake_host_worker(&self, explicit: bool) {
        let workers = 0..self.workers.count(Direction::Ecall);
        let awake = workers.filter(|&worker| self.ecalls().post(worker).bell.load(Relaxed) != bell::AWAKE).count();
        if awake == 0 || awake + 2 <= self.workers.cores {
            self.wake_worker(Direction::Ocall, explicit);
        }
    }

    /// The enclave wakes workers for its tasks by itself, and cannot move them. On this core, one would hold up the
    /// reply that the task was meant to speed up.
    #[inline]
    pub fn keep_tasks_off_this_core(&self) {
        let (done, last) = (self.region.control().tasks_preexecuted.load(Relaxed), &self.workers.cold[0].tasks_seen);
        if last.load(Relaxed) != done {
            last.store(done, Relaxed);
            let workers = 0..self.workers.count(Direction::Ecall);
            workers.for_each(|worker| self.workers.placement.steer(&self.region, Direction::Ecall, worker));
        }
    }

    fn summon(&self, direction: Direction, worker: usize) {
        let bell = &self.region.queue(direction).post(worker).bell;
        if bell::summon(bell, bell::FOR_CALLS) {
            self.workers.placement.steer(&self.region, direction, worker);
            self.wake(bell);
        }
    }

    /// For a call that no worker claimed in time: they are busy, or are waiting for this very core.
    #[cold]
    pub fn reinforce(&self) {
        let (now, last) = (now(), &self.workers.cold[0].last_reinforced);
        if now.saturating_sub(last.load(Relaxed)) < REINFORCE_EVERY {
            return;
        }
        last.store(now, Relaxed);
        let is_asleep = |&worker: &usize| self.ecalls().post(worker).bell.load(Relaxed) == bell::AWAKE;
        let mut workers = 0..self.workers.count(Direction::Ecall);
        let awake = workers.clone().filter(|worker| !is_asleep(worker));
        awake.clone().for_each(|worker| self.workers.placement.steer(&self.region, Direction::Ecall, worker));
        // Each worker needs a core, and so does its caller.
        if let Some(worker) = workers.find(is_asleep).filter(|_| 2 * (awake.count() + 1) <= self.workers.cores) {
            self.summon(Direction::Ecall, worker);
        }
    }

    /// Polls for the next message of a claimed call, and says whether it came.
    #[inline(always)]
    pub fn poll_for_reply(&self, link: &Link<'_>, watch: Watch<'_>) -> bool {
        let first = self.workers.reply_retries / 16;
        link.poll(watch, first) || {
            self.steer_server(link);
            link.poll(watch, self.workers.reply_retries - first)
        }
    }

    #[cold]
    fn steer_server(&self, link: &Link<'_>) {
        if link.role() == Role::Caller {
            let thread = link.slot().claim.thread.load(Relaxed) as usize;
            self.workers.placement.steer(&self.region, Direction::Ecall, thread);
        }
    }

    /// Decides, before an OCALL's reply, whether the two ends of its ECALL's slot go on by polling.
    #[inline]
    pub fn set_eagerness(&self, link: &Link<'_>, choice: Choice, wanted: bool) {
        // A worker polls in any case, so its caller might as well.
        let by_worker = link.last().has(Flag::ByWorker);
        let eager = wanted || (by_worker && !choice.is_fixed());
        if !link.set(Flag::Eager, eager) && eager {
            self.steer_server(link);
        }
    }
}
