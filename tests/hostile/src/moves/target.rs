//! An enclave to make calls to, with the host's half of it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::Result;
use enclave_calls::{Backend, CallError, Ending, Route};
use fastrand::Rng;
use nix::sys::signal::Signal;
use tokio::runtime::Handle;

use super::work::{AsyncOffice, Ledger, Office, WorkProxy};
use crate::PATIENCE;

/// What the handlers of one run's enclaves share.
#[derive(Clone)]
pub struct Host {
    /// Where `async` handlers run.
    pub runtime: Handle,
    /// It outlives the enclaves.
    pub ledger: Arc<Ledger>,
    /// How many numbers calls may use.
    pub ids: u64,
}

/// A running enclave.
pub struct Target {
    /// The proxy from its launch.
    pub proxy: WorkProxy,
    /// The route of all its methods.
    pub route: Route,
    /// Whether its handler is `async`.
    pub is_async: bool,
    /// Set before the run kills it.
    pub is_killed: AtomicBool,
    /// Once set, half of its handler's calls go there.
    pub other: Arc<OnceLock<WorkProxy>>,
}

impl Target {
    /// Launches it with a random route and kind of handler.
    pub fn launch(backend: Backend<WorkProxy>, host: &Host, random: &mut Rng) -> Result<Self> {
        let (route, is_async) = ([Route::Auto, Route::Switchless, Route::Ordinary][random.usize(..3)], random.bool());
        let (backend, other) = (backend.route(route).launch_timeout(PATIENCE), Arc::default());
        let clerk = |own| Clerk { own, other: Arc::downgrade(&other), ledger: host.ledger.clone() };
        let _context = host.runtime.enter();
        let proxy = match is_async {
            true => WorkProxy::launch_with(backend, |own| AsyncClerk(clerk(own))),
            false => WorkProxy::launch_with(backend, clerk),
        }?;
        proxy.open_ledger(host.ids)?;
        Ok(Self { proxy, route, is_async, is_killed: AtomicBool::new(false), other })
    }

    /// Whether the run's own signal is what ended it.
    pub fn explains(&self, cause: &Ending) -> bool {
        self.is_killed.load(SeqCst) && *cause == Ending::Killed { signal: Signal::SIGKILL as i32 }
    }
}

struct Clerk {
    own: WorkProxy,
    other: Weak<OnceLock<WorkProxy>>,
    ledger: Arc<Ledger>,
}

impl Clerk {
    /// The other enclave, if call `id` is to go there.
    fn other(&self, id: u64) -> Option<WorkProxy> {
        let goes_there = self.ledger.enter(id).count_ones().is_multiple_of(2);
        self.other.upgrade().filter(|_| goes_there)?.get().cloned()
    }
}

impl Office for Clerk {
    fn stamp(&self, id: u64, bytes: &[u8]) -> (u64, Vec<u8>) {
        (self.ledger.enter(id), bytes.to_vec())
    }

    fn descend(&self, id: u64, depth: u8) -> Result<u64, CallError> {
        self.other(id).as_ref().unwrap_or(&self.own).nest(id, depth)?
    }
}

struct AsyncClerk(Clerk);

impl AsyncOffice for AsyncClerk {
    async fn stamp(&self, id: u64, bytes: &[u8]) -> (u64, Vec<u8>) {
        tokio::task::yield_now().await;
        Office::stamp(&self.0, id, bytes)
    }

    async fn descend(&self, id: u64, depth: u8) -> Result<u64, CallError> {
        let own = self.0.own.to_async();
        match self.0.other(id) {
            Some(other) => other.to_async().nest(id, depth).await?,
            None if id.is_multiple_of(3) => {
                tokio::spawn(async move { own.nest(id, depth).await? }).await.expect("the task has not panicked")
            }
            None => own.nest(id, depth).await?,
        }
    }
}
