//! The steps of an ECALL that blocking and awaited calls share: choose a route, post, get a thread, account.

use enclave_calls_core::error::{CallError, Ending, Failure, Fallible};
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{Exchange, Flag, Kind, Lease, Link, Watch};
use enclave_calls_core::wire::Message;

use crate::routing::{now, Choice, Meter, Outcome, Sample};
use crate::shared::Shared;

/// How a posted call gets a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pickup {
    /// A worker is expected to claim it.
    Worker,
    /// A relief thread has to be woken.
    Relief,
    /// That is settled.
    Settled,
}

/// The way that a call will take.
#[derive(Clone, Copy)]
pub struct Plan {
    pub choice: Choice,
    pub pickup: Pickup,
    /// The worker was asleep, and so needs longer.
    pub is_waking: bool,
}

/// A call on its way.
#[derive(Clone, Copy)]
pub struct Trip<'a> {
    pub choice: Choice,
    pub pickup: Pickup,
    is_waking: bool,
    /// The call was meant for a worker that was not there or not free.
    fell_back: bool,
    /// When it gave up on a worker that was polling.
    passed_over_at: Option<u64>,
    meter: Meter<'a>,
}

impl Shared {
    /// Starts on a leased slot, unless new calls are refused.
    #[inline(always)]
    pub fn board(&self, lease: Lease) -> Fallible<(Lease, Link<'_>)> {
        if let Err(closed) = self.admit() {
            self.slots.release(lease);
            return Err(closed);
        }
        let link = self.slots.leases.link(self.ecalls(), &lease);
        Ok((lease, link))
    }

    /// Decides whether the call goes to a worker. `handed_over` says that the caller cannot enter itself.
    #[inline(always)]
    pub fn plan(&self, link: &Link<'_>, method: u16, size: usize, handed_over: bool) -> Plan {
        let choice = self.router.choose(Direction::Ecall, method, size, handed_over);
        let is_polled = choice.is_switchless() && self.ecalls().is_polled();
        let is_waking = choice.is_switchless() && !is_polled && self.wake_worker(Direction::Ecall, choice.insists());
        link.set(Flag::Eager, is_polled || is_waking);
        Plan { choice, pickup: if is_polled || is_waking { Pickup::Worker } else { Pickup::Relief }, is_waking }
    }

    /// The accounting starts once the request is out, in time that the caller would only wait.
    #[inline(always)]
    pub fn post(&self, plan: Plan, link: &Link<'_>, method: u16, request: &Message<'_>) -> (Trip<'_>, Exchange) {
        let kind = if plan.choice.is_switchless() { Kind::Offer } else { Kind::Handoff };
        let exchange = self.slots.leases.post(link, kind, method, request);
        (self.set_out(plan, link), exchange)
    }

    #[inline(always)]
    pub fn set_out(&self, Plan { choice, pickup, is_waking }: Plan, link: &Link<'_>) -> Trip<'_> {
        let fell_back = choice.is_switchless() && pickup == Pickup::Relief;
        Trip { choice, pickup, is_waking, fell_back, passed_over_at: None, meter: self.router.meter(choice, link) }
    }

    /// Polls for as long as a worker may take to claim the call, and says whether none has.
    #[inline(always)]
    pub fn is_passed_over(&self, trip: &mut Trip<'_>, link: &Link<'_>, watch: Watch<'_>) -> bool {
        if link.poll(watch, self.workers.pickup_retries(trip.is_waking)) || self.slots.leases.is_claimed(link) {
            trip.pickup = Pickup::Settled;
            return false;
        }
        (trip.pickup, trip.fell_back, trip.passed_over_at) = (Pickup::Relief, true, Some(now()));
        link.set(Flag::Eager, false);
        self.reinforce();
        true
    }

    pub fn call_relief(&self, trip: &mut Trip<'_>) {
        trip.pickup = Pickup::Settled;
        self.ecalls().call_relief(self);
    }

    /// Accounts for a call that is over, frees its slot, and shows `sampled` its sample if it was timed.
    #[inline(always)]
    pub fn arrive(&self, trip: Trip<'_>, lease: Lease, link: &Link<'_>, sampled: impl FnOnce(&Sample)) {
        let by_worker = link.last().has(Flag::ByWorker);
        if by_worker && !trip.meter.is_timed() {
            trip.meter.count(Outcome::Switchless);
            return self.vacate(lease, link);
        }
        if let Some(sample) = self.account(trip, lease, &link.clone(), by_worker) {
            sampled(&sample);
        }
    }

    #[inline(never)]
    fn account(&self, trip: Trip<'_>, lease: Lease, link: &Link<'_>, by_worker: bool) -> Option<Sample> {
        let outcome = Outcome::of(by_worker, trip.fell_back);
        trip.meter.count(outcome);
        let sample = trip.meter.read(outcome, self.slots.leases.posted(link));
        let (transitions, streamed) = (link.turns.get().saturating_add(1), trip.choice.streams(link.last().size()));
        let sample = sample.map(|sample| Sample { transitions, streamed, ..sample });
        sample.iter().for_each(|sample| self.router.observe(&self.region, &trip.meter, sample));
        self.workers.unsteer(&self.region, link);
        self.vacate(lease, link);
        if !by_worker {
            self.keep_tasks_off_this_core();
        }
        if !by_worker && trip.choice.is_switchless() {
            self.workers.note_cold_call(Direction::Ecall);
        }
        if let Some(since) = trip.passed_over_at.filter(|_| sample.is_none()) {
            self.note_fall_back(since);
        }
        sample.inspect(|sample| self.workers.hushes.tune(&self.region, link, Direction::Ecall, sample))
    }

    #[inline(always)]
    fn vacate(&self, lease: Lease, link: &Link<'_>) {
        self.note_window(link);
        self.slots.leases.note(link);
        self.slots.release(lease);
    }

    /// Leaves a posted call that has no reply yet, and returns whether it may have run.
    #[cold]
    pub fn give_up(&self, lease: Lease, link: &Link<'_>, exchange: Exchange) -> bool {
        if self.is_forked() {
            return true;
        }
        // After a violation, the ticket proves nothing.
        let is_honest = !matches!(self.ending.get(), Some(Ending::Protocol(_)));
        if is_honest && self.slots.leases.withdraw(link) {
            self.vacate(lease, link);
            return false;
        }
        let may_have_run = !exchange.is_unsent();
        self.adopt(lease, link, exchange);
        may_have_run
    }

    /// [`Shared::give_up`], with the error to return.
    #[cold]
    pub fn interrupted(
        &self,
        error: Box<CallError>,
        lease: Lease,
        link: &Link<'_>,
        exchange: Exchange,
    ) -> Box<CallError> {
        if self.give_up(lease, link, exchange) {
            error
        } else {
            error.never_ran()
        }
    }
}

#[cold]
pub fn timed_out() -> Box<CallError> {
    Failure::TimedOut.after_starting()
}
