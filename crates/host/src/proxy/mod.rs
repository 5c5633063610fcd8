//! What every proxy can do besides calling.

#[cfg(feature = "tokio")]
mod awaited;
mod endpoint;
mod graph;

use std::ops::Deref;
use std::time::Duration;

#[cfg(feature = "tokio")]
pub use awaited::{AsyncEnclave, call_async, read_reply_async, target_of_async};
use enclave_calls_core::composition::{AsBlocking, Chain, Interface, Named, Target};
use enclave_calls_core::error::{Ending, Fallible};
use enclave_calls_core::trusted::Ecalls;
use enclave_calls_policy::stats::Stats;
pub use endpoint::Endpoint;
pub use graph::{Graph, Plan, begin, plan_of};

use crate::connection::Connection;
use crate::routing::snapshot;

/// The proxy of a trait marked `#[ecalls]`, as the host has it.
pub trait Proxy: Ecalls + Clone + Send + Sync + Deref<Target = Enclave<Self>> {
    /// Its builder of graphs.
    type Graph: From<Graph<Self>>;
    /// Its twin whose calls are awaited.
    #[cfg(feature = "tokio")]
    type Async: From<AsyncEnclave<Self>> + Clone + Send + Sync + 'static;

    #[doc(hidden)]
    fn from_enclave(enclave: Enclave<Self>) -> Self;
}

/// The methods of the supertraits of `I`, and of the traits that it includes, around `End`.
type Others<I, Kind, End> = <(<I as Named>::Inherited, <I as Ecalls>::Included) as Interface>::Layers<Kind, End>;

/// The proxy `I` of the enclave at `endpoint`.
pub fn proxy_of<I: Proxy>(endpoint: Endpoint) -> I {
    I::from_enclave(Enclave::new(endpoint))
}

/// Where the methods of the trait of `I` itself go.
#[inline(always)]
pub fn target_of<I: Proxy>(enclave: &Enclave<I>) -> Target<'_, Endpoint> {
    Target::new(enclave.endpoint(), enclave.first)
}

/// A running enclave. Its proxy `I` dereferences to this; if the trait has a method of the same name as one here,
/// reach this one as `Enclave::stats(&proxy)`. It dereferences in turn to the methods of the trait's supertraits.
///
/// The enclave shuts down when the last clone of its proxy, and the last handle from it, is dropped.
pub struct Enclave<I: Ecalls> {
    others: Others<I, AsBlocking, Endpoint>,
    first: u16,
}

impl<I: Ecalls> Deref for Enclave<I> {
    type Target = Others<I, AsBlocking, Endpoint>;

    fn deref(&self) -> &Self::Target {
        &self.others
    }
}

impl<I: Ecalls> Enclave<I> {
    fn new(endpoint: Endpoint) -> Self {
        Self { first: Target::of(&endpoint, I::own()).first, others: Chain::new(endpoint) }
    }

    #[inline(always)]
    fn endpoint(&self) -> &Endpoint {
        Chain::end(&self.others)
    }

    fn with_connection<R>(&self, body: impl FnOnce(&Connection) -> R) -> Fallible<R> {
        self.endpoint().with_connection(body)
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
        let shut_down = || self.endpoint().instance().map_or(true, |instance| instance.shut_down(timeout));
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
}

impl<I: Proxy> Enclave<I> {
    /// A proxy whose calls each give up after `timeout`. A call that has not started by then is withdrawn; one
    /// that has runs on, and its result is dropped. The error says which.
    ///
    /// Such calls never run on the caller's thread, and host threads serve their OCALLs.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> I {
        proxy_of(self.endpoint().with_options(|options| options.timeout = Some(timeout)))
    }

    /// A proxy whose calls fail with [`Failure::Busy`](enclave_calls_core::error::Failure::Busy) rather than wait
    /// for a slot, to shed load.
    #[must_use]
    pub fn refusing_when_busy(&self) -> I {
        proxy_of(self.endpoint().with_options(|options| options.refuses_when_busy = true))
    }

    /// An empty batch or graph of calls, to submit in one go.
    pub fn graph(&self) -> I::Graph {
        Graph::<I>::new(self.endpoint().clone(), self.first).into()
    }

    /// A proxy for the same enclave whose calls are awaited.
    #[cfg(feature = "tokio")]
    pub fn to_async(&self) -> I::Async {
        AsyncEnclave::<I>::new(self.endpoint().clone(), self.first).into()
    }
}

impl<I: Ecalls> Clone for Enclave<I> {
    fn clone(&self) -> Self {
        Self { others: Chain::new(self.endpoint().clone()), first: self.first }
    }
}

impl<I: Ecalls> std::fmt::Debug for Enclave<I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.endpoint().fmt(f)
    }
}
