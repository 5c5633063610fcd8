//! Counts every call, and now and then times one. It writes only lines of the caller's own slot.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::boundary::{Geometry, Region};
use enclave_calls_core::protocol::Link;
use enclave_calls_policy::Sample;
use enclave_calls_policy::lanes::Choice;
use enclave_calls_policy::stats::Outcome;

use crate::os::clock::now;

/// Unused tallies at each end keep other allocations off a slot's cache lines.
const MARGIN: usize = 4;

/// One slot's counts for one lane. Only the thread that has the slot writes them.
#[derive(Default)]
struct Tally {
    outcomes: [AtomicU64; 3],
    unsampled: AtomicU64,
    /// [`Sample::serial`] at the last sample.
    serial: AtomicU64,
}

/// For each of the host's roles and each slot, a tally for each lane.
pub struct Tallies {
    slots: [Box<[SlotTallies]>; 2],
    lanes: usize,
}

type SlotTallies = OnceLock<Box<[Tally]>>;

impl Tallies {
    pub fn new(geometry: Geometry, lanes: usize) -> Self {
        Self { slots: geometry.0.map(|slots| (0..slots).map(|_| OnceLock::new()).collect()), lanes }
    }

    /// Starts on a call, and times it if it is the last of its period.
    #[inline(always)]
    pub fn start(&self, link: &Link<'_>, choice: Choice) -> Meter<'_> {
        let Meter { tally, .. } = self.resume(link, choice.lane, None);
        Meter { tally, start: (increment(&tally.unsampled) >= choice.period().into()).then(now) }
    }

    /// The meter of a call that has started.
    #[inline(always)]
    pub fn resume(&self, link: &Link<'_>, lane: usize, start: Option<u64>) -> Meter<'_> {
        let tallies = &self.slots[link.role() as usize][link.index];
        let tallies = tallies.get_or_init(|| (0..self.lanes + 2 * MARGIN).map(|_| Tally::default()).collect());
        Meter { tally: &tallies[lane + MARGIN], start }
    }

    /// How many calls of a lane had each [`Outcome`].
    pub fn totals(&self, region: &Region, lane: usize) -> [u64; 3] {
        // The host is the caller of ECALLs, and the callee of OCALLs.
        let used = [Direction::Ecall, Direction::Ocall].map(|direction| region.queue(direction).used_slots().len());
        let slots = self.slots.iter().zip(used).flat_map(|(slots, used)| &slots[..used]).filter_map(OnceLock::get);
        slots.fold([0; 3], |sums, slot| [0, 1, 2].map(|at| sums[at] + slot[lane + MARGIN].outcomes[at].load(Relaxed)))
    }
}

/// The accounting of one call.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    tally: &'a Tally,
    /// When the call began, if it is timed.
    pub start: Option<u64>,
}

impl Meter<'_> {
    #[inline(always)]
    pub fn count(&self, outcome: Outcome) {
        increment(&self.tally.outcomes[outcome as usize]);
    }

    /// The call's sample, if it was timed. See [`Sample::serial`].
    pub fn read(&self, outcome: Outcome, serial: u64) -> Option<Sample> {
        let (calls, switchless) = (self.tally.unsampled.load(Relaxed), outcome == Outcome::Switchless);
        let all_calls = serial.saturating_sub(self.tally.serial.load(Relaxed)).max(calls);
        Some(Sample {
            start: self.start?,
            end: now(),
            calls,
            all_calls,
            serial,
            transitions: 1,
            cores_woken: 0,
            switchless,
            streamed: false,
            was_routed: true,
        })
    }

    /// Starts the next period.
    pub(super) fn restart(&self, sample: &Sample) {
        self.tally.unsampled.store(0, Relaxed);
        self.tally.serial.store(sample.serial, Relaxed);
    }
}

/// Not an atomic addition: there is one writer.
#[inline(always)]
fn increment(count: &AtomicU64) -> u64 {
    let next = count.load(Relaxed) + 1;
    count.store(next, Relaxed);
    next
}
