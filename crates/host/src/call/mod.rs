//! An ECALL in flight. It owns its slot from [`PendingCall::start`] to `finish` or `cancel`, and whoever has it
//! drives it with `poll`: a blocked thread, a future, or the reactor.

mod entering;
mod terms;

use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::boundary::{Inbox, LARGE_INBOX};
use enclave_calls_core::error::Fallible;
use enclave_calls_core::graph;
use enclave_calls_core::interface::reserved;
use enclave_calls_core::protocol::{
    Flag, Flow, Kind, Lease, Link, Outgoing, Posting, Progress, SavedOutgoing, serving,
};
use enclave_calls_core::wire::Message;
use enclave_calls_policy::constants::REPLY_POLLING;
use enclave_calls_policy::lanes::Choice;
use enclave_calls_policy::stats::Outcome;
use enclave_calls_policy::{self as policy, Sample};
pub use entering::call_back;
pub use terms::{Options, Terms};

use crate::connection::Connection;
use crate::os::clock::now;
use crate::routing::Meter;
use crate::workers;

/// Who waits for a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// A thread that stays until the reply. It may enter the enclave, and it runs the call's blocking handlers.
    Thread,
    /// The same, but it never sleeps to let other threads take a turn, because a handler is waiting for it.
    HandlerThread,
    /// A thread that has to be free to leave at its deadline, or to hand a runtime's tasks over when it sleeps.
    FreeThread,
    /// A future, which may be dropped at any point.
    Task,
}

/// When a call that no worker has claimed gets a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
enum HandOver {
    AtOnce,
    /// After its runtime's other tasks have had a turn, so that one switch of threads serves all their calls.
    Later,
    /// It is waiting for that.
    Deferred,
}

/// The route that a call has taken so far.
#[derive(Clone, Copy)]
struct Route {
    choice: Choice,
    caller: Caller,
    /// It waits for its caller to enter the enclave.
    enters: bool,
    expects_worker: bool,
    hand_over: HandOver,
    /// When it gave up on a worker.
    unclaimed_at: Option<u64>,
    /// It was taken back, and so does not count.
    is_withdrawn: bool,
}

/// A call's request, and where its reply goes.
pub struct Messages<'m, const N: usize = LARGE_INBOX> {
    pub request: &'m Message<'m>,
    pub inbox: &'m mut Inbox<N>,
}

pub struct PendingCall<'a> {
    connection: &'a Connection,
    outgoing: Outgoing<'a>,
    route: Route,
    meter: Meter<'a>,
}

/// A [`PendingCall`] without its borrows, for the reactor to keep.
pub struct SavedCall(SavedOutgoing, Route, Option<u64>);

impl SavedCall {
    pub fn restore(self, connection: &Connection) -> PendingCall<'_> {
        let (outgoing, route) = (self.0.restore(connection.channel.ecalls()), self.1);
        let meter = connection.router.tallies.resume(&outgoing.link, route.choice.lane, self.2);
        PendingCall { connection, outgoing, route, meter }
    }
}

impl<'a> PendingCall<'a> {
    /// Chooses a route, and posts the request in the leased slot. It gives that back if the call is not admitted.
    #[inline(always)]
    pub fn start(
        connection: &'a Connection,
        (lease, terms): (Lease, Option<&Terms>),
        caller: Caller,
        method: u16,
        request: &Message<'_>,
    ) -> Fallible<Self> {
        let Connection { channel, router, workers, entry, .. } = connection;
        if let Err(refusal) = Terms::admit(terms, connection) {
            channel.line.release(lease);
            return Err(refusal);
        }
        let may_enter = caller.stays() && entry.is_some();
        let choice = router.choose(Direction::Ecall, method, request.len(), !may_enter);
        let expect_worker = || workers.expect_worker(choice, caller == Caller::Task);
        let worker_polls = if choice.is_switchless() { expect_worker() } else { None };
        let (expects_worker, enters) = (worker_polls.is_some(), may_enter && worker_polls.is_none());
        let hand_over = if caller == Caller::Task && choice.is_batched() { HandOver::Later } else { HandOver::AtOnce };
        let route =
            Route { choice, caller, enters, expects_worker, hand_over, unclaimed_at: None, is_withdrawn: false };
        let posting = route.posting(connection, worker_polls);
        let outgoing = Outgoing::post((&channel.line.leases, channel.ecalls()), lease, posting, method, request);
        // The accounting starts once the request is out, in time that the caller would only wait.
        Ok(Self { meter: router.tallies.start(&outgoing.link, choice), connection, outgoing, route })
    }

