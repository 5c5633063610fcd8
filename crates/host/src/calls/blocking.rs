//! An ECALL from a thread that waits for it.

use std::time::{Duration, Instant};

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::{CallError, Failure, Fallible};
use enclave_calls_core::frame;
use enclave_calls_core::protocol::{bell, Exchange, Flag, Flow, Kind, Lease, Link, Side, Watch};
use enclave_calls_core::wire::Message;

use super::trip::{timed_out, Pickup, Plan, Trip};
use crate::inside::Inside;
use crate::os::futex;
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
pub(super) struct Ecall<'a> {
    pub method: u16,
    pub request: &'a Message<'a>,
    pub inbox: &'a mut Inbox,
    deadline: Option<Instant>,
}

impl Shared {
    /// Makes an ECALL, and leaves its reply in `inbox`.
    pub fn call(&self, options: &Options, method: u16, request: &Message<'_>, inbox: &mut Inbox) -> Fallible {
        request.check().map_err(Failure::before_running)?;
        self.check().map_err(CallError::never_ran)?;
        #[cfg(feature = "tracing")]
        let _span = self.router.span(method).entered();
        if options.timeout.is_some() || frame::serving(self.identity(), |_, _| ()).is_some() {
            return self.call_timed_or_nested(options, Ecall { method, request, inbox, deadline: options.deadline() });
        }
        self.travel(options, Ecall { method, request, inbox, deadline: None })
    }

    #[inline(never)]
    fn call_timed_or_nested(&self, options: &Options, mut call: Ecall<'_>) -> Fallible {
        let can_nest = call.deadline.is_none();
        let nested = |link: &Link<'_>, _| (can_nest && !link.is(Flag::Detached)).then(|| self.nest(link, &mut call));
        frame::serving(self.identity(), nested).flatten().unwrap_or_else(|| self.travel(options, call))
    }

    /// A small call that a worker answers ends here. The other ways get copies of its state, so that this one can
    /// keep it in registers.
    #[inline(always)]
    fn travel(&self, options: &Options, Ecall { method, request, inbox, deadline }: Ecall<'_>) -> Fallible {
        let lease = match self.slots.try_acquire() {
            Some(lease) => lease,
            None if options.refuse_when_busy => return Err(Failure::Busy.before_running()),
            None => self.wait_for_slot(deadline)?,
        };
        let (lease, link) = self.board(lease)?;
        // A thread with a deadline has to be free to leave, so it neither enters nor runs a handler.
        link.set(Flag::Detached, deadline.is_some() || self.always_detached);
        let plan = self.plan(&link, method, request.len(), self.is_jailed || deadline.is_some());
        if plan.pickup == Pickup::Relief {
            return self.go_ordinarily(plan, lease, &link.clone(), Ecall { method, request, inbox, deadline });
        }
        let (mut trip, exchange) = self.post(plan, &link, method, request);
        let is_claimed = !exchange.is_unsent() && !self.is_passed_over(&mut trip, &link, link.watch());
        if !(is_claimed && link.take_reply(method, inbox)) {
            return self.see_through(trip, lease, &link.clone(), exchange, Ecall { method, request, inbox, deadline });
        }
        link.prepare(request.len());
        self.finish(trip, lease, &link, deadline);
        Ok(())
    }

    /// The enclave, if the caller can enter it.
    fn door(&self, call: &Ecall<'_>) -> Option<&Inside> {
        self.inside.get().filter(|_| call.deadline.is_none()).map(|inside| &**inside)
    }

    /// Enters on this thread if it can, and else hands the call over.
    #[inline(never)]
    fn go_ordinarily(&self, plan: Plan, lease: Lease, link: &Link<'_>, mut call: Ecall<'_>) -> Fallible {
        let permit = |inside| if plan.choice.is_tied() { Some(Inside::permit(inside)) } else { inside.try_permit() };
        let Some((inside, permit)) = self.door(&call).and_then(|inside| Some((inside, permit(inside)?))) else {
            let (trip, exchange) = self.post(plan, link, call.method, call.request);
            return self.see_through(trip, lease, link, exchange, call);
        };
        let trip = self.set_out(plan, link);
        let outcome =
            self.carry(inside, link, Exchange::start(link, Kind::Call, call.method, 0, call.request), &mut call);
        drop(permit);
        self.finish(trip, lease, link, call.deadline);
        outcome
    }

    /// Gets a posted call a thread if it has none, serves its OCALLs, and waits for its reply.
    #[inline(never)]
    fn see_through(
        &self,
        mut trip: Trip<'_>,
        lease: Lease,
        link: &Link<'_>,
        mut exchange: Exchange,
        mut call: Ecall<'_>,
    ) -> Fallible {
        let outcome = loop {
            let watch = match exchange.step(self, link, call.request, call.inbox) {
                Ok(Flow::Stalled(watch)) => watch,
                over => break over.map(drop),
            };
            if trip.pickup == Pickup::Worker && !self.is_passed_over(&mut trip, link, watch) {
                continue;
            }
            if trip.pickup == Pickup::Relief {
                let door = self.door(&call).filter(|_| trip.choice.is_switchless());
                let entrance = door.and_then(|inside| Some((inside, inside.try_permit()?)));
                if let Some((inside, _permit)) = entrance.filter(|_| self.slots.leases.withdraw(link)) {
                    break self.carry(inside, link, exchange, &mut call);
                }
                self.call_relief(&mut trip);
            }
            if let Err(error) = self.wait_until(link, watch, call.deadline) {
                return Err(self.interrupted(error, lease, link, exchange));
            }
        };
        self.finish(trip, lease, link, call.deadline);
        outcome
    }

    #[inline(always)]
    fn finish(&self, trip: Trip<'_>, lease: Lease, link: &Link<'_>, deadline: Option<Instant>) {
        self.arrive(trip, lease, link, move |sample| {
            if !trip.choice.is_fixed() && deadline.is_none() {
                self.take_turns(sample, trip.choice.is_switchless());
            }
        });
    }

    /// Polls if the conversation is eager, and then sleeps.
    #[inline(always)]
    pub fn wait_until(&self, link: &Link<'_>, watch: Watch<'_>, deadline: Option<Instant>) -> Fallible {
        self.time_left(deadline)?;
        if link.is(Flag::Eager) && self.poll_for_reply(link, watch) {
            return Ok(());
        }
        self.sleep_until(link, watch, deadline)
    }

    #[inline(never)]
    fn sleep_until(&self, link: &Link<'_>, watch: Watch<'_>, deadline: Option<Instant>) -> Fallible {
        bell::sleep_until(link.bell(), watch, |bell, value| {
            self.time_left(deadline).map(|left| futex::wait(bell, value, left))
        })
    }

    #[inline(always)]
    fn time_left(&self, deadline: Option<Instant>) -> Fallible<Option<Duration>> {
        self.check()?;
        deadline.map(|deadline| deadline.checked_duration_since(Instant::now()).ok_or_else(timed_out)).transpose()
    }
}
