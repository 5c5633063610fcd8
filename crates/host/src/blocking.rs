//! Waits for an ECALL on the calling thread.

use std::sync::mpsc;
use std::time::Duration;

use enclave_calls_core::boundary::{Inbox, Waiter};
use enclave_calls_core::error::{CallError, Failure, Fallible};
use enclave_calls_core::interface::reserved;
use enclave_calls_core::protocol::{Flag, Flow, Lease, Link, Side, Watch, frame};
use enclave_calls_core::wire::Message;
use waker_fn::waker_fn;

use crate::call::{self, Caller, Messages, Options, PendingCall, Terms};
use crate::connection::Connection;
use crate::deadlock::Dependency;
use crate::os::futex;
use crate::reactor::Reactor;

/// Makes an ECALL, and leaves its reply in `inbox`. A small call that a worker answers ends here.
pub fn call(reactor: &Reactor, options: &Options, method: u16, request: &Message<'_>, inbox: &mut Inbox) -> Fallible {
    let connection = &*reactor.connection;
    request.check().map_err(Failure::before_running)?;
    connection.check().map_err(CallError::never_ran)?;
    #[cfg(feature = "tracing")]
    let _span = connection.router.span(method).entered();
    let is_plain = options.are_plain() && connection.has_blocking_handler();
    let Some(lease) = is_plain.then(|| connection.channel.line.try_acquire()).flatten() else {
        return call_on_terms(reactor, options, method, &mut Messages { request, inbox });
    };
    let mut call = PendingCall::start(connection, (lease, None), Caller::Thread, method, request)?;
    if call.poll_short(&mut Messages { request, inbox }) {
        call.finish();
        return Ok(());
    }
    Waiting::new(reactor, Caller::Thread, Terms::default()).until_done(call.detach(), &mut Messages { request, inbox })
}

#[inline(never)]
fn call_on_terms(reactor: &Reactor, options: &Options, method: u16, messages: &mut Messages<'_>) -> Fallible {
    let connection = &*reactor.connection;
    let nested = frame::serving(connection.identity(), |link, _| {
        (options.deadline().is_none() && link.takes_calls()).then(|| {
            let _dependency = Dependency::of_call_back(&connection.occupancy);
            call::call_back(connection, link, method, messages)
        })
    });
    if let Some(outcome) = nested.flatten() {
        return outcome;
    }
    let runs_handlers = match connection.handler.get() {
        // A launch's own calls come from a thread that may block.
        #[cfg(feature = "tokio")]
        Some(crate::connection::Served { spawner: Some(spawner), .. })
            if !matches!(method, reserved::HELLO | reserved::CONSTRUCT | reserved::PING) =>
        {
            crate::runtime::check_blocking(&spawner.runtime)? && !connection.router.methods.is_tied(method)
        }
        _ => false,
    };
    let terms = Terms::new(connection, options)?;
    let caller = match (terms.deadline.is_some() || runs_handlers, &terms.dependency) {
        (true, _) => Caller::FreeThread,
        (false, Some(_)) => Caller::HandlerThread,
        (false, None) => Caller::Thread,
    };
    let mut waiting = Waiting::new(reactor, caller, terms);
    let call = waiting.start(method, messages.request)?;
    waiting.until_done(call, messages)
}

/// A thread that waits for a slot or a reply.
struct Waiting<'a> {
    reactor: &'a Reactor,
    connection: &'a Connection,
    caller: Caller,
    terms: Terms,
    /// Whether its last sleep was long enough for a runtime to miss this thread.
    #[cfg_attr(not(feature = "tokio"), allow(dead_code))]
    has_slept_long: bool,
}

impl<'a> Waiting<'a> {
    #[inline(always)]
    fn new(reactor: &'a Reactor, caller: Caller, terms: Terms) -> Self {
        Self { reactor, connection: &reactor.connection, caller, terms, has_slept_long: false }
    }

