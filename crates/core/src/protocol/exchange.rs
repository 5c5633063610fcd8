//! A call from request to reply, at either end.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::{Flow, Header, Kind, Link, Mode, Side, NESTING_LIMIT};
use crate::boundary::{prepare_to_write, Inbox};
use crate::error::{CallError, Ending, Failure, Violation};
use crate::frame::{self, Activity};
use crate::interface::Call;
use crate::wire::{self, Message};

/// The caller's part of a call. Each [`Exchange::step`] does what can be done without waiting, so one state
/// machine serves a thread that polls, a future, and a thread that is re-entered from an ordinary ECALL.
pub struct Exchange {
    method: u16,
    sent: usize,
    unsent: bool,
    incoming: Option<Incoming>,
    backlog: Option<Box<Backlog>>,
    abandoned: bool,
    /// The request has just gone out, so a look at the slot would only disturb the other end.
    just_sent: bool,
}

/// A message that is being received.
struct Incoming {
    header: Header,
    read: usize,
    refusal: Option<Box<Failure>>,
}

/// The end of an answer that did not fit in the window, on a slot whose other end is this same thread.
pub struct Backlog {
    bytes: Vec<u8>,
    skipped: usize,
    sent: usize,
}

impl Exchange {
    /// Announces a checked request.
    #[inline(always)]
    pub fn start(link: &Link<'_>, kind: Kind, method: u16, tag: u64, request: &Message<'_>) -> Self {
        let sent = link.start(kind, method, tag, request);
        Self {
            method,
            sent,
            unsent: sent < request.len(),
            incoming: None,
            backlog: None,
            abandoned: false,
            just_sent: true,
        }
    }

    /// Whether part of the request has yet to be sent, in which case the method has not started.
    #[inline]
    pub fn is_unsent(&self) -> bool {
        self.unsent
    }

    /// Makes further steps throw the reply away. They no longer need the request.
    pub fn abandon(&mut self, side: &impl Side, link: &Link<'_>) {
        if core::mem::take(&mut self.unsent) {
            link.abort(side);
        }
        (self.abandoned, self.just_sent) = (true, false);
    }

