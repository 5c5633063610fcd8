//! A snapshot of what an enclave is doing.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use enclave_calls_core::interface::Route;
use enclave_calls_core::protocol::layout::{Direction, Post};
use serde::{Deserialize, Serialize};

use super::router::LANES_PER_METHOD;
use super::{Outcome, Router};
use crate::lock;
use crate::shared::Shared;

/// An enclave's statistics. They serialise with serde and print as a table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// The backend's name.
    pub backend: String,
    /// What an ordinary round trip cost at launch.
    pub transition: Duration,
    /// ECALLs that hold a slot.
    pub in_flight: usize,
    /// Callers that wait for a slot.
    pub waiting: usize,
    /// The ECALL methods, and then graphs as one method.
    pub ecalls: Vec<MethodStats>,
    /// The OCALL methods.
    pub ocalls: Vec<MethodStats>,
    /// The enclave's threads, as the enclave reports them.
    pub enclave_pool: PoolStats,
    /// The host's threads for OCALLs.
    pub host_pool: PoolStats,
}

/// One method's statistics. Counts are exact; the rest is sampled, for the size of request that is most common.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MethodStats {
    /// The trait's name.
    pub interface: String,
    /// The method's name.
    pub method: String,
    /// Calls that a polling thread served.
    pub switchless: u64,
    /// Calls that went by a transition.
    pub ordinary: u64,
    /// Those of the ordinary calls that were meant for a worker, but found it asleep or busy.
    pub fallbacks: u64,
    /// A typical call's time, without its transitions.
    pub duration: Duration,
    /// The rate of calls when it was last sampled.
    pub calls_per_second: f64,
    /// The time of a call's transitions over its duration: Kim's switchless efficiency.
    pub efficiency: f64,
    /// The route that it takes now.
    pub route: Route,
    /// Why.
    pub reason: Reason,
}

/// Why a method takes its route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// It was set.
    Explicit,
    /// There have been too few calls to tell.
    Unmeasured,
    /// No worker could poll: there is one core, or no worker.
    NoWorker,
    /// Calls are too far apart to keep a worker awake for.
    Sparse,
    /// Its switchless efficiency is above Kim's threshold.
    Efficient,
    /// Its switchless efficiency is low: the method takes much longer than its transitions.
    Long,
    /// Both routes were tried, and this one was faster.
    Measured,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Explicit => "set explicitly",
            Self::Unmeasured => "too few calls",
            Self::NoWorker => "no worker can poll",
            Self::Sparse => "calls are sparse",
            Self::Efficient => "high efficiency",
            Self::Long => "low efficiency",
            Self::Measured => "measured faster",
        })
    }
}

/// The threads that serve one direction, workers and relief threads together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PoolStats {
    /// Running a call or a task.
    pub busy: usize,
    /// Polling for one.
    pub spinning: usize,
    /// Asleep.
    pub asleep: usize,
    /// Tasks that workers ran while they had no call.
    pub tasks_preexecuted: u64,
}

impl Shared {
    pub fn stats(&self) -> Stats {
        let pool = |direction| {
            let mut pool = PoolStats::default();
            for post in
                self.region.queue(direction).head.posts.0.iter().filter(|post| post.thread_id.load(Relaxed) != 0)
            {
                match post.state.load(Relaxed) {
                    Post::BUSY => pool.busy += 1,
                    Post::SPINNING => pool.spinning += 1,
                    _ => pool.asleep += 1,
                }
            }
            pool
        };
        let tasks_preexecuted = self.region.control().tasks_preexecuted.load(Relaxed);
        Stats {
            backend: self.backend.into(),
            transition: self.router.transition(false),
            in_flight: self.slots.leases.in_use(),
            waiting: self.slots.waiting(),
            ecalls: self.router.stats(Direction::Ecall),
            ocalls: self.router.stats(Direction::Ocall),
            enclave_pool: PoolStats { tasks_preexecuted, ..pool(Direction::Ecall) },
            host_pool: pool(Direction::Ocall),
        }
    }
}

impl Router {
    /// A method's figures are those of its busiest lane.
    fn stats(&self, direction: Direction) -> Vec<MethodStats> {
        let entries = match direction {
            Direction::Ecall => 0..self.first_ocall - 1,
            Direction::Ocall => self.first_ocall..self.entries.len(),
        };
        let stats = |index: usize| {
            let first = index * LANES_PER_METHOD;
            let lanes: [_; LANES_PER_METHOD] = std::array::from_fn(|lane| self.tallies.totals(first + lane));
            let total = |outcome: Outcome| lanes.iter().map(|lane| lane[outcome as usize]).sum::<u64>();
            let busiest = (0..LANES_PER_METHOD).max_by_key(|&lane| lanes[lane].iter().sum::<u64>()).unwrap_or(0);
            let (entry, tuner) = (&self.entries[index], lock(&self.tuners[first + busiest]));
            let is_switchless = tuner.chosen() && tuner.reason != Reason::Sparse;
            let chosen = if is_switchless { Route::Switchless } else { Route::Ordinary };
            MethodStats {
                interface: entry.interface.into(),
                method: entry.name.into(),
                switchless: total(Outcome::Switchless),
                ordinary: total(Outcome::Ordinary) + total(Outcome::FellBack),
                fallbacks: total(Outcome::FellBack),
                duration: Duration::from_nanos(tuner.duration as u64),
                calls_per_second: tuner.rate,
                efficiency: tuner.efficiency,
                route: if entry.route == Route::Auto { chosen } else { entry.route },
                reason: tuner.reason,
            }
        };
        entries.map(stats).collect()
    }
}

impl Stats {
    /// The ECALL or OCALL method of that name.
    pub fn method(&self, name: &str) -> Option<&MethodStats> {
        self.ecalls.iter().chain(&self.ocalls).find(|stats| stats.method == name)
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { backend, transition, in_flight, waiting, .. } = self;
        writeln!(f, "{backend}: transition {transition:.2?}, {in_flight} calls in flight, {waiting} waiting")?;
        let used = self.ecalls.iter().chain(&self.ocalls).filter(|stats| stats.switchless + stats.ordinary > 0);
        let name = |stats: &MethodStats| format!("{}::{}", stats.interface, stats.method);
        let width = used.clone().map(|stats| name(stats).len()).max().unwrap_or(0).max(6);
        writeln!(f, "{:width$}  switchless    ordinary  fall-backs    duration  efficiency  route", "method")?;
        for stats @ MethodStats { switchless, ordinary, fallbacks, duration, efficiency, route, reason, .. } in used {
            let (name, route) = (name(stats), format!("{route:?}").to_lowercase());
            write!(f, "{name:width$}  {switchless:>10}  {ordinary:>10}  {fallbacks:>10}  {duration:>10.2?}")?;
            writeln!(f, "  {efficiency:>10.3}  {route}: {reason}")?;
        }
        for (side, pool) in [("enclave", &self.enclave_pool), ("host", &self.host_pool)] {
            writeln!(f, "{side} threads: {} busy, {} spinning, {} asleep", pool.busy, pool.spinning, pool.asleep)?;
        }
        write!(f, "tasks pre-executed: {}", self.enclave_pool.tasks_preexecuted)
    }
}
