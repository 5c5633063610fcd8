//! The callee's part of a call: take the request in, run the method, and send its result.

use alloc::boxed::Box;

use super::frame::{self, Activity};
use super::window::CHUNK_BYTES;
use super::{Flag, Flow, Kind, Link, NESTING_LIMIT, Role, Side, receive, serving};
use crate::boundary::{Inbox, PooledBuffer};
use crate::error::{CallError, Failure, Fallible};
use crate::interface::Call;
use crate::rare::Rare;
use crate::wire::Message;

/// The end of an answer that did not fit in the window, on a slot whose other end is this same thread.
pub struct Backlog {
    pub(super) bytes: PooledBuffer,
    pub(super) skipped: usize,
    pub(super) sent: usize,
}

/// Serves the call whose header `link` has accepted. It fails only when the enclave has ended.
#[inline(always)]
pub fn serve(side: &impl Side, link: &Link<'_>) -> Fallible {
    let mut inbox: Inbox = Inbox::default();
    let received = if link.take_whole(side, &mut inbox) { Ok(()) } else { receive(side, link, &mut inbox)? };
    answer(side, link, received.map(|()| inbox.bytes()), &mut Rare::default())?;
    serving::wake_caller(side, link);
    Ok(())
}

/// Runs the method that `link` last accepted, and sends its result or the reason why there is none.
/// The other end has yet to be woken.
#[inline(always)]
pub(super) fn answer(
    side: &impl Side,
    link: &Link<'_>,
    arguments: Fallible<&mut [u8]>,
    backlog: &mut Rare<Backlog>,
) -> Fallible {
    let (method, is_long) = (link.last().method(), link.last().size() > CHUNK_BYTES);
    let mut reply = |result: &Message<'_>| {
        // A method whose own call was cut off by the end has computed its result from that error.
        side.check()?;
        send(side, link, Kind::Reply, method, result, backlog)?;
        // The turn has passed, so a call from the result's destructor must not use this slot.
        link.set(Flag::Replied, true);
        // Dropping large arguments takes about as long as making them, and the caller need not sleep through that.
        if is_long {
            link.wake_peer(side);
        }
        Ok(())
    };
    let depth = frame::serving(side.identity(), |_, depth| depth).unwrap_or(0) + 1;
    let outcome = match arguments {
        Err(refusal) => Err(refusal),
        Ok(_) if depth > NESTING_LIMIT => Err(Failure::TooDeep { limit: NESTING_LIMIT }.before_running()),
        Ok(arguments) => frame::within(
            side.identity(),
            Activity::Serving { link, depth },
            #[inline(always)]
            || side.dispatch(link, Call { method, arguments, limit: side.message_limit(), reply: &mut reply }),
        ),
    };
    link.set(Flag::Replied, false);
    outcome.or_else(|error| send_failure(side, link, method, error, backlog))
}

/// Answers the call that `link` last accepted, for a method that ran elsewhere. It waits only if `result` is longer
/// than the window.
pub fn reply(side: &impl Side, link: &Link<'_>, result: Fallible<&[u8]>) -> Fallible {
    let (method, backlog) = (link.last().method(), &mut Rare::default());
    let sent = result.and_then(|bytes| send(side, link, Kind::Reply, method, &Message::of(bytes), backlog));
    sent.or_else(|error| send_failure(side, link, method, error, backlog)).map(|()| link.wake_peer(side))
}

/// The message that tells a caller why its call failed.
#[cold]
pub fn report(error: &CallError) -> Message<'static> {
    Message::own(usize::MAX, &(error.failure().unwrap_or(&Failure::Unavailable), error.may_have_run()))
}

#[cold]
fn send_failure(
    side: &impl Side,
    link: &Link<'_>,
    method: u16,
    error: Box<CallError>,
    backlog: &mut Rare<Backlog>,
) -> Fallible {
    match *error {
        CallError::Failed { .. } => send(side, link, Kind::Failure, method, &report(&error), backlog),
        CallError::Ended { .. } => Err(error),
    }
}

#[inline(always)]
fn send(
    side: &impl Side,
    link: &Link<'_>,
    kind: Kind,
    method: u16,
    message: &Message<'_>,
    backlog: &mut Rare<Backlog>,
) -> Fallible {
    message.check().map_err(Failure::after_starting)?;
    match link.start(kind, method, 0, message) {
        sent if sent == message.len() => Ok(()),
        sent => send_rest(side, link, message, sent, backlog),
    }
}

#[inline(never)]
fn send_rest(
    side: &impl Side,
    link: &Link<'_>,
    message: &Message<'_>,
    mut sent: usize,
    backlog: &mut Rare<Backlog>,
) -> Fallible {
    while let Flow::Stalled(watch) = link.push(side, message, 0, &mut sent)? {
        if link.is(Flag::Direct) && link.role() == Role::Caller {
            // The enclave can read on only when this thread has returned to it, and by then the result is gone.
            let mut bytes = PooledBuffer::default();
            match message.append_to(&mut bytes, sent) {
                Ok(()) => **backlog = Some(Backlog { bytes, skipped: sent, sent }),
                Err(_) => link.abort(side),
            }
            break;
        }
        side.wait(link, watch)?;
    }
    Ok(())
}