    #[inline(always)]
    pub fn link(&self) -> &Link<'a> {
        &self.outgoing.link
    }

    /// Whether a worker has answered at once, with a short reply that ends the call. If not, `poll` goes on.
    #[inline(always)]
    pub fn poll_short<const N: usize>(&mut self, messages: &mut Messages<'_, N>) -> bool {
        self.outgoing.poll_short(messages.request, messages.inbox) && self.paused(messages.inbox).is_none()
    }

    /// Whether the request is still needed.
    pub fn is_unsent(&self) -> bool {
        self.outgoing.exchange.is_unsent()
    }

    /// Gets the call a thread, and moves its messages as far as they go. Unless it has stalled, `finish` is next.
    #[inline]
    pub fn poll<const N: usize>(&mut self, terms: &mut Terms, messages: &mut Messages<'_, N>) -> Fallible<Flow<'a>> {
        let flow = self.advance(terms, messages);
        if !matches!(flow, Ok(Flow::Stalled(_))) && !self.route.is_withdrawn {
            let name = flow.is_ok().then(|| self.paused(messages.inbox)).flatten();
            terms.paused = name.map(|name| (name, self.connection.channel.note_paused_graph(self.link().index)));
        }
        flow
    }

    #[inline]
    fn advance<const N: usize>(&mut self, terms: &mut Terms, messages: &mut Messages<'_, N>) -> Fallible<Flow<'a>> {
        let (connection, leases) = (self.connection, &self.connection.channel.line.leases);
        if self.route.enters && self.enter_or_hand_over(terms, messages)? {
            return Ok(Flow::Done);
        }
        loop {
            match self.outgoing.poll(connection, leases, messages.request, messages.inbox)? {
                Progress::Done => return Ok(Flow::Done),
                Progress::Unclaimed => {
                    if self.route.expects_worker {
                        connection.workers.rebalance(*self.route.unclaimed_at.insert(now()));
                        if self.withdraw_and_enter(messages)? {
                            return Ok(Flow::Done);
                        }
                    }
                    match self.route.hand_over {
                        HandOver::AtOnce => self.hand_over(),
                        _ => self.route.hand_over = HandOver::Deferred,
                    }
                }
                Progress::Waiting(watch) if terms.dependency.is_none() || self.has_thread() => {
                    return Ok(Flow::Stalled(watch));
                }
                Progress::Waiting(watch) => {
                    let refusal = terms.check_deadlock().err().filter(|_| self.withdraw());
                    return refusal.map_or(Ok(Flow::Stalled(watch)), Err);
                }
            }
        }
    }

    /// A task's thread has other work, so it lends its core only to a method that is short. If that runs long after
    /// all, the kernel gives the core back only at its next tick.
    fn hand_over(&self) {
        let (Connection { channel, router, workers, .. }, choice) = (self.connection, self.route.choice);
        let start = (self.route.caller == Caller::Task && !choice.is_batched()).then(now);
        let overran_at = router.overran_at(choice);
        let may_lend =
            start.is_none_or(|now| choice.is_short() && policy::lanes::is_trusted(overran_at.load(Relaxed), now));
        if !(may_lend && workers.local.run(&workers.placement, channel.ecalls(), || self.has_thread())) {
            self.outgoing.fall_back(self.connection);
        } else if let Some(start) =
            start.filter(|&start| !self.link().watch().changed() && now() - start > REPLY_POLLING)
        {
            overran_at.store(start, Relaxed);
        }
    }

    /// Whether it gets no thread until [`PendingCall::stop_deferring`], unless one comes for another call.
    pub fn is_deferred(&self) -> bool {
        self.route.hand_over == HandOver::Deferred && !self.has_thread()
    }

    pub fn stop_deferring(&mut self) {
        if std::mem::replace(&mut self.route.hand_over, HandOver::AtOnce) != HandOver::Deferred {
            return;
        }
        if !self.has_thread() {
            self.hand_over();
        } else if serving::has_unclaimed(self.connection.channel.ecalls()) {
            // It has a thread that was woken for another call, and may keep that for long.
            self.outgoing.fall_back(self.connection);
        }
    }

    pub fn method(&self) -> u16 {
        self.outgoing.exchange.method()
    }

    pub fn has_thread(&self) -> bool {
        self.outgoing.is_claimed(&self.connection.channel.line.leases)
    }

    fn withdraw(&mut self) -> bool {
        let channel = &self.connection.channel;
        self.route.is_withdrawn = !channel.is_violated() && self.outgoing.withdraw(&channel.line.leases);
        self.route.is_withdrawn
    }

    #[inline(always)]
    fn is_graph(&self) -> bool {
        matches!(self.outgoing.exchange.method(), reserved::GRAPH | reserved::CONTINUE)
    }

    #[inline(always)]
    fn paused<const N: usize>(&self, inbox: &mut Inbox<N>) -> Option<[u8; 8]> {
        self.is_graph().then(|| graph::paused(inbox.bytes()))?
    }

    /// Takes the call back if it has not started. Otherwise it has to be polled to its end, which no longer needs
    /// the request or the inbox, and the flag says whether it may have run.
    #[cold]
    pub fn cancel(mut self) -> Option<(SavedCall, bool)> {
        if self.withdraw() {
            self.finish();
            return None;
        }
        let may_have_run = !self.is_unsent();
        // A graph's reply may say that it has paused, and then it has to go on.
        if !self.is_graph() || self.outgoing.exchange.is_streaming() {
            self.outgoing.exchange.abandon(self.connection, &self.outgoing.link);
        }
        Some((self.save(), may_have_run))
    }

    pub fn save(self) -> SavedCall {
        SavedCall(self.outgoing.save(), self.route, self.meter.start)
    }

    /// Accounts for a call that is over, and frees its slot.
    #[inline(always)]
    pub fn finish(self) {
        if self.link().last().has(Flag::ByWorker) && self.meter.start.is_none() {
            self.meter.count(Outcome::Switchless);
            return self.release_slot();
        }
        self.detach().account();
    }

    /// A copy for a slow path. If that took the call's address, the fast path could not keep it in registers.
    #[inline(always)]
    pub fn detach(self) -> Self {
        let Self { connection, outgoing, route, meter } = self;
        Self { connection, outgoing, route, meter }
    }

    #[inline(never)]
    fn account(self) {
        let (Connection { channel, router, workers, occupancy, .. }, route) = (self.connection, self.route);
        if route.is_withdrawn {
            return self.release_slot();
        }
        let (link, choice) = (self.link().clone(), route.choice);
        let by_worker = link.last().has(Flag::ByWorker);
        let outcome =
            Outcome::of(by_worker, choice.is_switchless() && (!route.expects_worker || route.unclaimed_at.is_some()));
        self.meter.count(outcome);
        let (transitions, streamed) = (link.turns.get().saturating_add(1), choice.streams(link.last().size()));
        let sample = self.meter.read(outcome, channel.line.leases.ticket(&link));
        // There and back, and for a task by way of the reactor.
        let is_remote = !by_worker && !link.is(Flag::Direct) && !workers.local.have(&link);
        let cores_woken = if is_remote { 2 + u32::from(route.caller == Caller::Task) } else { 0 };
        let sample = sample.map(|sample| Sample { transitions, cores_woken, streamed, ..sample });
        sample.inspect(|sample| router.observe(choice.lane, &self.meter, sample));
        if !by_worker {
            workers.after_ordinary_call(&link);
        }
        self.release_slot();
        occupancy.note_progress();
        if !by_worker && route.caller != Caller::Task {
            workers.keep_tasks_away();
        }
        if !by_worker && choice.is_switchless() {
            workers.note_miss(Direction::Ecall);
        }
        let Some(sample) = sample else {
            let polling = policy::workers::pickup_polling(router.transition());
            return route.unclaimed_at.map_or((), |since| workers::note_fall_back(now() - since + polling));
        };
        workers.delays.tune(&channel.region, &link, false, &sample);
        if by_worker || choice.is_dense() {
            workers.budget.refresh(channel, sample.end);
        }
        if route.caller == Caller::Thread && !choice.is_fixed() {
            workers.take_turns(&sample, choice.is_switchless());
        }
    }

    #[inline(always)]
    fn release_slot(self) {
        let channel = &*self.connection.channel;
        channel.windows.note(channel, self.link());
        channel.line.release(self.outgoing.finish(&channel.line.leases));
    }
}

impl Caller {
    /// Whether it stays with its call to the end.
    #[inline(always)]
    fn stays(self) -> bool {
        matches!(self, Self::Thread | Self::HandlerThread)
    }
}

impl Route {
    #[inline(always)]
    fn posting(&self, connection: &Connection, worker_polls: Option<u32>) -> Posting {
        let kind = match (self.enters, self.choice.is_switchless()) {
            (true, _) => Kind::Call,
            (false, true) => Kind::Offer,
            (false, false) => Kind::Handoff,
        };
        Posting { kind, worker_polls, serves_calls: self.caller.stays() && connection.has_blocking_handler() }
    }
}
