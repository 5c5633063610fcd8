//! Looks up a call's route, counts it, and now and then times it for its lane's tuner.
//! On the fast path it reads lines that all callers share, and writes only lines of the caller's own slot.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use enclave_calls_core::boundary::{Geometry, Region};
use enclave_calls_core::interface::{Method, Route};
use enclave_calls_core::protocol::layout::{Direction, Hint};
use enclave_calls_core::protocol::Link;
use enclave_calls_core::trusted::reserved;

use super::tuner::{Reason, Sample, Traits, Tuner};
use super::workers::{DENSE_GAP, REPLY_POLLING};
use super::{now, MethodStats};
use crate::backend::Settings;
use crate::lock;

/// Four sizes of request, each for callers that can enter and for callers that hand over.
const LANES_PER_METHOD: usize = 8;
/// In a lane's plan, above the sampling period.
const SWITCHLESS: u16 = 0x100;
const CHATTY: u16 = 0x200;
/// A method that needs this many round trips is a dense burst of calls by itself.
const CHATTY_TRANSITIONS: f64 = 16.0;
/// A transition below this is about as cheap as reaching a worker.
const CHEAP_TRANSITION: u64 = 300;

/// A trait's name and methods.
#[derive(Clone, Copy)]
pub struct Trait(pub &'static str, pub &'static [Method]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Switchless,
    Ordinary,
    FellBack,
}

/// The route of one call.
pub struct Choice<'a> {
    lane: usize,
    tally: &'a Tally,
    /// When the call began, if it is sampled.
    start: Option<u64>,
    pub switchless: bool,
    /// The user chose it.
    pub fixed: bool,
    /// The call has to run on its caller's thread.
    pub tied: bool,
    /// The method makes enough OCALLs to be worth waking a worker for.
    pub chatty: bool,
    /// See [`Sample::was_routed`].
    pub decides: bool,
}

struct Entry {
    interface: &'static str,
    name: &'static str,
    route: Route,
    /// See [`Router::graph_time`]. Zero until it is known.
    graph_time: AtomicU64,
}

/// One slot's counts for one lane. Only the thread that has the slot writes them.
#[derive(Default)]
struct Tally {
    outcomes: [AtomicU64; 3],
    unsampled: AtomicU64,
}

type SlotTallies = OnceLock<Box<[Tally]>>;

