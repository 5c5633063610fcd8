//! The steps of an ECALL that blocking and awaited calls share: choose a route, post, get a thread, account.

use enclave_calls_core::error::{CallError, Ending, Failure};
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{Exchange, Header, Kind, Lease, Link, Watch};
use enclave_calls_core::wire::Message;

use crate::routing::{Choice, Outcome, Sample};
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

pub struct Trip<'a> {
    pub choice: Choice<'a>,
    pub pickup: Pickup,
    /// The call was meant for a worker that was not there or not free.
    pub fell_back: bool,
    /// The worker was asleep, and so needs longer.
    pub is_waking: bool,
}

impl Shared {
    /// Decides whether the call goes to a worker. `handed_over` says that the caller cannot enter itself.
    #[inline(always)]
    pub fn plan(&self, link: &Link<'_>, method: u16, size: usize, handed_over: bool) -> Trip<'_> {
        let choice = self.router.choose(Direction::Ecall, link, method, size, handed_over);
        let is_polled = choice.switchless && self.ecalls().is_polled();
        let is_waking =
            choice.switchless && !is_polled && self.wake_worker(Direction::Ecall, choice.fixed || choice.chatty);
        let for_worker = is_polled || is_waking;
        link.eager.set(for_worker);
        let pickup = if for_worker { Pickup::Worker } else { Pickup::Relief };
        Trip { fell_back: choice.switchless && !for_worker, choice, pickup, is_waking }
    }

    #[inline(always)]
    pub fn post(&self, trip: &Trip<'_>, link: &Link<'_>, method: u16, request: &Message<'_>) -> Exchange {
        let kind = if trip.choice.switchless { Kind::Offer } else { Kind::Handoff };
        self.slots.leases.post(link, kind, method, request)
    }

    /// Polls for as long as a worker may take to claim the call, and says whether none has.
    #[inline(always)]
    pub fn is_passed_over(&self, trip: &mut Trip<'_>, link: &Link<'_>, watch: Watch<'_>) -> bool {
        if link.poll(watch, self.workers.pickup_retries(trip.is_waking)) || self.slots.leases.is_claimed(link) {
            trip.pickup = Pickup::Settled;
            return false;
        }
        (trip.pickup, trip.fell_back) = (Pickup::Relief, true);
        link.eager.set(false);
        self.reinforce();
        true
    }

    pub fn call_relief(&self, trip: &mut Trip<'_>) {
        trip.pickup = Pickup::Settled;
        self.ecalls().call_relief(self);
    }

    /// Accounts for a call that is over, and frees its slot.
    #[inline(always)]
    pub fn arrive(&self, trip: &Trip<'_>, lease: Lease, link: &Link<'_>) -> Option<Sample> {
        let outcome = match link.last().has(Header::BY_WORKER) {
            true => Outcome::Switchless,
            false if trip.fell_back => Outcome::FellBack,
            false => Outcome::Ordinary,
        };
        let sample = self.router.record(&trip.choice, link, outcome);
        self.vacate(lease, link);
        if outcome != Outcome::Switchless {
            self.keep_tasks_off_this_core();
        }
        if outcome != Outcome::Switchless && trip.choice.switchless {
            self.workers.note_cold_call(Direction::Ecall);
        }
        sample.inspect(|sample| self.workers.tune_hush(&self.region, sample))
    }

    #[inline(always)]
    fn vacate(&self, lease: Lease, link: &Link<'_>) {
        self.workers.unsteer(&self.region, link);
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
    pub fn interrupted(&self, error: CallError, lease: Lease, link: &Link<'_>, exchange: Exchange) -> CallError {
        if self.give_up(lease, link, exchange) {
            error
        } else {
            error.never_ran()
        }
    }
}

#[cold]
pub fn timed_out() -> CallError {
    Failure::TimedOut.after_starting()
}
