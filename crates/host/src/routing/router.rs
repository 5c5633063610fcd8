//! Looks up a call's route, and keeps that look-up in step with each lane's tuner.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};
use std::sync::Mutex;
use std::time::Duration;

use enclave_calls_core::boundary::{Geometry, Region};
use enclave_calls_core::interface::{Method, Route};
use enclave_calls_core::protocol::layout::{Direction, Hint, WINDOW_WORDS};
use enclave_calls_core::protocol::Link;
use enclave_calls_core::trusted::reserved;

use super::meter::{Meter, Outcome, Tallies};
use super::tuner::{Sample, Traits, Tuner};
use super::workers::{DENSE_GAP, REPLY_POLLING};
use super::Reason;
use crate::backend::Settings;
use crate::lock;

/// Four sizes of request, each for callers that can enter and for callers that hand over.
pub(super) const LANES_PER_METHOD: usize = 8;
/// In a lane's plan, above the sampling period.
const SWITCHLESS: u16 = 0x100;
const CHATTY: u16 = 0x200;
const FIXED: u16 = 0x400;
const TIED: u16 = 0x800;
/// A method that needs this many round trips is a dense burst of calls by itself.
const CHATTY_TRANSITIONS: f64 = 16.0;
/// A transition below this is about as cheap as reaching a worker.
const CHEAP_TRANSITION: u64 = 300;

/// The largest size of request.
const STREAMED: usize = 3;

#[inline(always)]
fn size_class(size: usize) -> usize {
    if size <= 256 {
        0
    } else {
        1 + usize::from(size > 8 << 10) + usize::from(size > WINDOW_WORDS * 8)
    }
}

/// A trait's name and methods.
#[derive(Clone, Copy)]
pub struct Trait(pub &'static str, pub &'static [Method]);

/// The route of one call.
#[derive(Clone, Copy)]
pub struct Choice {
    lane: usize,
    plan: u16,
}

impl Choice {
    #[inline(always)]
    pub fn is_switchless(self) -> bool {
        self.plan & SWITCHLESS != 0
    }

    /// Whether the user chose it.
    #[inline(always)]
    pub fn is_fixed(self) -> bool {
        self.plan & FIXED != 0
    }

    /// Whether the call has to run on its caller's thread.
    #[inline(always)]
    pub fn is_tied(self) -> bool {
        self.plan & TIED != 0
    }

    /// Whether the request, or a reply of this size, is longer than the window.
    pub fn streams(self, reply: usize) -> bool {
        self.lane % LANES_PER_METHOD / 2 == STREAMED || size_class(reply) == STREAMED
    }

    /// Whether the call is worth waking a worker for, and waiting.
    #[inline(always)]
    pub fn insists(self) -> bool {
        self.plan & (FIXED | CHATTY) != 0 || self.streams(0)
    }
}

pub(super) struct Entry {
    pub interface: &'static str,
    pub name: &'static str,
    pub route: Route,
}

pub struct Router {
    /// The ECALL methods, graphs, the library's own calls, and the OCALL methods.
    pub(super) entries: Vec<Entry>,
    pub(super) first_ocall: usize,
    plans: Box<[AtomicU16]>,
    pub(super) tuners: Box<[Mutex<Tuner>]>,
    pub(super) tallies: Tallies,
    /// Nanoseconds for an ordinary round trip by a caller that enters, and by one that hands over.
    transitions: [AtomicU64; 2],
}

impl Router {
    /// `can_poll` says for each direction whether a worker could run beside its caller.
    pub fn new(
        traits: [Trait; 2],
        settings: &Settings,
        geometry: Geometry,
        can_poll: [bool; 2],
    ) -> Result<Self, String> {
        let named =
            |wanted: &str, interface, name| wanted == name || wanted.split_once("::") == Some((interface, name));
        let entries_of = |Trait(interface, methods): Trait| {
            methods.iter().map(move |&Method { name, route }| {
                let set = settings.method_routes.iter().rfind(|(wanted, _)| named(wanted, interface, name));
                let route = set.map(|(_, route)| *route).or(route).unwrap_or(settings.route);
                Entry { interface, name, route }
            })
        };
        let own = [("(graph)", settings.route), ("(launch)", Route::Ordinary)];
        let own = own.map(|(name, route)| Entry { interface: traits[0].0, name, route });
        let entries: Vec<_> = entries_of(traits[0]).chain(own).chain(entries_of(traits[1])).collect();
        let is_known = |wanted: &str| entries.iter().any(|entry| named(wanted, entry.interface, entry.name));
        if let Some((unknown, _)) = settings.method_routes.iter().find(|(wanted, _)| !is_known(wanted)) {
            return Err(format!(
                "`method_route` names `{unknown}`, which is no method of `{}` or its OCALLs",
                traits[0].0
            ));
        }
        let first_ocall = traits[0].1.len() + 2;
        let tuner = |lane: usize| {
            let entry = lane / LANES_PER_METHOD;
            match entries[entry].route {
                Route::Auto if can_poll[usize::from(entry >= first_ocall)] => Tuner::new(false, Reason::Unmeasured),
                Route::Auto => Tuner::new(false, Reason::NoWorker),
                route => Tuner::new(route == Route::Switchless, Reason::Explicit),
            }
        };
        let tuners: Box<[_]> = (0..entries.len() * LANES_PER_METHOD).map(|lane| Mutex::new(tuner(lane))).collect();
        let plan =
            |(lane, tuner): (usize, _)| AtomicU16::new(plan(entries[lane / LANES_PER_METHOD].route, &lock(tuner)));
        let (plans, tallies) = (tuners.iter().enumerate().map(plan).collect(), Tallies::new(geometry, tuners.len()));
        Ok(Self { entries, first_ocall, plans, tuners, tallies, transitions: Default::default() })
    }

