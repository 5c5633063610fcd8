//! The messages of one call as its caller sees them, from request to reply.

use alloc::boxed::Box;

use super::callee::{Backlog, answer};
use super::incoming::Incoming;
use super::{Flag, Flow, Kind, Link, Side};
use crate::boundary::Inbox;
use crate::error::{CallError, Ending, Failure, Fallible, Violation};
use crate::rare::Rare;
use crate::wire::{self, Message};

/// A call in progress. Each [`Exchange::step`] does what can be done without waiting, so one state machine serves
/// a thread that polls, a future, and a thread that is re-entered from an ordinary ECALL.
pub struct Exchange {
    method: u16,
    abandoned: bool,
    transfer: Rare<Transfer>,
}

/// A long message that is on its way.
enum Transfer {
    /// So many bytes of the request are out.
    Request(usize),
    Incoming(Incoming),
    /// The result of a call that the other end has made meanwhile.
    Answer(Backlog),
}

impl Exchange {
    /// Announces a checked request.
    #[inline(always)]
    pub fn start(link: &Link<'_>, kind: Kind, method: u16, tag: u64, request: &Message<'_>) -> Self {
        let sent = link.start(kind, method, tag, request);
        let transfer = if sent < request.len() { Some(Transfer::Request(sent)) } else { None };
        Self { method, abandoned: false, transfer: transfer.into() }
    }

    /// The method that is called.
    #[inline(always)]
    pub fn method(&self) -> u16 {
        self.method
    }

    /// Whether a long message is on its way, in either direction.
    pub fn is_streaming(&self) -> bool {
        self.transfer.is_some()
    }

    /// Whether part of the request has yet to be sent, in which case the method has not started.
    #[inline]
    pub fn is_unsent(&self) -> bool {
        matches!(*self.transfer, Some(Transfer::Request(_)))
    }

    /// Makes further steps throw the reply away. They no longer need the request.
    pub fn abandon(&mut self, side: &impl Side, link: &Link<'_>) {
        match &mut *self.transfer {
            Some(Transfer::Incoming(incoming)) => incoming.abandon(),
            Some(Transfer::Request(_)) => {
                link.abort(side);
                *self.transfer = None;
            }
            Some(Transfer::Answer(_)) | None => {}
        }
        self.abandoned = true;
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
    ) -> Fallible<Flow<'a>> {
        if self.transfer.is_none() {
            let is_short = !self.abandoned && link.take_reply(self.method, inbox);
            if is_short || self.accept(side, link, inbox)? {
                link.prepare(request.len());
                return Ok(Flow::Done);
            }
        }
        self.send(side, link, request, inbox)
    }

    /// A step that does not look for a message. Just after sending, that would only disturb the other end.
    #[inline(always)]
    pub fn send<'a, const N: usize>(
        &mut self,
        side: &impl Side,
        link: &Link<'a>,
        request: &Message<'_>,
        inbox: &mut Inbox<N>,
    ) -> Fallible<Flow<'a>> {
        match *self.transfer {
            None => Ok(Flow::Stalled(link.watch())),
            Some(_) => self.stream(side, link, request, inbox),
        }
    }

    /// Steps and waits until the call is over.
    #[inline(always)]
    pub fn finish<const N: usize>(
        &mut self,
        side: &impl Side,
        link: &Link<'_>,
        request: &Message<'_>,
        inbox: &mut Inbox<N>,
    ) -> Fallible {
        let mut flow = self.send(side, link, request, inbox)?;
        while let Flow::Stalled(watch) = flow {
            side.wait(link, watch)?;
            flow = self.step(side, link, request, inbox)?;
        }
        Ok(())
    }

    /// Starts on the other end's next message, if it has come, and says whether the call is over.
    #[inline(never)]
    fn accept<const N: usize>(&mut self, side: &impl Side, link: &Link<'_>, inbox: &mut Inbox<N>) -> Fallible<bool> {
        let Some(header) = link.accept(side)? else { return Ok(false) };
        match header.kind() {
            Kind::Call if !link.is(Flag::ServesNoCalls) => {}
            Kind::Reply | Kind::Failure if header.method() == self.method => {}
            Kind::Reply | Kind::Failure => return Err(side.end(Ending::Protocol(Violation::WrongMethod))),
            _ => return Err(side.end(Ending::Protocol(Violation::UnexpectedKind))),
        }
        if !self.abandoned && link.take_whole(side, inbox) {
            return self.conclude(side, link, Ok(inbox.bytes()));
        }
        // A failure is read in any case: if the call never ran, the objects that it lent have to be freed.
        let is_unwanted = self.abandoned && header.kind() != Kind::Failure;
        *self.transfer = Some(Transfer::Incoming(Incoming::open(side, link, inbox, is_unwanted)));
        Ok(false)
    }

    /// Moves more of a long message, in whichever direction.
    #[inline(never)]
    fn stream<'a, const N: usize>(
        &mut self,
        side: &impl Side,
        link: &Link<'a>,
        request: &Message<'_>,
        inbox: &mut Inbox<N>,
    ) -> Fallible<Flow<'a>> {
        loop {
            let flow = match &mut *self.transfer {
                Some(Transfer::Request(sent)) => link.push(side, request, 0, sent)?,
                Some(Transfer::Incoming(incoming)) => incoming.pull(side, link, inbox)?,
                Some(Transfer::Answer(rest)) => {
                    link.push(side, &Message::of(&rest.bytes), rest.skipped, &mut rest.sent)?
                }
                None => Flow::Stalled(link.watch()),
            };
            if let Flow::Stalled(_) = flow {
                return Ok(flow);
            }
            if let Some(Transfer::Incoming(mut incoming)) = self.transfer.take() {
                if self.conclude(side, link, incoming.finish().map(|()| inbox.bytes()))? {
                    return Ok(Flow::Done);
                }
            }
        }
    }

    /// Acts on a message that has been received or refused, and says whether it was the reply.
    #[inline(always)]
    fn conclude(&mut self, side: &impl Side, link: &Link<'_>, message: Result<&mut [u8], Failure>) -> Fallible<bool> {
        match link.last().kind() {
            Kind::Reply => return message.map(|_| true).map_err(Failure::after_starting),
            Kind::Failure => return Err(read_report(side, message.map_err(Failure::after_starting)?)),
            _ => {}
        }
        let mut backlog = Rare::default();
        answer(side, link, message.map_err(Failure::before_running), &mut backlog)?;
        link.wake_peer(side);
        link.turns.set(link.turns.get().saturating_add(1));
        if let Some(backlog) = backlog.take() {
            *self.transfer = Some(Transfer::Answer(backlog));
        }
        Ok(false)
    }
}

/// Makes a call to the thread at the other end of `link`, which waits for the method that this thread runs.
#[inline(always)]
pub fn call_back<const N: usize>(
    side: &impl Side,
    link: &Link<'_>,
    method: u16,
    request: &Message<'_>,
    inbox: &mut Inbox<N>,
) -> Fallible {
    let mut exchange = Exchange::start(link, Kind::Call, method, 0, request);
    link.wake_peer(side);
    exchange.finish(side, link, request, inbox)
}

#[cold]
fn read_report(side: &impl Side, report: &[u8]) -> Box<CallError> {
    match wire::decode(report) {
        Ok((reason, may_have_run)) => Box::new(CallError::Failed { reason, may_have_run }),
        Err(_) => side.end(Ending::Protocol(Violation::BadReport)),
    }
}
