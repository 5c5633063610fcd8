//! A snapshot of what an enclave is doing.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use enclave_calls_core::boundary::layout::{Direction, ThreadActivity};
use enclave_calls_core::interface::Route;
use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::lock;
use crate::policy::lanes::LANES_PER_METHOD;
use crate::policy::Reason;
use crate::routing::{Outcome, Router};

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

/// The threads that serve one direction, workers and fallback threads together.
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

impl PoolStats {
    fn of(channel: &Channel, direction: Direction) -> Self {
        let threads =
            channel.region.queue(direction).head.threads.0.iter().filter(|thread| thread.id.load(Relaxed) != 0);
        let [busy, spinning, asleep] = [ThreadActivity::Busy, ThreadActivity::Spinning, ThreadActivity::Asleep]
            .map(|activity| threads.clone().filter(|thread| thread.get() == activity).count());
        Self { busy, spinning, asleep, tasks_preexecuted: 0 }
    }
}

impl MethodStats {
    /// A method's figures are those of its busiest lane.
    fn of(router: &Router, index: usize) -> Self {
        let first = index * LANES_PER_METHOD;
        let lanes: [_; LANES_PER_METHOD] = std::array::from_fn(|lane| router.tallies.totals(first + lane));
        let total = |outcome: Outcome| lanes.iter().map(|lane| lane[outcome as usize]).sum::<u64>();
        let busiest = (0..LANES_PER_METHOD).max_by_key(|&lane| lanes[lane].iter().sum::<u64>()).unwrap_or(0);
        let (entry, tuner) = (&router.entries[index], lock(&router.tuners[first + busiest]));
        let chosen = if tuner.chosen() && tuner.reason != Reason::Sparse { Route::Switchless } else { Route::Ordinary };
        Self {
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
    }
}

impl Stats {
    pub(crate) fn of(channel: &Channel, router: &Router) -> Self {
        let tasks_preexecuted = channel.region.control().tasks_preexecuted.load(Relaxed);
        Self {
            backend: channel.backend.into(),
            transition: Duration::from_nanos(router.transition()),
            in_flight: channel.line.leases.in_use(),
            waiting: channel.line.waiting(),
            ecalls: (0..router.first_ocall - 1).map(|index| MethodStats::of(router, index)).collect(),
            ocalls: (router.first_ocall..router.entries.len()).map(|index| MethodStats::of(router, index)).collect(),
            enclave_pool: PoolStats { tasks_preexecuted, ..PoolStats::of(channel, Direction::Ecall) },
            host_pool: PoolStats::of(channel, Direction::Ocall),
        }
    }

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
