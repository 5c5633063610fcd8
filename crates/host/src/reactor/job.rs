//! A call that the library owns, with its request and its reply. It goes on whether or not anyone waits for it.

use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::boundary::{PooledBuffer, SmallInbox, Waiter};
use enclave_calls_core::error::{CallError, Ending, Failure, Fallible};
use enclave_calls_core::interface::reserved;
use enclave_calls_core::protocol::{Flag, Flow, Lease, Watch};
use enclave_calls_core::sync::Mutex;
use enclave_calls_core::wire::Message;
use enclave_calls_policy::constants::TASK_POLLING;

use super::agenda::Agenda;
use super::overrun::Overrun;
use crate::call::{Caller, Messages, PendingCall, SavedCall, Terms};
use crate::channel::Ticket;
use crate::connection::Connection;

/// A request's bytes, and whatever has to be dropped once they are sent.
pub type Request = (PooledBuffer, Option<Box<dyn Send>>);

/// Whether a job goes on at once, or waits. If it waits, its future may have a word to poll.
type Next<'a> = ControlFlow<Option<Polling<'a>>>;

/// A word for a future to poll between other tasks, and for how many nanoseconds. It looks once in any case.
pub type Polling<'a> = (Watch<'a>, u64);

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
    pub overrun: Overrun,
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
    pub fn advance(&mut self, will_poll: bool) -> Option<Polling<'a>> {
        let channel = &self.connection.channel;
        loop {
            let next = match (channel.check(), mem::take(&mut self.job.stage)) {
                (_, Stage::Over) => return None,
                (Err(ended), stage) => {
                    self.job.stage = stage;
                    // The call that hung must be told apart from those that only ended with it, or it would be repeated.
                    let has_hung = matches!(ended.ending(), Some(Ending::Hung { .. })) && self.job.overrun.is_late();
                    self.give_up(if has_hung { Failure::TimedOut.after_starting() } else { ended });
                    (self.job.stage, self.job.request, self.job.terms) = Default::default();
                    return None;
                }
                (Ok(()), Stage::New) => self.acquire_slot(),
                (Ok(()), Stage::InLine(ticket)) => self.wait_in_line(ticket),
                (Ok(()), Stage::Posted(slot, call)) => self.poll(slot, call.restore(self.connection), will_poll),
            };
            // The reactor's last pass may have come before the job was on its agenda.
            if let (Break(polling), false) = (next, channel.has_ended()) {
                return polling;
            }
        }
    }

    /// For a caller that stops waiting, because of `error`.
    pub fn abandon(&mut self, error: impl FnOnce() -> Box<CallError>) {
        if self.job.outcome.is_none() {
            self.give_up(error());
            self.advance(false);
        }
    }

    /// Sets the outcome to `error`, with the truth about whether the call may have run. One that has started goes on.
    fn give_up(&mut self, error: Box<CallError>) {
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
        self.settle(Err(error.with_may_have_run(may_have_run)));
        self.job.request = Request::default();
        let receipt = self.job.terms.receipt.take().filter(|_| !matches!(self.job.stage, Stage::Over));
        self.job.terms = Terms { paused: self.job.terms.paused.take(), receipt, ..Terms::default() };
        if matches!(self.job.stage, Stage::Over) && self.job.terms.paused.is_some() {
            self.job.stage = Stage::New;
        }
    }

    /// The first outcome counts for the caller. A later one can still show that the call never ran.
    fn settle(&mut self, outcome: Fallible) {
        self.job.terms.receipt.iter().for_each(|receipt| receipt.note(&outcome));
        self.job.outcome.get_or_insert(outcome);
    }

    fn acquire_slot(&mut self) -> Next<'a> {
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
        Continue(())
    }

    fn wait_in_line(&mut self, ticket: Ticket) -> Next<'a> {
        self.job.stage = Stage::InLine(ticket);
        if let Err(refusal) = self.job.terms.check_in_line(self.connection) {
            self.give_up(refusal);
        } else if self.connection.channel.line.is_granted(ticket) {
            let lease = self.leave_line(ticket).expect("a granted slot stays so");
            self.start(lease);
        } else {
            self.job.terms.dependency.is_some().then(|| self.agenda.recheck_soon());
            return Break(None);
        }
        Continue(())
    }

    fn poll(&mut self, slot: usize, mut call: PendingCall<'a>, will_poll: bool) -> Next<'a> {
        let Job { terms, request, inbox, .. } = &mut *self.job;
        if !will_poll {
            call.stop_deferring();
        }
        let flow = call.poll(terms, &mut Messages { request: &Message::of(&request.0), inbox });
        let watch = match flow {
            Ok(Flow::Stalled(watch)) => watch,
            over => {
                self.agenda.remove_posted(slot);
                call.link().wait_word().disarm();
                call.finish();
                self.conclude(over.map(drop));
                return Continue(());
            }
        };
        if !call.is_unsent() {
            *request = Request::default();
        }
        let is_deferred = call.is_deferred();
        let will_poll = will_poll && (is_deferred || call.link().is(Flag::Eager) || watch.changed());
        let time = if is_deferred || self.connection.workers.budget.cores() == 1 { 0 } else { TASK_POLLING };
        self.agenda.add_posted(slot, self.shared, !will_poll);
        if terms.dependency.is_some() && !call.has_thread() {
            self.agenda.recheck_soon();
        }
        // If more has come already, the reactor takes it in its next pass, so that a long message shares the thread.
        if !will_poll && !call.link().arm(Waiter::Reactor, watch) {
            call.link().wait_word().disarm();
            self.connection.channel.wake_reactor();
        }
        if let Some(grace) = self.connection.channel.grace {
            self.end_if_hung(&call, grace);
        }
        self.job.stage = Stage::Posted(slot, call.save());
        Break(will_poll.then_some((watch, time)))
    }

    fn end_if_hung(&mut self, call: &PendingCall<'_>, grace: Duration) {
        let Connection { channel, router, .. } = self.connection;
        match self.job.overrun.time_left(grace, || call.has_thread()) {
            Some(Duration::ZERO) => {
                let method = router.methods.entries[router.methods.index(Direction::Ecall, call.method())].name;
                channel.end(Ending::Hung { method: method.into() });
            }
            Some(left) => self.agenda.look_within(left.as_nanos().min(u64::MAX as u128 / 2) as u64, false),
            None => {}
        }
    }

    fn start(&mut self, lease: Lease) {
        let Job { stage, terms, method, request, .. } = &mut *self.job;
        let (method, request) = match &terms.paused {
            Some((name, _)) => (reserved::CONTINUE, Message::of(name)),
            None => (*method, Message::of(&request.0)),
        };
        let started = PendingCall::start(self.connection, (lease, Some(terms)), Caller::Task, method, &request);
        drop(request);
        *stage = Stage::Over;
        match started {
            Ok(call) => *stage = Stage::Posted(call.link().index, call.save()),
            Err(refusal) => self.give_up(refusal),
        }
    }

    fn leave_line(&mut self, ticket: Ticket) -> Option<Lease> {
        self.agenda.remove_in_line(ticket);
        self.connection.channel.leave_line(ticket)
    }

    /// A graph that has paused lines up for its next turn.
    fn conclude(&mut self, outcome: Fallible) {
        self.job.request = Request::default();
        match (outcome, &self.job.terms.paused) {
            (Ok(()), Some(_)) => self.job.stage = Stage::New,
            (Err(error), Some(_)) => self.give_up(error),
            (outcome, None) => {
                self.settle(outcome);
                self.job.terms = Terms::default();
            }
        }
    }
}
