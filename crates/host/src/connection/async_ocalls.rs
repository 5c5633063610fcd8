//! OCALL handlers that are `async fn`. A host thread takes in the request, and a task does the rest.

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::Arc;

use enclave_calls_core::boundary::layout::{Direction, WINDOW_WORDS};
use enclave_calls_core::boundary::{PooledBuffer, SmallInbox};
use enclave_calls_core::composition::{Routes, Services};
use enclave_calls_core::error::{Failure, Fallible};
use enclave_calls_core::objects::Peer;
use enclave_calls_core::protocol::frame::{self, Activity};
use enclave_calls_core::protocol::{self, Flag, Link, SavedLink, Side};
use enclave_calls_policy::stats::Outcome;
use tokio::runtime::Handle;

use super::Connection;
use crate::os::threads::named;

/// Each running handler holds its request, and a jail could post on a slot again without waiting for the reply.
/// An honest enclave has one for each slot, and a few that are just ending.
const HANDLERS_PER_SLOT: usize = 4;

/// Holds for an OCALL proxy when `T` implements the `Async` twin of its trait.
pub trait ServesAsync<T: ?Sized> {
    /// Has `target` serve the trait and its supertraits.
    fn serve(target: &Arc<T>, services: &mut AsyncServices)
    where
        T: Send + Sync + 'static;
}

macro_rules! tuple {
    ($($part:ident $_second:ident $_third:ident $_index:tt),*) => {
        impl<T: ?Sized, $($part: ServesAsync<T>),*> ServesAsync<T> for ($($part,)*) {
            fn serve(_target: &Arc<T>, _services: &mut AsyncServices) where T: Send + Sync + 'static {
                $($part::serve(_target, _services);)*
            }
        }
    };
}

tuple!();
enclave_calls_core::for_tuples!(tuple);

/// A call as an `async` handler sees it.
pub struct AsyncCall {
    /// The method's index in its trait.
    pub method: u16,
    /// A private copy of the request.
    pub inbox: SmallInbox,
    /// The message limit.
    pub limit: usize,
    /// The enclave.
    pub peer: Arc<dyn Peer>,
}

/// Runs a method, and gives its encoded reply.
pub type Reply = Pin<Box<dyn Future<Output = Fallible<PooledBuffer>> + Send>>;
type Start = dyn Fn(AsyncCall) -> Reply + Send + Sync;

/// What serves each trait with `async` methods.
pub type AsyncServices = Services<Start>;

/// The `async` handlers, and the runtime that they run on.
pub struct Spawner {
    pub runtime: Handle,
    routes: Routes<Start>,
}

impl Spawner {
    /// `None` if there are no such handlers.
    pub(super) fn new(routes: Routes<Start>) -> Result<Option<Self>, String> {
        let outside = |_| "an async OCALL handler needs a tokio runtime; use `launch_async`".into();
        (!routes.is_empty())
            .then(|| Handle::try_current().map(|runtime| Self { runtime, routes }).map_err(outside))
            .transpose()
    }

    /// `None` if the call is for a handler with plain methods.
    pub(super) fn serve(
        &self,
        connection: &Arc<Connection>,
        link: &Link<'_>,
        peer: &Arc<dyn Peer>,
    ) -> Option<Fallible> {
        let (start, method) = self.routes.get(link.last().method())?;
        let limit = connection.message_limit();
        Some(
            self.spawn(connection, link, |inbox| {
                start(AsyncCall { method: *method, inbox, limit, peer: peer.clone() })
            }),
        )
    }

    fn spawn(
        &self,
        connection: &Arc<Connection>,
        link: &Link<'_>,
        start: impl FnOnce(SmallInbox) -> Reply,
    ) -> Fallible {
        let (mut inbox, method) = (SmallInbox::default(), link.last().method());
        let most = HANDLERS_PER_SLOT * connection.region().geometry().0[Direction::Ocall as usize];
        let refusal = match protocol::receive(&**connection, link, &mut inbox)? {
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
        let (mut handler, owner) = (start(inbox), connection.identity());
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
