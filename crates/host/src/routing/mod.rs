//! Looks up a call's route, and keeps that look-up in step with each lane's tuner.

mod meter;
mod snapshot;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::composition::Table;
use enclave_calls_core::interface::Route;
use enclave_calls_core::protocol::Link;
use enclave_calls_policy::lanes::{self, Choice, LANES_PER_METHOD};
use enclave_calls_policy::methods::Methods;
use enclave_calls_policy::settings::Settings;
use enclave_calls_policy::stats::Outcome;
use enclave_calls_policy::{Sample, Traits, Tuner, graphs};
pub use meter::Meter;
use meter::Tallies;
pub use snapshot::snapshot;

use crate::channel::Channel;
use crate::sampled::Sampled;

pub struct Router {
    channel: Arc<Channel>,
    pub methods: Methods,
    plans: Box<[AtomicU16]>,
    /// Each lane's tuner, and how many of the lane's calls its samples have stood for.
    tuners: Box<[Sampled<(Tuner, u64)>]>,
    pub tallies: Tallies,
    /// Nanoseconds for an ordinary round trip by a caller that enters, and by one that hands over.
    transitions: [AtomicU64; 2],
    /// Nanoseconds for a call of each ECALL method in a graph.
    graph_times: Box<[AtomicU64]>,
    overran_at: Box<[AtomicU64]>,
}

impl Router {
    /// Calls on `Auto` take the ordinary route until [`Router::start`].
    pub fn new(channel: &Arc<Channel>, table: &Table, settings: &Settings) -> Result<Self, String> {
        let [ecalls, ocalls] = [Direction::Ecall, Direction::Ocall].map(|direction| {
            Vec::from_iter(
                table.methods(direction).map(|(interface, _, method)| (interface.name, method.name, method.route)),
            )
        });
        let methods = Methods::new(table.name, [&ecalls, &ocalls], settings.route, &settings.method_routes)?;
        let lanes = methods.entries.len() * LANES_PER_METHOD;
        let router = Self {
            channel: channel.clone(),
            plans: (0..lanes).map(|_| AtomicU16::new(0)).collect(),
            tuners: (0..lanes).map(|_| Sampled::new((lanes::first_tuner(Route::Ordinary, false, 0), 0))).collect(),
            tallies: Tallies::new(channel.region.geometry(), lanes),
            transitions: Default::default(),
            graph_times: ecalls.iter().map(|_| AtomicU64::new(graphs::UNKNOWN)).collect(),
            overran_at: methods.entries.iter().map(|_| AtomicU64::new(0)).collect(),
            methods,
        };
        router.start([false; 2]);
        Ok(router)
    }

    pub fn set_transitions(&self, transitions: [u64; 2]) {
        self.transitions.iter().zip(transitions).for_each(|(cell, cost)| cell.store(cost, Relaxed));
    }

    /// Gives each lane its first route. `can_poll` says for each direction whether a worker could run beside its caller.
    pub fn start(&self, can_poll: [bool; 2]) {
        for (lane, tuner) in self.tuners.iter().enumerate() {
            let (mut tuner, Traits { transition, is_ocall, .. }) = (tuner.lock(), self.traits(lane));
            let route = self.methods.entries[lane / LANES_PER_METHOD].route;
            tuner.0 = lanes::first_tuner(route, can_poll[usize::from(is_ocall)], transition);
            self.publish(lane, &tuner.0);
        }
    }

    /// Nanoseconds for the backend's own ordinary round trip.
    pub fn transition(&self) -> u64 {
        self.transitions[0].load(Relaxed)
    }

    #[inline(always)]
    pub fn choose(&self, direction: Direction, method: u16, size: usize, hands_over: bool) -> Choice {
        let lane = lanes::lane(self.methods.index(direction, method), size, hands_over);
        Choice { lane, plan: self.plans[lane].load(Relaxed) }
    }

    /// When the method last kept a task's core for long.
    pub fn overran_at(&self, choice: Choice) -> &AtomicU64 {
        &self.overran_at[choice.lane / LANES_PER_METHOD]
    }

    /// Counts a call whose route nobody chose.
    pub fn count(&self, direction: Direction, link: &Link<'_>, method: u16, outcome: Outcome) {
        self.tallies.resume(link, self.methods.index(direction, method) * LANES_PER_METHOD, None).count(outcome);
    }

    /// Shows a sample to its lane's tuner, for which it also stands for the calls of the other slots.
    #[inline(never)]
    pub fn observe(&self, lane: usize, meter: &Meter<'_>, sample: &Sample) {
        meter.restart(sample);
        let Some(mut state) = self.tuners[lane].for_sample(sample) else { return };
        let ((tuner, counted), total) = (&mut *state, self.tallies.totals(&self.channel.region, lane).iter().sum());
        let calls = u64::saturating_sub(total, std::mem::replace(counted, total)).max(1);
        let before = tuner.chosen();
        tuner.observe(
            &Sample { calls, all_calls: calls + sample.all_calls - sample.calls, ..*sample },
            self.traits(lane),
        );
        if tuner.chosen() != before {
            let _method = self.methods.entries[lane / LANES_PER_METHOD].name;
            event!(debug, method = _method, switchless = !before, reason = %tuner.reason, "the route has changed");
        }
        self.publish(lane, tuner);
    }

    fn publish(&self, lane: usize, tuner: &Tuner) {
        let (entry, control) = (lane / LANES_PER_METHOD, self.channel.region.control());
        let plan = lanes::plan(self.methods.entries[entry].route, tuner);
        if lanes::differs(self.plans[lane].load(Relaxed), plan) {
            self.plans[lane].store(plan, Relaxed);
        }
        let ocall = entry.checked_sub(self.methods.ocalls().start);
        if let Some(method) = ocall.filter(|&method| control.ocall_hint(method as u16) != lanes::hint(tuner)) {
            control.ocall_hints.0[method].store(lanes::hint(tuner) as u64, Relaxed);
        }
    }

    fn traits(&self, lane: usize) -> Traits {
        let transitions = self.transitions.each_ref().map(|cost| cost.load(Relaxed));
        lanes::traits(lane, self.methods.ocalls().contains(&(lane / LANES_PER_METHOD)), transitions)
    }

    #[inline]
    pub fn graph_time(&self, method: u16) -> u64 {
        self.graph_times[usize::from(method)].load(Relaxed)
    }

    pub fn observe_graph(&self, method: u16, per_call: u64, was_shared: bool) {
        let known = self.graph_time(method);
        let next = graphs::next_estimate(known, per_call, was_shared);
        if next != known {
            self.graph_times[usize::from(method)].store(next, Relaxed);
        }
    }

    #[cfg(feature = "tracing")]
    #[inline]
    pub fn span(&self, method: u16) -> tracing::Span {
        let entry = || &self.methods.entries[self.methods.index(Direction::Ecall, method)];
        tracing::trace_span!(target: "enclave_calls", "ecall", interface = entry().interface, method = entry().name)
    }
}