    fn start(&mut self, method: u16, request: &Message<'_>) -> Fallible<PendingCall<'a>> {
        let lease = self.connection.channel.line.try_acquire().map_or_else(|| self.wait_in_line(), Ok);
        let call = lease.and_then(|lease| {
            PendingCall::start(self.connection, (lease, Some(&self.terms)), self.caller, method, request)
        });
        call.map_err(|error| self.give_up(None, error))
    }

    /// A graph takes one call for each of its turns.
    #[inline(never)]
    fn until_done(mut self, call: PendingCall<'a>, messages: &mut Messages<'_>) -> Fallible {
        self.wait_for_reply(call, messages)?;
        while let Some((name, _)) = self.terms.paused {
            let request = Message::of(&name);
            let call = self.start(reserved::CONTINUE, &request)?;
            self.wait_for_reply(call, &mut Messages { request: &request, inbox: messages.inbox })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn wait_for_reply(&mut self, mut call: PendingCall<'a>, messages: &mut Messages<'_>) -> Fallible {
        let outcome = loop {
            match call.poll(&mut self.terms, messages) {
                Ok(Flow::Stalled(watch)) => {
                    if let Err(error) = self.wait_for_message(call.link(), watch) {
                        return Err(self.give_up(Some(call), error));
                    }
                }
                over => break over.map(drop),
            }
        };
        call.finish();
        outcome.map_err(|error| if self.terms.paused.is_some() { self.give_up(None, error) } else { error })
    }

    /// Polls if the conversation is eager, and then sleeps.
    #[inline(always)]
    fn wait_for_message(&mut self, link: &Link<'_>, watch: Watch<'_>) -> Fallible {
        self.connection.check()?;
        let limit = self.terms.time_left()?;
        if link.is(Flag::Eager) && self.connection.workers.poll_for_reply(link, watch) {
            return Ok(());
        }
        // With nobody to yield to, this would give any other program a whole time slice.
        if !watch.changed() && self.connection.workers.local.have(link) {
            std::thread::yield_now();
        }
        let word = link.wait_word();
        let sleep = |limit| futex::wait(word.0.address(), Waiter::Thread as u64, limit);
        let slept = match link.arm(Waiter::Thread, watch) {
            true => self.connection.check().and_then(|()| self.sleep(limit, sleep)),
            false => Ok(()),
        };
        word.disarm();
        slept
    }

    #[cold]
    fn wait_in_line(&mut self) -> Fallible<Lease> {
        // Not `Thread::unpark`, whose token any other wait on this thread may use up.
        let (channel, (signal, woken)) = (&self.connection.channel, mpsc::channel());
        self.terms.check_joining()?;
        let (ticket, mut waited) = (channel.join_line(waker_fn(move || _ = signal.send(()))), Ok(()));
        while waited.is_ok() && !channel.line.is_granted(ticket) {
            let limit = self.terms.check_in_line(self.connection).and_then(|()| self.terms.time_left());
            let sleep = |limit: Option<_>| _ = woken.recv_timeout(limit.unwrap_or(Duration::MAX));
            waited = limit.and_then(|limit| self.sleep(limit, sleep));
        }
        // A slot that came at the last moment is as good as one that came in time.
        channel.leave_line(ticket).ok_or_else(|| waited.expect_err("a granted slot stays so"))
    }

    /// Sleeps once, for at most `limit`. A runtime's worker first sleeps briefly, and then has itself replaced,
    /// because the reply may depend on a task.
    fn sleep(&mut self, limit: Option<Duration>, sleep: impl FnOnce(Option<Duration>)) -> Fallible {
        #[cfg(feature = "tokio")]
        if crate::runtime::of_worker().is_some() {
            let needs_tasks = !self.connection.has_blocking_handler();
            let (brief, start) = (Duration::from_micros(if needs_tasks { 50 } else { 500 }), std::time::Instant::now());
            match self.has_slept_long {
                true => crate::runtime::block_in_place(needs_tasks, || sleep(limit))?,
                false => sleep(Some(limit.map_or(brief, |limit| limit.min(brief)))),
            }
            self.has_slept_long = start.elapsed() >= brief;
            return Ok(());
        }
        sleep(limit);
        Ok(())
    }

    #[cold]
    fn give_up(&mut self, call: Option<PendingCall<'_>>, error: Box<CallError>) -> Box<CallError> {
        self.reactor.give_up(call, std::mem::take(&mut self.terms), error)
    }
}
