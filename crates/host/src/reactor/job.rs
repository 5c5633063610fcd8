//! A call that the library owns, with its request and its reply. It goes on whether or not anyone waits for it.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use enclave_calls_core::boundary::{PooledBuffer, SmallInbox, Waiter};
use enclave_calls_core::error::{CallError, Fallible};
use enclave_calls_core::protocol::{Flag, Flow, Lease, Watch};
use enclave_calls_core::sync::Mutex;
use enclave_calls_core::trusted::reserved;
use enclave_calls_core::wire::Message;

use super::agenda::Agenda;
use crate::call::{Caller, PendingCall, SavedCall, Terms};
use crate::channel::Ticket;
use crate::connection::Connection;

/// A request's bytes, and whatever has to be dropped once they are sent.
pub type Request = (PooledBuffer, Option<Box<dyn Send>>);

#[derive(Default)]
pub enum Stage {
    /// It needs a slot.
    New,
    InLine(Ticket),
    /// In the slot with this index.
    Posted(usize, SavedCall),
    #[default]
    Over,
}

#[derive(Default)]
pub struct Job {
    pub stage: Stage,
    pub terms: Terms,
    pub method: u16,
    pub request: Request,
    pub inbox: SmallInbox,
    /// Set once. If it is an error, the call may still be running, and its result is then dropped.
    pub outcome: Option<Fallible>,
    pub waker: Option<Waker>,
}

/// A job in the hands of its future or of the reactor, whichever has locked it.
pub struct Driver<'a, 'j> {
    pub connection: &'a Connection,
    pub agenda: &'a Agenda<Mutex<Job>>,
    pub shared: &'j Arc<Mutex<Job>>,
    pub job: &'j mut Job,
}

impl<'a> Driver<'a, '_> {
    /// Does all that can be done now, and sees to it that the reactor does the rest. If `will_poll` is set and the
    /// reply is likely to come soon, the enclave is not asked for a wake-up, and this returns what to poll.
    pub fn advance(&mut self, will_poll: bool) -> Option<Watch<'a>> {
        let channel = &self.connection.channel;
        loop {
            let waits = match (channel.check(), mem::take(&mut self.job.stage)) {
                (_, Stage::Over) => return None,
                (Err(ended), stage) => {
                    self.job.stage = stage;
                    self.give_up(ended);
                    (self.job.stage, self.job.request, self.job.terms) = Default::default();
                    return None;
                }
                (Ok(()), Stage::New) => self.acquire_slot(),
                (Ok(()), Stage::InLine(ticket)) => self.wait_in_line(ticket),
                (Ok(()), Stage::Posted(slot, call)) => self.poll(slot, call.restore(self.connection), will_poll),
            };
            // The reactor's last pass may have come before the job was on its agenda.
            if let Some(watch) = waits.filter(|_| !channel.has_ended()) {
                return watch;
            }
        }
    }

    /// Sets the outcome to `error`, with the truth about whether the call may have run. A call that has started goes
    /// on, so `advance` is next.
    pub fn give_up(&mut self, error: Box<CallError>) {
        let (channel, mut may_have_run) = (&self.connection.channel, self.job.terms.paused.is_some());
        match mem::take(&mut self.job.stage) {
            Stage::InLine(ticket) => self.leave_line(ticket).map_or((), |lease| channel.line.release(lease)),
            Stage::Posted(slot, call) => {
                self.agenda.remove_posted(slot);
                if let Some((call, has_run)) = call.restore(self.connection).cancel() {
                    (self.job.stage, may_have_run) = (Stage::Posted(slot, call), may_have_run || has_run);
                }
            }
            Stage::New | Stage::Over => {}
        }
        self.job.outcome.get_or_insert_with(|| Err(error.with_may_have_run(may_have_run)));
        self.job.request = Request::default();
        self.job.terms = Terms { paused: self.job.terms.paused.take(), ..Terms::default() };
        if matches!(self.job.stage, Stage::Over) {
            self.continue_graph();
        }
    }

    // The next three return `None` if the job can go on at once, and else what `advance` returns.

    fn acquire_slot(&mut self) -> Option<Option<Watch<'a>>> {
        let channel = &self.connection.channel;
        if let Some(lease) = channel.line.try_acquire() {
            self.start(lease);
        } else if let Err(refusal) = self.job.terms.check_joining() {
            self.give_up(refusal);
        } else {
            let ticket = channel.join_line(self.agenda.waker());
            self.agenda.add_in_line(ticket, self.shared);
            self.job.stage = Stage::InLine(ticket);
        }
        None
    }

    fn wait_in_line(&mut self, ticket: Ticket) -> Option<Option<Watch<'a>>> {
        self.job.stage = Stage::InLine(ticket);
        if let Err(refusal) = self.job.terms.check_in_line(self.connection) {
            self.give_up(refusal);
        } else if self.connection.channel.line.is_granted(ticket) {
            let lease = self.leave_line(ticket).expect("a granted slot stays so");
            self.start(lease);
        } else {
            self.job.terms.dependency.is_some().then(|| self.agenda.recheck_soon());
            return Some(None);
        }
        None
    }

    fn poll(&mut self, slot: usize, mut call: PendingCall<'a>, will_poll: bool) -> Option<Option<Watch<'a>>> {
        let Job { terms, request, inbox, .. } = &mut *self.job;
        let flow = call.poll(terms, &Message::of(&request.0), inbox);
        let watch = match flow {
            Ok(Flow::Stalled(watch)) => watch,
            over => {
                self.agenda.remove_posted(slot);
                call.link().wait_word().disarm();
                call.finish();
                self.conclude(over.map(drop));
                return None;
            }
        };
        if !call.is_unsent() {
            *request = Request::default();
        }
        let will_poll = will_poll && (call.link().is(Flag::Eager) || watch.changed());
        self.agenda.add_posted(slot, self.shared, !will_poll);
        if terms.dependency.is_some() && !call.has_thread() {
            self.agenda.recheck_soon();
        }
        // If more has come already, the reactor takes it in its next pass, so that a long message shares the thread.
        if !will_poll && !call.link().arm(Waiter::Reactor, watch) {
            call.link().wait_word().disarm();
            self.connection.channel.wake_reactor();
        }
        self.job.stage = Stage::Posted(slot, call.save());
        Some(will_poll.then_some(watch))
    }

    fn start(&mut self, lease: Lease) {
        let Job { terms, method, request, .. } = &*self.job;
        let started =
            PendingCall::start(self.connection, (lease, terms), Caller::Task, *method, &Message::of(&request.0));
        self.job.stage = Stage::Over;
        match started {
            Ok(call) => self.job.stage = Stage::Posted(call.link().index, call.save()),
            Err(refusal) => self.give_up(refusal),
        }
    }

    fn leave_line(&mut self, ticket: Ticket) -> Option<Lease> {
        self.agenda.remove_in_line(ticket);
        self.connection.channel.leave_line(ticket)
    }

    fn conclude(&mut self, outcome: Fallible) {
        match outcome {
            Ok(()) if self.continue_graph() => {}
            Err(error) if self.job.terms.paused.is_some() => self.give_up(error),
            outcome => {
                self.job.outcome.get_or_insert(outcome);
                (self.job.request, self.job.terms) = Default::default();
            }
        }
    }

    /// If the call is a graph that has paused, lines it up for its next turn.
    fn continue_graph(&mut self) -> bool {
        let Some((name, _)) = &self.job.terms.paused else { return false };
        self.job.request = Request::default();
        self.job.request.0.extend_from_slice(name);
        (self.job.stage, self.job.method) = (Stage::New, reserved::CONTINUE);
        true
    }
}
