//! What every proxy can do besides calling.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};
use std::time::Duration;

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::{Ending, Fallible};
use enclave_calls_core::interface::Ecalls;
use enclave_calls_core::wire::Message;

use crate::calls::Options;
use crate::graph::Graph;
use crate::life::Owner;
use crate::routing::Stats;
use crate::shared::Shared;

/// The proxy of a trait marked `#[ecalls]`, as the host has it.
pub trait Proxy: Ecalls + Sized + Clone + Send + Sync + std::ops::Deref<Target = Enclave<Self>> {
    /// Its builder of graphs.
    type Graph: From<Graph<Self>>;
    /// Its twin whose calls are awaited.
    #[cfg(feature = "tokio")]
    type Async: From<crate::asynchronous::AsyncEnclave<Self>> + Clone + Send + Sync + 'static;

    #[doc(hidden)]
    fn from_enclave(enclave: Enclave<Self>) -> Self;
}

/// A running enclave. Its proxy `I` dereferences to this; if the trait has a method of the same name as one
/// here, reach this one as `(*proxy).stats()`.
///
/// The enclave shuts down when the last clone of its proxy is dropped.
pub struct Enclave<I> {
    grip: Grip,
    pub(crate) options: Options,
    message_limit: usize,
    interface: PhantomData<fn() -> I>,
}

#[derive(Clone)]
enum Grip {
    Owning(Arc<Owner>),
    /// The proxy inside the enclave's own OCALL handler.
    Cyclic(Weak<Shared>),
}

impl<I> Enclave<I> {
    pub(crate) fn owning(owner: Arc<Owner>) -> Self {
        Self { grip: Grip::Owning(owner.clone()), ..Self::cyclic(&owner.0) }
    }

    pub(crate) fn cyclic(shared: &Arc<Shared>) -> Self {
        let (grip, message_limit) = (Grip::Cyclic(Arc::downgrade(shared)), shared.message_limit);
        Self { grip, options: Options::default(), message_limit, interface: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn shared(&self) -> Fallible<Cow<'_, Arc<Shared>>> {
        match &self.grip {
            Grip::Owning(owner) => Ok(Cow::Borrowed(&owner.0)),
            // Before its handler is installed, the enclave has not been started, and a call would wait for ever.
            Grip::Cyclic(shared) => match shared.upgrade() {
                Some(shared) if shared.handler.get().is_some() => Ok(Cow::Owned(shared)),
                Some(_) => Err(enclave_calls_core::interface::no_such_method()),
                None => Err(Ending::ShutDown.after_starting().never_ran()),
            },
        }
    }

    pub(crate) fn with_options(&self, options: Options) -> Self {
        Self { options, ..self.clone() }
    }

    /// A snapshot of the statistics of each method and each pool. Empty once the enclave is gone.
    pub fn stats(&self) -> Stats {
        self.shared().map(|shared| shared.stats()).unwrap_or_default()
    }

    /// Why the enclave has ended, or `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        self.shared().and_then(|shared| shared.check()).err().and_then(|error| error.ending().cloned())
    }

    /// The jail's process id, while there is one.
    pub fn jail_id(&self) -> Option<u32> {
        self.shared().ok()?.jail.id()
    }

    /// Pins the calling thread as the launch's [`Affinity`](crate::Affinity) says. Nothing else pins a thread of yours.
    pub fn pin_this_thread(&self) -> std::io::Result<()> {
        self.shared().map_or(Ok(()), |shared| shared.workers.placement.pin_caller())
    }

    /// Refuses new calls, lets running ones finish, and has the enclave drop its state. At the timeout it ends the
    /// enclave regardless, and callers that still wait get an error. Returns whether all finished in time.
    ///
    /// Only a jail can stop a method that never returns. Elsewhere, the thread that runs one stays in it.
    pub fn shutdown(&self, timeout: Duration) -> bool {
        self.shared().map_or(true, |shared| shared.shut_down(timeout))
    }

    #[doc(hidden)]
    #[inline]
    pub fn message_limit(&self) -> usize {
        self.message_limit
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn call(&self, method: u16, request: &Message<'_>, inbox: &mut Inbox) -> Fallible {
        match &self.grip {
            Grip::Owning(owner) => owner.0.call(&self.options, method, request, inbox),
            Grip::Cyclic(_) => self.shared()?.call(&self.options, method, request, inbox),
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
        I::from_enclave(self.with_options(Options { refuse_when_busy: true, ..self.options }))
    }

    /// An empty batch or graph of calls, to submit in one go.
    pub fn graph(&self) -> I::Graph {
        Graph::new(self.clone()).into()
    }

    /// A proxy for the same enclave whose calls are awaited.
    #[cfg(feature = "tokio")]
    pub fn to_async(&self) -> I::Async {
        crate::asynchronous::AsyncEnclave(self.clone()).into()
    }
}

impl<I> Clone for Enclave<I> {
    fn clone(&self) -> Self {
        Self { grip: self.grip.clone(), ..*self }
    }
}

impl<I> std::fmt::Debug for Enclave<I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let backend = self.shared().map(|shared| shared.backend).ok();
        f.debug_struct("Enclave").field("backend", &backend).field("ending", &self.ending()).finish()
    }
}