    /// Sends more of the request, serves a call that the other end makes meanwhile, or takes in the reply.
    /// When this is done, `inbox` holds the result. After a failure, the slot is ready for another call.
    #[inline(always)]
    pub fn step<'a, const N: usize>(
        &mut self,
        side: &impl Side,
        link: &Link<'a>,
        request: &Message<'_>,
        inbox: &mut Inbox<N>,
    ) -> Result<Flow<'a>, CallError> {
        if !self.unsent && core::mem::take(&mut self.just_sent) {
            return Ok(Flow::Stalled(link.watch()));
        }
        let awaits_reply = !self.unsent && !self.abandoned && self.incoming.is_none() && self.backlog.is_none();
        if awaits_reply && link.take_short_reply(self.method, inbox) {
            // The next request is likely to be like this one, and the other end is done with these lines.
            link.prefetch(self.sent, prepare_to_write);
            return Ok(Flow::Done);
        }
        self.step_in_general(side, link, request, inbox)
    }

    #[inline(never)]
    fn step_in_general<'a, const N: usize>(
        &mut self,
        side: &impl Side,
        link: &Link<'a>,
        request: &Message<'_>,
        inbox: &mut Inbox<N>,
    ) -> Result<Flow<'a>, CallError> {
        if self.unsent || self.backlog.is_some() {
            if let Flow::Stalled(watch) = self.push(side, link, request)? {
                return Ok(Flow::Stalled(watch));
            }
        }
        if core::mem::take(&mut self.just_sent) {
            return Ok(Flow::Stalled(link.watch()));
        }
        let incoming = match &mut self.incoming {
            Some(incoming) => incoming,
            None => {
                let Some(header) = link.accept(side)? else { return Ok(Flow::Stalled(link.watch())) };
                match header.kind() {
                    Kind::Reply | Kind::Failure if header.method() == self.method => {}
                    Kind::Reply | Kind::Failure => return Err(side.end(Ending::Protocol(Violation::WrongMethod))),
                    Kind::Call if !link.mode.get().detached && link.take_short(inbox) => {
                        return self.answer(side, link, request, Ok(inbox.bytes()));
                    }
                    Kind::Call if !link.mode.get().detached => {}
                    _ => return Err(side.end(Ending::Protocol(Violation::UnexpectedKind))),
                }
                self.incoming.insert(Incoming::open(side, header, inbox, self.abandoned))
            }
        };
        if self.abandoned && incoming.refusal.is_none() {
            incoming.refusal = Some(Box::new(Failure::TimedOut));
        }
        if let Flow::Stalled(watch) = incoming.pull(side, link, inbox)? {
            return Ok(Flow::Stalled(watch));
        }
        let received = incoming.finish(link);
        self.incoming = None;
        match link.last().kind() {
            Kind::Reply => received.map(|()| Flow::Done).map_err(Failure::after_starting),
            Kind::Failure => Err(received.map_or_else(Failure::after_starting, |()| read_report(side, inbox.bytes()))),
            _ => self.answer(side, link, request, received.map(|()| inbox.bytes())),
        }
    }

    #[inline(always)]
    fn answer<'a>(
        &mut self,
        side: &impl Side,
        link: &Link<'a>,
        request: &Message<'_>,
        arguments: Result<&mut [u8], Failure>,
    ) -> Result<Flow<'a>, CallError> {
        self.backlog = answer(side, link, arguments)?;
        link.ring(side);
        link.turns.set(link.turns.get().saturating_add(1));
        self.push(side, link, request).map(|flow| match flow {
            Flow::Done => Flow::Stalled(link.watch()),
            stalled => stalled,
        })
    }

    /// Steps and waits until the call is over.
    #[inline(always)]
    pub fn finish<const N: usize>(
        &mut self,
        side: &impl Side,
        link: &Link<'_>,
        request: &Message<'_>,
        inbox: &mut Inbox<N>,
    ) -> Result<(), CallError> {
        while let Flow::Stalled(watch) = self.step(side, link, request, inbox)? {
            side.wait(link, watch)?;
        }
        Ok(())
    }

    /// Sends what it can of the request or the backlog.
    #[inline]
    pub fn push<'a>(
        &mut self,
        side: &impl Side,
        link: &Link<'a>,
        request: &Message<'_>,
    ) -> Result<Flow<'a>, CallError> {
        let flow = match &mut self.backlog {
            Some(backlog) => link.push(side, &Message::of(&backlog.bytes), backlog.skipped, &mut backlog.sent)?,
            None if self.unsent => link.push(side, request, 0, &mut self.sent)?,
            None => return Ok(Flow::Done),
        };
        if matches!(flow, Flow::Done) {
            (self.unsent, self.backlog) = (false, None);
        }
        Ok(flow)
    }
}

impl Incoming {
    #[inline]
    fn open<const N: usize>(side: &impl Side, header: Header, inbox: &mut Inbox<N>, unwanted: bool) -> Self {
        let (size, limit) = (header.size(), side.message_limit());
        let refusal = if size > limit {
            Some(Failure::TooLarge { size: size as u64, limit: limit as u64 })
        } else if unwanted {
            Some(Failure::TimedOut)
        } else {
            inbox.open(size, side.spares()).err()
        };
        Self { header, read: 0, refusal: refusal.map(Box::new) }
    }

    #[inline]
    fn pull<'a, const N: usize>(
        &mut self,
        side: &impl Side,
        link: &Link<'a>,
        inbox: &mut Inbox<N>,
    ) -> Result<Flow<'a>, CallError> {
        // A host can nest a call while its own message is still coming in.
        if link.last() != self.header {
            return Err(side.end(Ending::Protocol(Violation::OutOfTurn)));
        }
        link.pull(side, self.refusal.is_none().then_some(inbox), &mut self.read)
    }

    #[inline(always)]
    fn finish(&mut self, link: &Link<'_>) -> Result<(), Failure> {
        match self.refusal.take() {
            Some(refusal) => Err(*refusal),
            None if self.read < link.last().size() => Err(Failure::TimedOut),
            None => Ok(()),
        }
    }
}

#[cold]
fn read_report(side: &impl Side, report: &[u8]) -> CallError {
    match wire::decode(report, report.len()) {
        Ok((reason, may_have_run)) => CallError::Failed { reason, may_have_run },
        Err(_) => side.end(Ending::Protocol(Violation::BadReport)),
    }
}

