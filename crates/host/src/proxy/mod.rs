//! What every proxy can do besides calling.

#[cfg(feature = "tokio")]
mod awaited;
mod graph;

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};
use std::time::Duration;

#[cfg(feature = "tokio")]
pub use awaited::AsyncEnclave;
use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::{Ending, Fallible};
use enclave_calls_core::interface::no_such_method;
use enclave_calls_core::trusted::Ecalls;
use enclave_calls_core::wire::Message;
use enclave_calls_policy::stats::Stats;
pub use graph::Graph;

use crate::blocking;
use crate::call::Options;
use crate::connection::Connection;
use crate::lifecycle::{Instance, Owner};
use crate::routing::snapshot;

/// The proxy of a trait marked `#[ecalls]`, as the host has it.
pub trait Proxy: Ecalls + Sized + Clone + Send + Sync + std::ops::Deref<Target = Enclave<Self>> {
    /// Its builder of graphs.
    type Graph: From<Graph<Self>>;
    /// Its twin whose calls are awaited.
    #[cfg(feature = "tokio")]
    type Async: From<AsyncEnclave<Self>> + Clone + Send + Sync + 'static;

    #[doc(hidden)]
    fn from_enclave(enclave: Enclave<Self>) -> Self;
}

/// A running enclave. Its proxy `I` dereferences to this; if the trait has a method of the same name as one
/// here, reach this one as `(*proxy).stats()`.
///
/// The enclave shuts down when the last clone of its proxy is dropped.
pub struct Enclave<I> {
    reference: Reference,
    options: Options,
    message_limit: usize,
    interface: PhantomData<fn() -> I>,
}

#[derive(Clone)]
enum Reference {
    Owning(Arc<Owner>),
    /// The proxy inside the enclave's own OCALL handler.
    Weak(Weak<Instance>),
}

impl<I> Enclave<I> {
    pub(crate) fn owning(owner: Arc<Owner>) -> Self {
        Self { options: Options::default(), reference: Reference::Owning(owner.clone()), ..Self::for_handler(&owner.0) }
    }

    pub(crate) fn for_handler(instance: &Arc<Instance>) -> Self {
        Self {
            reference: Reference::Weak(Arc::downgrade(instance)),
            options: Options { is_handlers: true, ..Options::default() },
            message_limit: instance.reactor.connection.channel.message_limit,
            interface: PhantomData,
        }
    }

    #[inline(always)]
    fn instance(&self) -> Fallible<Cow<'_, Arc<Instance>>> {
        match &self.reference {
            Reference::Owning(owner) => Ok(Cow::Borrowed(&owner.0)),
            // Until the handler is installed, nothing drives calls or serves OCALLs.
            Reference::Weak(instance) => match instance.upgrade() {
                Some(instance) if instance.reactor.connection.handler.get().is_some() => Ok(Cow::Owned(instance)),
                Some(_) => Err(no_such_method()),
                None => Err(Ending::ShutDown.after_starting().never_ran()),
            },
        }
    }

    #[inline(always)]
    fn with_connection<R>(&self, body: impl FnOnce(&Connection) -> R) -> Fallible<R> {
        self.instance().map(|instance| body(&instance.reactor.connection))
    }

    fn with_options(&self, options: Options) -> Self {
        Self { options, ..self.clone() }
    }

    /// A snapshot of the statistics of each method and each pool. Empty once the enclave is gone.
    pub fn stats(&self) -> Stats {
        self.with_connection(|connection| snapshot(&connection.router)).unwrap_or_default()
    }

    /// Why the enclave has ended, or `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        self.with_connection(|connection| connection.channel.check())
            .flatten()
            .err()
            .and_then(|error| error.ending().cloned())
    }

    /// The jail's process id, while there is one.
    pub fn jail_id(&self) -> Option<u32> {
        self.with_connection(|connection| connection.channel.jail.id()).ok()?
    }

    /// Pins the calling thread as the launch's `Affinity` says. Nothing else pins a thread of yours.
    pub fn pin_this_thread(&self) -> std::io::Result<()> {
        self.with_connection(|connection| connection.workers.placement.pin_caller()).unwrap_or(Ok(()))
    }

    /// Refuses new calls, lets running ones finish, and has the enclave drop its state. At the timeout it ends the
    /// enclave regardless, and callers that still wait get an error. Returns false then, and if the enclave
    /// dies meanwhile.
    ///
    /// Only a jail can stop a method that never returns. Elsewhere, the thread that runs one stays in it.
    pub fn shutdown(&self, timeout: Duration) -> bool {
        let shut_down = || self.instance().map_or(true, |instance| instance.shut_down(timeout));
        #[cfg(feature = "tokio")]
        let shut_down = || crate::runtime::block_in_place(false, shut_down) == Ok(true);
        shut_down()
    }

    /// Ends the enclave at once, with [`Ending::KilledByHost`]. Running calls fail, and no destructor runs.
    ///
    /// As for [`Enclave::shutdown`], only a jail can stop the methods that are running.
    pub fn kill(&self) {
        let _ = self.with_connection(|Connection { channel, .. }| {
            // In a forked child, the jail is the parent's.
            (!channel.is_forked()).then(|| channel.end(Ending::KilledByHost))
        });
    }

    #[doc(hidden)]
    #[inline]
    pub fn message_limit(&self) -> usize {
        self.message_limit
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn call(&self, method: u16, request: &Message<'_>, inbox: &mut Inbox) -> Fallible {
        self.call_with(&self.options, method, request, inbox)
    }

    #[inline(always)]
    fn call_with(&self, options: &Options, method: u16, request: &Message<'_>, inbox: &mut Inbox) -> Fallible {
        match &self.reference {
            Reference::Owning(owner) => blocking::call(&owner.0.reactor, options, method, request, inbox),
            Reference::Weak(_) => blocking::call(&self.instance()?.reactor, options, method, request, inbox),
        }
    }
}

impl<I: Proxy> Enclave<I> {
    /// A proxy whose calls each give up after `timeout`. A call that has not started by then is withdrawn; one
    /// that has runs on, and its result is dropped. The error says which.
    ///
    /// Such calls never run on the caller's thread, and host threads serve their OCALLs.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> I {
        I::from_enclave(self.with_options(Options { timeout: Some(timeout), ..self.options }))
    }

    /// A proxy whose calls fail with [`Failure::Busy`](enclave_calls_core::error::Failure::Busy) rather than wait
    /// for a slot, to shed load.
    #[must_use]
    pub fn refusing_when_busy(&self) -> I {
        I::from_enclave(self.with_options(Options { refuses_when_busy: true, ..self.options }))
    }

    /// An empty batch or graph of calls, to submit in one go.
    pub fn graph(&self) -> I::Graph {
        Graph::new(self.clone()).into()
    }

    /// A proxy for the same enclave whose calls are awaited.
    #[cfg(feature = "tokio")]
    pub fn to_async(&self) -> I::Async {
        AsyncEnclave(self.clone()).into()
    }
}

impl<I> Clone for Enclave<I> {
    fn clone(&self) -> Self {
        Self { reference: self.reference.clone(), ..*self }
    }
}

impl<I> std::fmt::Debug for Enclave<I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let backend = self.with_connection(|connection| connection.channel.backend).ok();
        f.debug_struct("Enclave").field("backend", &backend).field("ending", &self.ending()).finish()
    }
}
