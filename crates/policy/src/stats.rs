//! A snapshot of what an enclave is doing, and of why.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use enclave_calls_core::interface::Route;
use serde::{Deserialize, Serialize};

use crate::methods::Entry;
use crate::{Reason, Tuner};

/// The route that a call really took.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// A polling thread served it.
    Switchless,
    /// It went by a transition, as it was meant to.
    Ordinary,
    /// It was meant for a worker, but went by a transition.
    FellBack,
}

impl Outcome {
    /// From what happened, and what was meant to.
    #[inline(always)]
    pub fn of(switchless: bool, wanted_worker: bool) -> Self {
        match (switchless, wanted_worker) {
            (true, _) => Self::Switchless,
            (false, true) => Self::FellBack,
            (false, false) => Self::Ordinary,
        }
    }
}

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
    /// How often a jail has refused each system call, by its name, as the jail reports it.
    #[serde(default)]
    pub refused_syscalls: BTreeMap<String, u64>,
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

impl MethodStats {
    /// From the tuner of the method's busiest lane, and its count of each [`Outcome`].
    #[doc(hidden)]
    pub fn new(method: &Entry, tuner: &Tuner, [switchless, ordinary, fallbacks]: [u64; 3]) -> Self {
        let chosen = if tuner.chosen() && tuner.reason != Reason::Sparse { Route::Switchless } else { Route::Ordinary };
        Self {
            interface: method.interface.into(),
            method: method.name.into(),
            switchless,
            ordinary: ordinary + fallbacks,
            fallbacks,
            duration: Duration::from_nanos(tuner.duration as u64),
            calls_per_second: tuner.rate,
            efficiency: tuner.efficiency,
            route: if method.route == Route::Auto { chosen } else { method.route },
            reason: tuner.reason,
        }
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
        write!(f, "tasks pre-executed: {}", self.enclave_pool.tasks_preexecuted)?;
        let separators = core::iter::once("\nsystem calls refused:").chain(core::iter::repeat(","));
        separators
            .zip(&self.refused_syscalls)
            .try_for_each(|(before, (name, count))| write!(f, "{before} {name} {count}"))
    }
}
