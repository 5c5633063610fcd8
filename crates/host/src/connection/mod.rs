//! The host as a [`Side`] of the protocol: how it waits, and how it serves OCALLs.

#[cfg(feature = "tokio")]
mod async_ocalls;
mod handler;
mod ocall_threads;
mod ocalls;

use std::sync::{Arc, OnceLock};

#[cfg(feature = "tokio")]
pub use async_ocalls::{AsyncCall, AsyncServices, ServesAsync};
use enclave_calls_core::boundary::{Region, Word};
use enclave_calls_core::error::{CallError, Ending, Fallible};
use enclave_calls_core::interface::Call;
use enclave_calls_core::protocol::{Flag, Link, Side, Watch};
pub use handler::{Handler, Handlers, Served};
pub use ocall_threads::OcallThreads;

use crate::backend::Container;
use crate::channel::Channel;
use crate::deadlock::Occupancy;
use crate::os::futex;
use crate::routing::Router;
use crate::workers::Workers;

/// The parts that a call to one enclave uses. None of them knows of this.
pub struct Connection {
    pub channel: Arc<Channel>,
    pub router: Router,
    pub workers: Workers,
    pub occupancy: Occupancy,
    /// The way in for callers' own threads, if there is one.
    pub entry: Option<Arc<Container>>,
    /// Set before the first call. The handler may hold a proxy, so it is made after the connection.
    pub handler: OnceLock<Served>,
}

impl Connection {
    pub fn new(channel: Arc<Channel>, router: Router, workers: Workers, entry: Option<Arc<Container>>) -> Arc<Self> {
        let occupancy = Occupancy::new(channel.region.identity(), channel.ecalls().slots().len());
        Arc::new(Self { channel, router, workers, occupancy, entry, handler: OnceLock::new() })
    }

    /// Runs at the launch, and whenever the number of cores has changed.
    pub fn fit_to_cores(&self) {
        self.router.start(self.workers.fit_to_cores(self.router.transition()));
    }

    /// Whether a caller can run the handler on its own thread.
    #[inline(always)]
    pub fn has_blocking_handler(&self) -> bool {
        self.handler.get().is_some_and(Served::are_blocking)
    }

    /// Runs `body`, which blocks until a call is over, so that `async` handlers can run meanwhile.
    pub fn block_for_handlers<T>(&self, body: impl FnOnce() -> Fallible<T>) -> Fallible<T> {
        #[cfg(feature = "tokio")]
        if !self.has_blocking_handler() {
            return crate::runtime::block_in_place(true, body)?;
        }
        body()
    }
}

impl Side for Connection {
    #[inline]
    fn region(&self) -> &Region {
        &self.channel.region
    }

    #[inline]
    fn message_limit(&self) -> usize {
        self.channel.message_limit
    }

    #[inline(always)]
    fn dispatch(&self, link: &Link<'_>, call: Call<'_>) -> Fallible {
        ocalls::run_handler(self, link, call)
    }

    #[inline(always)]
    fn check(&self) -> Fallible {
        self.channel.check()
    }

    #[inline]
    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Fallible {
        self.check()?;
        if link.is(Flag::Eager) && self.workers.poll_for_reply(link, watch) {
            return Ok(());
        }
        link.sleep_until(watch, |word, value| self.check().map(|()| futex::sleep(word, value)))
    }

    fn wake(&self, word: &Word) {
        futex::wake_one(word.address());
    }

    fn end(&self, cause: Ending) -> Box<CallError> {
        self.channel.end(cause).after_starting()
    }
}
