//! ECALLs that need no other thread: the caller enters the enclave itself, or is in one of its OCALLs already.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::error::{CallError, Ending, Fallible, Violation};
use enclave_calls_core::protocol::frame::{self, Activity};
use enclave_calls_core::protocol::{self, Exchange, Flag, Flow, Kind, Link, Side};
use enclave_calls_core::trusted::entry;
use enclave_calls_policy::stats::Outcome;

use super::terms::RECHECK;
use super::{Messages, PendingCall, Terms};
use crate::backend::{Container, ENTERING};
use crate::connection::Connection;

/// An ECALL from an OCALL handler goes to the enclave thread that waits for that handler, at the other end of `link`.
/// It needs no slot and no thread, so it cannot wait for one.
pub fn call_back(connection: &Connection, link: &Link<'_>, method: u16, messages: &mut Messages<'_>) -> Fallible {
    connection.router.count(Direction::Ecall, link, method, Outcome::of(link.is(Flag::Eager), false));
    let Some(container) = connection.entry.as_deref().filter(|_| link.is(Flag::Direct)) else {
        return protocol::call_back(connection, link, method, messages.request, messages.inbox);
    };
    enter(connection, container, (link, &mut Exchange::start(link, Kind::Call, method, 0, messages.request)), messages)
}

impl PendingCall<'_> {
    /// Runs the call on this thread and returns true, or if no enclave thread is free, posts it for another.
    #[inline(never)]
    pub(super) fn enter_or_hand_over<const N: usize>(
        &mut self,
        terms: &mut Terms,
        messages: &mut Messages<'_, N>,
    ) -> Fallible<bool> {
        let connection = self.connection;
        let container = connection.entry.as_deref().expect("a caller enters only where it can");
        (self.route.enters, self.route.is_withdrawn) = (false, true);
        let (mut permit, is_tied) = (container.permits.try_take(), self.route.choice.is_tied());
        if permit.is_none() && !is_tied {
            self.route.is_withdrawn = false;
            self.outgoing.post_again(
                &connection.channel.line.leases,
                self.route.posting(connection, None),
                messages.request,
            );
            return Ok(false);
        }
        connection.block_for_handlers(|| {
            if permit.is_none() {
                let wanted = &connection.region().control().demand.for_entry;
                wanted.fetch_add(1, Relaxed);
                let waited =
                    container.permits.take_unless(RECHECK, || connection.check().and_then(|()| terms.check_deadlock()));
                wanted.fetch_sub(1, Relaxed);
                permit = Some(waited.map_err(CallError::never_ran)?);
            }
            self.run_here(container, messages)
        })
    }

    /// For a call that no worker has claimed. Runs it on this thread and returns true, if it can.
    pub(super) fn withdraw_and_enter<const N: usize>(&mut self, messages: &mut Messages<'_, N>) -> Fallible<bool> {
        let connection = self.connection;
        let Some(container) = connection.entry.as_deref().filter(|_| self.route.caller.stays()) else {
            return Ok(false);
        };
        let Some(_permit) = container.permits.try_take().filter(|_| self.withdraw()) else { return Ok(false) };
        connection.block_for_handlers(|| self.run_here(container, messages))
    }

    fn run_here<const N: usize>(&mut self, container: &Container, messages: &mut Messages<'_, N>) -> Fallible<bool> {
        self.route.is_withdrawn = false;
        enter(self.connection, container, (&self.outgoing.link, &mut self.outgoing.exchange), messages).map(|()| true)
    }
}

/// The ordinary route on this thread. Whenever the enclave needs the host, it comes back out to `advance`.
fn enter<const N: usize>(
    connection: &Connection,
    container: &Container,
    (link, exchange): (&Link<'_>, &mut Exchange),
    messages: &mut Messages<'_, N>,
) -> Fallible {
    let operation = if link.set(Flag::Direct, true) { entry::RESUME } else { entry::SERVE } | (link.index as u64) << 8;
    let request = messages.request;
    exchange.send(connection, link, request, messages.inbox)?;
    let state = RefCell::new((exchange, &mut *messages.inbox, None));
    let advance = || {
        if let Ok((exchange, inbox, outcome @ None)) = state.try_borrow_mut().as_deref_mut() {
            *outcome = match exchange.step(connection, link, request, inbox) {
                Ok(Flow::Stalled(_)) => None,
                done => Some(done.map(drop)),
            };
        }
    };
    frame::within(ENTERING, Activity::Entering(&advance), || container.enter(operation));
    connection.check()?;
    advance();
    state.into_inner().2.unwrap_or_else(|| Err(connection.end(Ending::Protocol(Violation::OutOfTurn))))
}
