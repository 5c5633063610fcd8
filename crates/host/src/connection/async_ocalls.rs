//! OCALL handlers that are `async fn`. A host thread takes in the request, and a task does the rest.

use std::future::{poll_fn, Future};
use std::pin::Pin;
use std::sync::Arc;

use enclave_calls_core::boundary::layout::{Direction, WINDOW_WORDS};
use enclave_calls_core::boundary::{PooledBuffer, SmallInbox};
use enclave_calls_core::error::{Failure, Fallible};
use enclave_calls_core::interface::{no_such_method, Interface};
use enclave_calls_core::protocol::frame::{self, Activity};
use enclave_calls_core::protocol::{self, Flag, Link, SavedLink, Side};
use enclave_calls_policy::stats::Outcome;
use tokio::runtime::Handle;

use super::{Connection, Handler, Served};
use crate::os::threads::named;

/// Each running handler holds its request, and a jail could post on a slot again without waiting for the reply.
/// An honest enclave has one for each slot, and a few that are just ending.
const HANDLERS_PER_SLOT: usize = 4;

/// Holds for an OCALL proxy when `T` implements the `Async` twin of its trait.
pub trait ServesAsync<T>: Interface {
    /// Runs a method, and returns its encoded reply.
    #[doc(hidden)]
    fn dispatch(
        target: &T,
        method: u16,
        arguments: &mut [u8],
        limit: usize,
    ) -> impl Future<Output = Fallible<PooledBuffer>> + Send;
}

/// Marks a [`Handler`] with `async` methods.
pub struct Awaited;

type Reply = Pin<Box<dyn Future<Output = Fallible<PooledBuffer>> + Send>>;

/// An `async` handler, whatever its type, and the runtime that it runs on.
#[doc(hidden)]
pub struct Spawner {
    pub(crate) runtime: Handle,
    dispatch: Box<dyn Fn(u16, SmallInbox, usize) -> Reply + Send + Sync>,
}

impl<O: ServesAsync<T>, T: Send + Sync + 'static> Handler<O, Awaited> for T {
    fn erase(self) -> Result<Served, String> {
        let outside = |_| "an async OCALL handler needs a tokio runtime; use `launch_async`";
        let target = Arc::new(self);
        let dispatch = Box::new(move |method, mut inbox: SmallInbox, limit| -> Reply {
            let target = target.clone();
            Box::pin(async move { O::dispatch(&target, method, inbox.bytes(), limit).await })
        });
        Ok(Served::Awaited(Spawner { runtime: Handle::try_current().map_err(outside)?, dispatch }))
    }
}

impl Spawner {
    pub(super) fn serve(&self, connection: &Arc<Connection>, link: &Link<'_>) -> Fallible {
        let (mut inbox, method) = (SmallInbox::default(), link.last().method());
        let most = HANDLERS_PER_SLOT * connection.region().geometry().0[Direction::Ocall as usize];
        let refusal = match protocol::receive(&**connection, link, &mut inbox)? {
            Ok(()) if usize::from(method) >= connection.router.methods.ocalls().len() => Some(no_such_method()),
            Ok(()) if connection.occupancy.queued() >= most => Some(Failure::Busy.before_running()),
            // The runtime's only thread may be in the very call whose handler has called this enclave.
            Ok(()) if crate::runtime::is_stuck(&self.runtime, || connection.occupancy.is_called_by_another()) => {
                Some(Failure::WouldDeadlock.before_running())
            }
            received => received.err(),
        };
        link.set(Flag::Eager, false);
        if let Some(refusal) = refusal {
            return protocol::reply(&**connection, link, Err(refusal));
        }
        connection.router.count(Direction::Ocall, link, method, Outcome::Ordinary);
        connection.occupancy.count_handler(link, 1);
        let (mut handler, owner) = ((self.dispatch)(method, inbox, connection.message_limit()), connection.identity());
        let ocall = PendingOcall { connection: connection.clone(), link: link.save(), is_answered: false };
        self.runtime.spawn(async move {
            match poll_fn(|context| frame::within(owner, Activity::Handling, || handler.as_mut().poll(context))).await {
                // This one has to wait for the enclave to read it, which no task should.
                Ok(reply) if reply.len() > WINDOW_WORDS * 8 => {
                    _ = named("enclave-reply").spawn(move || ocall.answer(Ok(reply)))
                }
                result => ocall.answer(result),
            }
        });
        Ok(())
    }
}

/// An OCALL that the enclave waits on. It is answered even if its task panics or is dropped with its runtime.
struct PendingOcall {
    connection: Arc<Connection>,
    link: SavedLink,
    is_answered: bool,
}

impl PendingOcall {
    fn answer(mut self, result: Fallible<PooledBuffer>) {
        self.is_answered = true;
        self.send(result);
    }

    fn send(&self, result: Fallible<PooledBuffer>) {
        let Connection { channel, occupancy, .. } = &*self.connection;
        let link = self.link.restore(channel.region.queue(Direction::Ocall));
        // It fails only if the enclave has ended.
        let _ =
            protocol::reply(&*self.connection, &link, result.as_ref().map(|reply| &reply[..]).map_err(Clone::clone));
        channel.windows.note(channel, &link);
        occupancy.count_handler(&link, -1);
    }
}

impl Drop for PendingOcall {
    fn drop(&mut self) {
        if !self.is_answered {
            self.send(Err(Failure::HandlerPanicked.after_starting()));
        }
    }
}
