//! OCALL handlers that are `async fn`. A host thread takes in the request, and a task does the rest.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;

use enclave_calls_core::boundary::Spare;
use enclave_calls_core::error::{CallError, Failure, Fallible};
use enclave_calls_core::interface::{no_such_method, Interface};
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{self, Flag, Flow, Header, Kind, Link, Role, Side};
use enclave_calls_core::wire::Message;
use tokio::runtime::Handle;

use super::SmallInbox;
use crate::calls::Served;
use crate::routing::Outcome;
use crate::shared::Shared;
use crate::{Handler, LaunchError};

tokio::task_local! {
    /// The enclave whose OCALL this task serves.
    pub static IN_HANDLER_OF: usize;
}

/// Holds for an OCALL proxy when `T` implements the `Async` twin of its trait.
pub trait ServesAsync<T>: Interface {
    /// Runs a method, and returns its encoded reply.
    #[doc(hidden)]
    fn dispatch(
        target: &T,
        method: u16,
        arguments: &mut [u8],
        limit: usize,
    ) -> impl Future<Output = Fallible<Spare>> + Send;
}

/// Marks a [`Handler`] with `async` methods.
pub struct Awaited;

type Reply = Pin<Box<dyn Future<Output = Fallible<Spare>> + Send>>;

/// An `async` handler, whatever its type, and the runtime that it runs on.
#[doc(hidden)]
pub struct Spawner {
    runtime: Handle,
    dispatch: Box<dyn Fn(u16, SmallInbox, usize) -> Reply + Send + Sync>,
}

impl<O: ServesAsync<T>, T: Send + Sync + 'static> Handler<O, Awaited> for T {
    const IS_AWAITED: bool = true;

    fn erase(self) -> Result<Served, LaunchError> {
        let outside = |_| LaunchError::Setup("an async OCALL handler needs a tokio runtime; use `launch_async`".into());
        let target = Arc::new(self);
        let dispatch = Box::new(move |method, mut inbox: SmallInbox, limit| -> Reply {
            let target = target.clone();
            Box::pin(async move { O::dispatch(&target, method, inbox.bytes(), limit).await })
        });
        Ok(Served::Awaited(Spawner { runtime: Handle::try_current().map_err(outside)?, dispatch }))
    }
}

impl Spawner {
    pub(crate) fn serve(&self, shared: &Arc<Shared>, link: &Link<'_>) -> Fallible {
        let (mut inbox, header) = (SmallInbox::default(), link.last());
        let received = protocol::receive(&**shared, link, &mut inbox)?;
        shared.note_window(link);
        let pending = Pending { shared: shared.clone(), index: link.index, header, stage: Stage::Running };
        // Each task holds its request, and a jail could post on a slot again without waiting for the reply.
        let permit = shared.keeper.handler_permits.clone().try_acquire_owned();
        let admitted = received.and_then(|()| {
            let exists = usize::from(header.method()) < shared.router.method_count(Direction::Ocall);
            exists.then_some(()).ok_or_else(no_such_method)?;
            permit.map_err(|_| Failure::Busy.before_running())
        });
        match admitted {
            Err(refusal) => pending.fail(&refusal),
            Ok(permit) => {
                shared.router.count(Direction::Ocall, link, header.method(), Outcome::Ordinary);
                let reply = (self.dispatch)(header.method(), inbox, shared.message_limit);
                self.runtime.spawn(IN_HANDLER_OF.scope(shared.identity(), async move {
                    match reply.await {
                        Ok(reply) => pending.send(&reply).await,
                        Err(error) => pending.fail(&error),
                    }
                    drop(permit);
                }));
            }
        }
        Ok(())
    }
}

#[derive(PartialEq)]
enum Stage {
    Running,
    Sending,
    Answered,
}

/// An OCALL that the enclave waits on. It is answered even if its task panics or is dropped with its runtime.
struct Pending {
    shared: Arc<Shared>,
    index: usize,
    header: Header,
    stage: Stage,
}

impl Pending {
    fn link<'a>(&self, shared: &'a Shared) -> Link<'a> {
        let link = Link::new(shared.region.queue(Direction::Ocall), self.index, Role::Callee, self.header);
        link.set(Flag::Eager, false);
        link
    }

    async fn send(mut self, reply: &[u8]) {
        let (shared, message) = (self.shared.clone(), Message::of(reply));
        let mut link = self.link(&shared);
        let mut sent = link.start(Kind::Reply, self.header.method(), 0, &message);
        self.stage = Stage::Sending;
        shared.note_window(&link);
        while sent < message.len() {
            let Ok(flow) = link.push(&*shared, &message, 0, &mut sent) else { return };
            if let Flow::Stalled(watch) = flow {
                let Ok(()) = super::call::wait(&shared, &mut link, watch).await else { return };
            }
        }
        link.ring(&*shared);
        self.stage = Stage::Answered;
    }

    fn fail(mut self, error: &CallError) {
        self.report(error);
    }

    /// A report is shorter than the first chunk of a message, so it goes out whole.
    fn report(&mut self, error: &CallError) {
        let link = self.link(&self.shared);
        link.start(Kind::Failure, self.header.method(), 0, &protocol::report(error));
        link.ring(&*self.shared);
        self.stage = Stage::Answered;
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        match self.stage {
            Stage::Running => self.report(&Failure::HandlerPanicked.after_starting()),
            Stage::Sending => self.link(&self.shared).abort(&*self.shared),
            Stage::Answered => {}
        }
    }
}
