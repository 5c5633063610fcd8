//! Calls out of the enclave.

use alloc::sync::Arc;

use super::Runtime;
use crate::boundary::Inbox;
use crate::error::{CallError, Failure, Fallible};
use crate::frame;
use crate::interface::{Interface, Method, Ocalls};
use crate::protocol::layout::{Direction, Hint};
use crate::protocol::{Exchange, Flag, Kind, Link, Side};
use crate::tasks::Tasks;
use crate::wire::{Fingerprint, Message};

/// The enclave's connection to its host. Every OCALL proxy dereferences to it, and an enclave with no OCALLs is
/// constructed from it.
#[derive(Clone)]
pub struct Host(Arc<Runtime>);

impl Host {
    pub(super) fn of(runtime: Arc<Runtime>) -> Self {
        Self(runtime)
    }

    /// The enclave's tasks, which idle workers run ahead of time.
    pub fn tasks(&self) -> Tasks {
        Tasks::of(self.0.clone())
    }

    #[doc(hidden)]
    #[inline]
    pub fn message_limit(&self) -> usize {
        self.0.message_limit()
    }

    /// Makes an OCALL, and leaves its reply in `inbox`.
    #[doc(hidden)]
    pub fn call(&self, method: u16, request: &Message<'_>, inbox: &mut Inbox) -> Fallible {
        let runtime = &*self.0;
        request.check().map_err(Failure::before_running)?;
        runtime.check().map_err(CallError::never_ran)?;
        let hint = runtime.region().control().ocall_hint(method);
        let mut ocall = Ocall { runtime, method, hint, request, inbox };
        let in_call = frame::serving(runtime.identity(), |link, _| {
            if link.is(Flag::Detached) {
                return None;
            }
            let queue = runtime.region().queue(Direction::Ocall);
            let worker_is_better = link.is(Flag::Direct) && hint == Hint::Worker && queue.is_polled();
            worker_is_better.then(|| ocall.through_queue(true)).flatten().or_else(|| Some(ocall.on_callers_slot(link)))
        });
        in_call.flatten().or_else(|| ocall.through_queue(false)).unwrap_or_else(|| Err(Failure::Busy.before_running()))
    }
}

struct Ocall<'a> {
    runtime: &'a Runtime,
    method: u16,
    hint: Hint,
    request: &'a Message<'a>,
    inbox: &'a mut Inbox,
}

impl Ocall<'_> {
    /// The thread that waits for this ECALL serves the OCALL.
    #[inline(always)]
    fn on_callers_slot(&mut self, link: &Link<'_>) -> Fallible {
        if self.hint == Hint::Sleep {
            link.set(Flag::Eager, false);
        }
        let mut exchange = Exchange::start(link, Kind::Call, self.method, 0, self.request);
        link.ring(self.runtime);
        exchange.finish(self.runtime, link, self.request, self.inbox)
    }

    /// One of the host's own threads serves the OCALL. `None` if no slot is free, or if `only_worker` is set and
    /// no worker came: then the call has not run.
    #[inline(never)]
    fn through_queue(&mut self, only_worker: bool) -> Option<Fallible> {
        let runtime = self.runtime;
        let (queue, leases) = (runtime.region().queue(Direction::Ocall), &runtime.ocall_leases);
        let lease = queue.slots().iter().enumerate().find_map(|(index, slot)| {
            let lease = leases.take(index)?;
            if slot.hold() {
                return Some(lease);
            }
            leases.give_back(lease);
            None
        })?;
        let link = leases.link(queue, &lease);
        let switchless = self.hint != Hint::Sleep && queue.is_polled();
        link.set(Flag::Eager, switchless);
        let kind = if switchless { Kind::Offer } else { Kind::Handoff };
        let mut exchange = leases.post(&link, kind, self.method, self.request);
        let retries = runtime.retries(&runtime.region().control().settings.pickup_retries);
        let outcome = (|| {
            if let Err(error) = exchange.send(runtime, &link, self.request, self.inbox) {
                return Some(Err(error));
            }
            if !(switchless && (link.poll(link.watch(), retries) || leases.is_claimed(&link))) {
                if only_worker && leases.withdraw(&link) {
                    return None;
                }
                link.set(Flag::Eager, false);
                queue.call_relief(runtime);
            }
            Some(exchange.finish(runtime, &link, self.request, self.inbox))
        })();
        leases.note(&link);
        link.slot().let_go();
        leases.give_back(lease);
        outcome
    }
}

impl Interface for Host {
    const NAME: &'static str = "no OCALLs";
    const METHODS: &'static [Method] = &[];

    fn describe(_: &mut Fingerprint) {}
}

impl Ocalls for Host {
    fn new(host: Host) -> Self {
        host
    }
}

impl crate::interface::Serves<()> for Host {
    fn dispatch((): &(), _: crate::interface::Call<'_>) -> Fallible {
        Err(crate::interface::no_such_method())
    }
}