    /// An ECALL method that has to run on its caller's thread.
    pub fn tied_method(&self) -> Option<&'static str> {
        self.entries[..self.first_ocall].iter().find(|entry| entry.route == Route::CallerThread).map(|entry| entry.name)
    }

    /// Until they are measured, methods are taken to be short, so they start switchless where transitions are dear.
    pub fn set_transitions(&self, region: &Region, transitions: [Duration; 2]) {
        self.transitions.iter().zip(transitions).for_each(|(cell, cost)| cell.store(cost.as_nanos() as u64, Relaxed));
        for (lane, tuner) in self.tuners.iter().enumerate() {
            let mut tuner = lock(tuner);
            if tuner.reason == Reason::Unmeasured {
                tuner.switchless = self.traits(lane).transition > CHEAP_TRANSITION;
            }
            self.publish(region, lane, &tuner);
        }
    }

    pub fn transition(&self, handed_over: bool) -> Duration {
        Duration::from_nanos(self.transitions[usize::from(handed_over)].load(Relaxed))
    }

    #[inline]
    pub fn method_count(&self, direction: Direction) -> usize {
        match direction {
            Direction::Ecall => self.first_ocall - 2,
            Direction::Ocall => self.entries.len() - self.first_ocall,
        }
    }

    #[inline(always)]
    fn entry(&self, direction: Direction, method: u16) -> usize {
        match direction {
            Direction::Ecall if method == reserved::GRAPH => self.first_ocall - 2,
            Direction::Ecall => usize::from(method).min(self.first_ocall - 1),
            Direction::Ocall => {
                enclave_calls_core::boundary::clamp(self.first_ocall + usize::from(method), self.entries.len() - 1)
            }
        }
    }

    #[inline(always)]
    pub fn choose(&self, direction: Direction, method: u16, size: usize, handed_over: bool) -> Choice {
        let lane = self.entry(direction, method) * LANES_PER_METHOD + size_class(size) * 2 + usize::from(handed_over);
        Choice { lane, plan: self.plans[lane].load(Relaxed) }
    }

    #[inline(always)]
    pub fn meter(&self, choice: Choice, link: &Link<'_>) -> Meter<'_> {
        self.tallies.meter(link, choice.lane, choice.plan as u8)
    }

    /// Counts a call whose route nobody chose.
    pub fn count(&self, direction: Direction, link: &Link<'_>, method: u16, outcome: Outcome) {
        self.tallies.of(link, self.entry(direction, method) * LANES_PER_METHOD).count(outcome);
    }

    /// Shows a sample to its lane's tuner. No caller waits for one: if it is busy, the next call is sampled instead.
    #[inline(never)]
    pub fn observe(&self, region: &Region, meter: &Meter<'_>, sample: &Sample) {
        let lane = meter.lane;
        let Ok(mut tuner) = self.tuners[lane].try_lock() else { return };
        meter.restart(sample);
        #[cfg(feature = "tracing")]
        let before = tuner.chosen();
        tuner.observe(sample, self.traits(lane));
        #[cfg(feature = "tracing")]
        if tuner.chosen() != before {
            let method = self.entries[lane / LANES_PER_METHOD].name;
            event!(debug, method, switchless = tuner.chosen(), reason = %tuner.reason, "the route has changed");
        }
        self.publish(region, lane, &tuner);
    }

    fn publish(&self, region: &Region, lane: usize, tuner: &Tuner) {
        let (old, new) = (self.plans[lane].load(Relaxed), plan(self.entries[lane / LANES_PER_METHOD].route, tuner));
        // Every caller reads this line, so a small change of period is not worth a write.
        if (old ^ new) & (SWITCHLESS | CHATTY) != 0 || (old as u8).ilog2() != (new as u8).ilog2() {
            self.plans[lane].store(new, Relaxed);
        }
        let Some(method) = (lane / LANES_PER_METHOD).checked_sub(self.first_ocall) else { return };
        let hint = match (tuner.switchless, tuner.reason) {
            (true, _) => Hint::Worker,
            (false, Reason::Explicit) => Hint::Sleep,
            (false, _) if tuner.duration > REPLY_POLLING.as_nanos() as f64 => Hint::Sleep,
            (false, _) => Hint::Poll,
        };
        if region.control().ocall_hint(method as u16) != hint {
            region.control().ocall_hints.0[method].store(hint as u64, Relaxed);
        }
    }

    fn traits(&self, lane: usize) -> Traits {
        let is_ocall = lane / LANES_PER_METHOD >= self.first_ocall;
        let longest_gap = if is_ocall { REPLY_POLLING } else { DENSE_GAP }.as_nanos() as u64;
        Traits {
            transition: self.transitions[lane % 2].load(Relaxed),
            hands_over: lane % 2 == 1,
            longest_gap,
            is_ocall,
        }
    }

    #[cfg(feature = "tracing")]
    #[inline]
    pub fn span(&self, method: u16) -> tracing::Span {
        let entry = || &self.entries[self.entry(Direction::Ecall, method)];
        tracing::trace_span!(target: "enclave_calls", "ecall", interface = entry().interface, method = entry().name)
    }
}

fn plan(route: Route, tuner: &Tuner) -> u16 {
    let flag = |set: bool, flag| if set { flag } else { 0 };
    u16::from(tuner.period())
        | flag(tuner.switchless, SWITCHLESS)
        | flag(tuner.transitions >= CHATTY_TRANSITIONS, CHATTY)
        | flag(route != Route::Auto, FIXED)
        | flag(route == Route::CallerThread, TIED)
}