/// The message that tells a caller why its call failed.
#[cold]
pub fn report(error: &CallError) -> Message<'static> {
    let mut report = Message::new(usize::MAX);
    report.put_copy(&(error.failure().unwrap_or(&Failure::Unavailable), error.may_have_run()));
    report
}

/// The callee's part of a call whose header `link` has accepted. It fails only when the enclave has ended.
#[inline(always)]
pub fn serve(side: &impl Side, link: &Link<'_>) -> Result<(), CallError> {
    let mut inbox: Inbox = Inbox::default();
    let received = if link.take_short(&mut inbox) { Ok(()) } else { receive(side, link, &mut inbox)? };
    answer(side, link, received.map(|()| inbox.bytes()))?;
    inbox.recycle(side.spares());
    link.ring_and_return(side);
    Ok(())
}

/// Waits for the whole of the message whose header `link` has accepted. The inner error is for the caller.
#[inline(never)]
pub fn receive<const N: usize>(
    side: &impl Side,
    link: &Link<'_>,
    inbox: &mut Inbox<N>,
) -> Result<Result<(), Failure>, CallError> {
    let mut incoming = Incoming::open(side, link.last(), inbox, false);
    while let Flow::Stalled(watch) = incoming.pull(side, link, inbox)? {
        side.wait(link, watch)?;
    }
    Ok(incoming.finish(link))
}

/// Runs the method that `link` last accepted, and sends its result or the reason why there is none.
/// The other end has yet to be rung.
#[inline(always)]
pub fn answer(
    side: &impl Side,
    link: &Link<'_>,
    arguments: Result<&mut [u8], Failure>,
) -> Result<Option<Box<Backlog>>, CallError> {
    let method = link.last().method();
    let mut backlog = None;
    let mode = link.mode.get();
    let mut reply = |result: &Message<'_>| {
        // A method whose own call was cut off by the end has computed its result from that error.
        side.check()?;
        send(side, link, Kind::Reply, method, result, &mut backlog)?;
        // The turn has passed, so a call from the result's destructor must not use this slot.
        link.mode.set(Mode { detached: true, ..mode });
        Ok(())
    };
    let depth = frame::serving(side.identity(), |_, depth| depth).unwrap_or(0) + 1;
    let outcome = match arguments {
        Err(refusal) => Err(refusal.before_running()),
        Ok(_) if depth > NESTING_LIMIT => Err(Failure::TooDeep { limit: NESTING_LIMIT }.before_running()),
        Ok(arguments) => frame::within(side.identity(), Activity::Serving { link, depth }, || {
            side.dispatch(link, Call { method, arguments, limit: side.message_limit(), reply: &mut reply })
        }),
    };
    link.mode.set(mode);
    match outcome {
        Ok(()) => {}
        Err(ended @ CallError::Ended { .. }) => return Err(ended),
        Err(failed) => send_failure(side, link, method, &failed, &mut backlog)?,
    }
    Ok(backlog)
}

#[cold]
fn send_failure(
    side: &impl Side,
    link: &Link<'_>,
    method: u16,
    error: &CallError,
    backlog: &mut Option<Box<Backlog>>,
) -> Result<(), CallError> {
    send(side, link, Kind::Failure, method, &report(error), backlog)
}

#[inline(always)]
fn send(
    side: &impl Side,
    link: &Link<'_>,
    kind: Kind,
    method: u16,
    message: &Message<'_>,
    backlog: &mut Option<Box<Backlog>>,
) -> Result<(), CallError> {
    message.check().map_err(Failure::after_starting)?;
    let sent = link.start(kind, method, 0, message);
    if sent == message.len() {
        return Ok(());
    }
    send_rest(side, link, message, sent).map(|rest| *backlog = rest)
}

#[inline(never)]
fn send_rest(
    side: &impl Side,
    link: &Link<'_>,
    message: &Message<'_>,
    mut sent: usize,
) -> Result<Option<Box<Backlog>>, CallError> {
    while let Flow::Stalled(watch) = link.push(side, message, 0, &mut sent)? {
        if link.mode.get().direct && link.role() == super::Role::Caller {
            // The enclave can read on only when this thread has returned to it, and by then the result is gone.
            let mut bytes = Vec::new();
            if message.append_to(&mut bytes, sent).is_err() {
                link.abort(side);
                break;
            }
            return Ok(Some(Box::new(Backlog { bytes, skipped: sent, sent })));
        }
        side.wait(link, watch)?;
    }
    Ok(None)
}