pub struct Router {
    /// The ECALL methods, graphs, the library's own calls, and the OCALL methods.
    entries: Vec<Entry>,
    first_ocall: usize,
    plans: Box<[AtomicU16]>,
    tuners: Box<[Mutex<Tuner>]>,
    /// For each of the host's roles and each slot, a tally for each lane.
    tallies: [Box<[SlotTallies]>; 2],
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
                Entry { interface, name, route, graph_time: 0.into() }
            })
        };
        let own = [("(graph)", settings.route), ("(launch)", Route::Ordinary)];
        let own = own.map(|(name, route)| Entry { interface: traits[0].0, name, route, graph_time: 0.into() });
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
        let plans = tuners.iter().map(|tuner| AtomicU16::new(plan(&lock(tuner)))).collect();
        let tallies = geometry.0.map(|slots| (0..slots).map(|_| OnceLock::new()).collect());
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
            self.publish(Some(region), lane, &tuner);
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
    fn tally(&self, link: &Link<'_>, lane: usize) -> &Tally {
        let tallies = &self.tallies[link.role() as usize][link.index];
        // The spare tallies keep the next allocation off this one's cache lines.
        &tallies.get_or_init(|| (0..self.plans.len() + 8).map(|_| Tally::default()).collect())[lane + 4]
    }

    #[inline(always)]
    pub fn choose(
        &self,
        direction: Direction,
        link: &Link<'_>,
        method: u16,
        size: usize,
        handed_over: bool,
    ) -> Choice<'_> {
        let entry = self.entry(direction, method);
        let class = usize::from(size > 256) + usize::from(size > 8 << 10) + usize::from(size > 256 << 10);
        let lane = entry * LANES_PER_METHOD + class * 2 + usize::from(handed_over);
        let (plan, route) = (self.plans[lane].load(Relaxed), self.entries[entry].route);
        let tally = self.tally(link, lane);
        let is_due = tally.unsampled.load(Relaxed) + 1 >= u64::from(plan as u8);
        let (fixed, tied) = (route != Route::Auto, route == Route::CallerThread);
        Choice {
            lane,
            tally,
            start: is_due.then(now),
            switchless: plan & SWITCHLESS != 0,
            fixed,
            tied,
            chatty: plan & CHATTY != 0,
            decides: true,
        }
    }

    /// Counts a call whose route nobody chose.
    pub fn count(&self, direction: Direction, link: &Link<'_>, method: u16, outcome: Outcome) {
        increment(&self.tally(link, self.entry(direction, method) * LANES_PER_METHOD).outcomes[outcome as usize]);
    }

    /// Counts a call, and returns its sample if it was timed.
    #[inline(always)]
    pub fn record(&self, choice: &Choice<'_>, link: &Link<'_>, outcome: Outcome) -> Option<Sample> {
        self.account(None, choice, outcome, link.turns.get().saturating_add(1))
    }

    #[inline(always)]
    pub fn record_ocall(&self, region: &Region, choice: &Choice<'_>, outcome: Outcome) -> Option<Sample> {
        self.account(Some(region), choice, outcome, 1)
    }

    #[inline(always)]
    fn account(
        &self,
        region: Option<&Region>,
        choice: &Choice<'_>,
        outcome: Outcome,
        transitions: u32,
    ) -> Option<Sample> {
        let tally = choice.tally;
        increment(&tally.outcomes[outcome as usize]);
        let calls = increment(&tally.unsampled);
        let sample = Sample {
            start: choice.start?,
            end: now(),
            calls,
            transitions,
            switchless: outcome == Outcome::Switchless,
            was_routed: choice.decides,
        };
        if self.observe(region, choice.lane, &sample) {
            tally.unsampled.store(0, Relaxed);
        }
        Some(sample)
    }

    /// No caller waits for a tuner. If it is busy, the next call is sampled instead.
    #[cold]
    fn observe(&self, region: Option<&Region>, lane: usize, sample: &Sample) -> bool {
        let Ok(mut tuner) = self.tuners[lane].try_lock() else { return false };
        #[cfg(feature = "tracing")]
        let before = tuner.chosen();
        tuner.observe(sample, self.traits(lane));
        #[cfg(feature = "tracing")]
        if tuner.chosen() != before {
            let method = self.entries[lane / LANES_PER_METHOD].name;
            event!(debug, method, switchless = tuner.chosen(), reason = %tuner.reason, "the route has changed");
        }
        self.publish(region, lane, &tuner);
        true
    }

    fn publish(&self, region: Option<&Region>, lane: usize, tuner: &Tuner) {
        let (old, new) = (self.plans[lane].load(Relaxed), plan(tuner));
        // Every caller reads this line, so a small change of period is not worth a write.
        if (old ^ new) & (SWITCHLESS | CHATTY) != 0 || (old as u8).ilog2() != (new as u8).ilog2() {
            self.plans[lane].store(new, Relaxed);
        }
        let method = (lane / LANES_PER_METHOD).checked_sub(self.first_ocall);
        let Some((region, method)) = region.zip(method) else { return };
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
        Traits { transition: self.transitions[lane % 2].load(Relaxed), longest_gap, is_ocall }
    }

    /// How long a call of `method` took, on average, in the last graph that had one.
    #[inline]
    pub fn graph_time(&self, method: u16) -> Option<Duration> {
        let nanos = self.entries[usize::from(method)].graph_time.load(Relaxed);
        (nanos != 0).then_some(Duration::from_nanos(nanos))
    }

    /// A round trip includes waiting and the cost of sharing, and a graph that looks long is shared and gets longer
    /// still. So the estimate follows a drop at once, but a rise only in steps, and a shared run is discounted.
    pub fn note_graph(&self, methods: impl Iterator<Item = u16>, per_call: Duration, was_shared: bool) {
        let (seen, mut last) = ((per_call.as_nanos() as u64 / if was_shared { 4 } else { 1 }).max(1), None);
        for method in methods.filter(|&method| last.replace(method) != Some(method)) {
            let time = &self.entries[usize::from(method)].graph_time;
            match time.load(Relaxed) {
                known if known == 0 || seen < known / 2 => time.store(seen, Relaxed),
                known if seen / 4 > known => time.store(known.saturating_mul(2).max(seen / 64), Relaxed),
                _ => {}
            }
        }
    }

    #[cfg(feature = "tracing")]
    #[inline]
    pub fn span(&self, method: u16) -> tracing::Span {
        let entry = || &self.entries[self.entry(Direction::Ecall, method)];
        tracing::trace_span!(target: "enclave_calls", "ecall", interface = entry().interface, method = entry().name)
    }

    /// A method's figures are those of its busiest lane.
    pub fn stats(&self, direction: Direction) -> Vec<MethodStats> {
        let entries = match direction {
            Direction::Ecall => 0..self.first_ocall - 1,
            Direction::Ocall => self.first_ocall..self.entries.len(),
        };
        let slots: Vec<_> = self.tallies.iter().flatten().filter_map(OnceLock::get).collect();
        let count = |lane: usize, outcome: usize| {
            slots.iter().map(|slot| slot[lane + 4].outcomes[outcome].load(Relaxed)).sum::<u64>()
        };
        let stats = |index: usize| {
            let lanes = index * LANES_PER_METHOD..(index + 1) * LANES_PER_METHOD;
            let total = |outcome: Outcome| lanes.clone().map(|lane| count(lane, outcome as usize)).sum::<u64>();
            let busiest = lanes.clone().max_by_key(|&lane| (0..3).map(|outcome| count(lane, outcome)).sum::<u64>());
            let (entry, tuner) = (&self.entries[index], lock(&self.tuners[busiest.unwrap_or(lanes.start)]));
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

fn plan(tuner: &Tuner) -> u16 {
    let flag = |set: bool, flag| if set { flag } else { 0 };
    u16::from(tuner.period())
        | flag(tuner.switchless, SWITCHLESS)
        | flag(tuner.transitions >= CHATTY_TRANSITIONS, CHATTY)
}

/// Not an atomic addition: there is one writer.
#[inline]
fn increment(count: &AtomicU64) -> u64 {
    let next = count.load(Relaxed) + 1;
    count.store(next, Relaxed);
    next
}
