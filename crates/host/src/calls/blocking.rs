//! An ECALL from a thread that waits for it.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::{CallError, Ending, Failure, Violation};
use enclave_calls_core::frame::{self, Activity};
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{bell, Exchange, Flow, Kind, Lease, Link, Mode, Side, Watch};
use enclave_calls_core::trusted::entry;
use enclave_calls_core::wire::Message;

use super::trip::{timed_out, Pickup, Trip};
use crate::inside::{Inside, ENTERING};
use crate::os::futex;
use crate::routing::Outcome;
use crate::shared::Shared;

/// What one proxy's calls do when they cannot finish at once.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub timeout: Option<Duration>,
    pub refuse_when_busy: bool,
}

impl Options {
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.timeout.and_then(|timeout| Instant::now().checked_add(timeout))
    }
}

/// A request, and where its reply goes.
struct Ecall<'a> {
    method: u16,
    request: &'a Message<'a>,
    inbox: &'a mut Inbox,
}

impl Shared {
    /// Makes an ECALL, and leaves its reply in `inbox`.
    pub fn call(
        &self,
        options: &Options,
        method: u16,
        request: &Message<'_>,
        inbox: &mut Inbox,
    ) -> Result<(), CallError> {
        request.check().map_err(Failure::before_running)?;
        self.check().map_err(CallError::never_ran)?;
        #[cfg(feature = "tracing")]
        let _span = self.router.span(method).entered();
        let (mut call, deadline) = (Ecall { method, request, inbox }, options.deadline());
        if deadline.is_none() {
            let nested = |link: &Link<'_>, _| (!link.mode.get().detached).then(|| self.nest(link, &mut call));
            if let Some(outcome) = frame::serving(self.identity(), nested).flatten() {
                return outcome;
            }
        }
        let lease = match self.slots.try_acquire() {
            Some(lease) => lease,
            None if options.refuse_when_busy => return Err(Failure::Busy.before_running()),
            None => self.wait_for_slot(deadline)?,
        };
        if let Err(closed) = self.admit() {
            self.slots.release(lease);
            return Err(closed);
        }
        self.travel(lease, &mut call, deadline)
    }

    #[inline(always)]
    fn travel(&self, lease: Lease, call: &mut Ecall<'_>, deadline: Option<Instant>) -> Result<(), CallError> {
        let link = self.slots.leases.link(self.ecalls(), &lease);
        // A thread with a deadline has to be free to leave, so it neither enters nor runs a handler.
        link.mode.set(Mode { detached: deadline.is_some() || self.always_detached, ..Mode::default() });
        let inside = self.inside.get().filter(|_| deadline.is_none());
        let mut trip = self.plan(&link, call.method, call.request.len(), inside.is_none());
        if let Some(inside) = inside.filter(|_| trip.pickup == Pickup::Relief) {
            if let Some(permit) = if trip.choice.tied { Some(inside.permit()) } else { inside.try_permit() } {
                let exchange = Exchange::start(&link, Kind::Call, call.method, 0, call.request);
                let outcome = self.carry(inside, &link, exchange, call);
                drop(permit);
                self.finish(&trip, lease, &link, deadline);
                return outcome;
            }
        }
        let mut exchange = self.post(&trip, &link, call.method, call.request);
        let outcome = loop {
            let watch = match exchange.step(self, &link, call.request, call.inbox) {
                Ok(Flow::Stalled(watch)) => watch,
                Ok(Flow::Done) => break Ok(()),
                Err(error) => break Err(error),
            };
            if trip.pickup == Pickup::Worker {
                if !self.is_passed_over(&mut trip, &link, watch) {
                    continue;
                }
                let entrance = inside.and_then(|inside| Some((inside, inside.try_permit()?)));
                if let Some((inside, _permit)) = entrance.filter(|_| self.slots.leases.withdraw(&link)) {
                    break self.carry(inside, &link, exchange, call);
                }
            }
            if trip.pickup == Pickup::Relief {
                self.call_relief(&mut trip);
            }
            if let Err(error) = self.wait_until(&link, watch, deadline) {
                return Err(self.interrupted(error, lease, &link, exchange));
            }
        };
        self.finish(&trip, lease, &link, deadline);
        outcome
    }

    #[inline(always)]
    fn finish(&self, trip: &Trip, lease: Lease, link: &Link<'_>, deadline: Option<Instant>) {
        if let Some(sample) = self.arrive(trip, lease, link).filter(|_| !trip.choice.fixed && deadline.is_none()) {
            self.take_turns(&sample, trip.choice.switchless);
        }
    }

    /// An ECALL from an OCALL handler goes to the enclave thread that waits for that handler. It needs no slot and
    /// no thread, so it cannot wait for one.
    #[cold]
    fn nest(&self, link: &Link<'_>, call: &mut Ecall<'_>) -> Result<(), CallError> {
        let outcome = if link.eager.get() { Outcome::Switchless } else { Outcome::Ordinary };
        self.router.count(Direction::Ecall, link, call.method, outcome);
        let mut exchange = Exchange::start(link, Kind::Call, call.method, 0, call.request);
        if let Some(inside) = self.inside.get().filter(|_| link.mode.get().direct) {
            return self.carry(inside, link, exchange, call);
        }
        link.ring(self);
        exchange.finish(self, link, call.request, call.inbox)
    }

    /// The ordinary route on this thread. Whenever the enclave needs the host, it comes back out to `advance`.
    #[inline(never)]
    fn carry(
        &self,
        inside: &Inside,
        link: &Link<'_>,
        mut exchange: Exchange,
        call: &mut Ecall<'_>,
    ) -> Result<(), CallError> {
        let mode = link.mode.replace(Mode { direct: true, ..link.mode.get() });
        let operation = if mode.direct { entry::RESUME } else { entry::SERVE } | (link.index as u64) << 8;
        exchange.step(self, link, call.request, call.inbox)?;
        let state = RefCell::new((exchange, call, None));
        let advance = || {
            if let Ok((exchange, call, outcome @ None)) = state.try_borrow_mut().as_deref_mut() {
                *outcome = match exchange.step(self, link, call.request, call.inbox) {
                    Ok(Flow::Stalled(_)) => None,
                    done => Some(done.map(drop)),
                };
            }
        };
        frame::within(ENTERING, Activity::Entering(&advance), || inside.enter(operation));
        self.check()?;
        advance();
        state.into_inner().2.unwrap_or_else(|| Err(self.end(Ending::Protocol(Violation::OutOfTurn))))
    }

    /// Polls if the conversation is eager, and then sleeps.
    #[inline]
    pub fn wait_until(&self, link: &Link<'_>, watch: Watch<'_>, deadline: Option<Instant>) -> Result<(), CallError> {
        let time_left = || {
            self.check()?;
            deadline.map(|deadline| deadline.checked_duration_since(Instant::now()).ok_or_else(timed_out)).transpose()
        };
        time_left()?;
        if link.eager.get() && self.poll_for_reply(link, watch) {
            return Ok(());
        }
        bell::sleep_until(link.bell(), watch, |bell, value| time_left().map(|left| futex::wait(bell, value, left)))
    }
}
