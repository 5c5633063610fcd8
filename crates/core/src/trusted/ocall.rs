//! Calls out of the enclave.

use alloc::sync::Arc;
use core::any::Any;

use super::Runtime;
use crate::boundary::Inbox;
use crate::boundary::layout::{Direction, Hint};
use crate::composition::{RELEASE, Target};
use crate::error::{CallError, Failure, Fallible};
use crate::interface::no_such_method;
use crate::objects::{ABSENT, Objects, Peer, Receipt, Release};
use crate::protocol::frame::{self, Activity};
use crate::protocol::{self, Flag, Kind, Lease, Link, Outgoing, Posting, Progress, Side};
use crate::tasks::Tasks;
use crate::wire::Message;

/// The enclave's connection to its host. Every OCALL proxy dereferences to it, and an enclave with no OCALLs is
/// constructed from it.
#[derive(Clone)]
pub struct Host(Arc<Runtime>, #[allow(dead_code)] Option<Arc<dyn Any + Send + Sync>>);

crate::debug_by_name!(Host);
crate::ends_chains!(Host);

/// `host`, which keeps `owner` alive with its clones.
pub fn keeping(host: Host, owner: Arc<dyn Any + Send + Sync>) -> Host {
    Host(host.0, Some(owner))
}

/// Whether the launch of `host`'s enclave asked for the development stand-in.
pub fn wants_stand_in(host: &Host) -> bool {
    host.0.region().control().settings.stand_in.load(core::sync::atomic::Ordering::Relaxed) != 0
}

impl Host {
    pub(super) fn of(runtime: Arc<Runtime>) -> Self {
        Self(runtime, None)
    }

    /// The enclave's tasks, which idle workers run ahead of time.
    pub fn tasks(&self) -> Tasks {
        Tasks::of(self.0.clone())
    }
}

impl Peer for Host {
    #[inline]
    fn message_limit(&self) -> usize {
        self.0.message_limit()
    }

    #[inline]
    fn first_of(&self, interface: usize) -> u16 {
        self.0.bound.get().map_or(ABSENT, |(table, _)| table.first_of(interface))
    }

    #[inline]
    fn objects(&self) -> &Objects {
        &self.0.objects
    }

    fn release(&self, release: Release) {
        let (target, bytes) = (Target::of(self, &RELEASE[Direction::Ocall as usize]), release.encode());
        let send = || target.call(0, &Message::of(&bytes), &mut Inbox::default(), &Default::default());
        // The caller's thread may be nested too deeply for one more call. A task's goes to another.
        let _ = send().or_else(|_| frame::within(self.0.identity(), Activity::Task, send));
    }

    fn share(&self, _: bool) -> Arc<dyn Peer> {
        Arc::new(self.clone())
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    /// An OCALL is never abandoned, so nothing has to keep a receipt.
    fn call(&self, method: u16, request: &Message<'_>, inbox: &mut Inbox, _: Option<&Arc<Receipt>>) -> Fallible {
        let runtime = &*self.0;
        let known = runtime.bound.get().and_then(|(_, binding)| binding.ocalls.get(usize::from(method)));
        let &method = known.filter(|&&method| method != ABSENT).ok_or_else(no_such_method)?;
        request.check().map_err(Failure::before_running)?;
        runtime.check().map_err(CallError::never_ran)?;
        let hint = runtime.region().control().ocall_hint(method);
        let mut ocall = Ocall { runtime, method, hint, request, inbox };
        let in_call = frame::find(runtime.identity(), |activity| match activity {
            Activity::Serving { link, .. } if link.takes_calls() => Some(Some(ocall.during(link))),
            // A task may be any caller's, so the one whose thread runs it must not serve its OCALLs.
            Activity::Serving { .. } | Activity::Task => Some(None),
            _ => None,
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
    /// The thread that waits for the ECALL on `link` serves the OCALL, unless a worker would spare a transition.
    #[inline(always)]
    fn during(&mut self, link: &Link<'_>) -> Fallible {
        let is_polled = || self.runtime.region().queue(Direction::Ocall).is_polled();
        if link.is(Flag::Direct) && self.hint == Hint::Worker && is_polled() {
            if let Some(outcome) = self.through_queue(true) {
                return outcome;
            }
        }
        if self.hint == Hint::Sleep {
            link.set(Flag::Eager, false);
        }
        protocol::call_back(self.runtime, link, self.method, self.request, self.inbox)
    }

    /// One of the host's own threads serves the OCALL. `None` if no slot is free, or if `only_worker` is set and
    /// no worker came: then the call has not run.
    #[inline(never)]
    fn through_queue(&mut self, only_worker: bool) -> Option<Fallible> {
        let runtime = self.runtime;
        let (queue, leases) = (runtime.region().queue(Direction::Ocall), &runtime.ocall_leases);
        let polls = runtime.retries(&runtime.region().control().settings.pickup_retries);
        let (kind, worker_polls) = match self.hint != Hint::Sleep && queue.is_polled() {
            true => (Kind::Offer, Some(polls)),
            false => (Kind::Handoff, None),
        };
        let posting = Posting { kind, worker_polls, serves_calls: true };
        let mut call = Outgoing::post((leases, queue), self.acquire_slot()?, posting, self.method, self.request);
        let outcome = loop {
            let step = match call.poll(runtime, leases, self.request, self.inbox) {
                Ok(Progress::Done) => break Some(Ok(())),
                Ok(Progress::Unclaimed) if only_worker && call.withdraw(leases) => break None,
                Ok(Progress::Unclaimed) => {
                    call.fall_back(runtime);
                    Ok(())
                }
                Ok(Progress::Waiting(watch)) => runtime.wait(&call.link, watch),
                Err(error) => Err(error),
            };
            if step.is_err() {
                break Some(step);
            }
        };
        call.link.slot().release();
        leases.give_back(call.finish(leases));
        outcome
    }

    /// A slot that no other thread has, and whose window the host is not giving back to the kernel.
    fn acquire_slot(&self) -> Option<Lease> {
        let leases = &self.runtime.ocall_leases;
        self.runtime.region().queue(Direction::Ocall).slots().iter().enumerate().find_map(|(index, slot)| {
            let lease = leases.take(index)?;
            if slot.hold() {
                return Some(lease);
            }
            leases.give_back(lease);
            None
        })
    }
}
