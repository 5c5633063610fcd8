//! ECALLs that need no other thread: the caller enters the enclave itself, or is in one of its OCALLs already.

use std::cell::RefCell;

use enclave_calls_core::error::{Ending, Fallible, Violation};
use enclave_calls_core::frame::{self, Activity};
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{Exchange, Flag, Flow, Kind, Link, Side};
use enclave_calls_core::trusted::entry;

use super::blocking::Ecall;
use crate::inside::{Inside, ENTERING};
use crate::routing::Outcome;
use crate::shared::Shared;

impl Shared {
    /// An ECALL from an OCALL handler goes to the enclave thread that waits for that handler. It needs no slot and
    /// no thread, so it cannot wait for one.
    #[cold]
    pub(super) fn nest(&self, link: &Link<'_>, call: &mut Ecall<'_>) -> Fallible {
        let outcome = if link.is(Flag::Eager) { Outcome::Switchless } else { Outcome::Ordinary };
        self.router.count(Direction::Ecall, link, call.method, outcome);
        let mut exchange = Exchange::start(link, Kind::Call, call.method, 0, call.request);
        if let Some(inside) = self.inside.get().filter(|_| link.is(Flag::Direct)) {
            return self.carry(inside, link, exchange, call);
        }
        link.ring(self);
        exchange.finish(self, link, call.request, call.inbox)
    }

    /// The ordinary route on this thread. Whenever the enclave needs the host, it comes back out to `advance`.
    #[inline(never)]
    pub(super) fn carry(
        &self,
        inside: &Inside,
        link: &Link<'_>,
        mut exchange: Exchange,
        call: &mut Ecall<'_>,
    ) -> Fallible {
        let operation =
            if link.set(Flag::Direct, true) { entry::RESUME } else { entry::SERVE } | (link.index as u64) << 8;
        exchange.send(self, link, call.request, call.inbox)?;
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
}
