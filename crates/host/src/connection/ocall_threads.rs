//! The host's own threads, for OCALLs that no waiting caller serves.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::Region;
use enclave_calls_core::boundary::layout::{Direction, MAX_THREADS, MAX_WORKERS};
use enclave_calls_core::error::LaunchError;
use enclave_calls_core::protocol::{self, Link, serving};

use super::Connection;
use crate::os::threads::{Threads, named};
use crate::pool::{self, Server};

const STACK_SIZE: usize = 2 << 20;

/// One handler may wait for another, so each OCALL needs a thread. A fallback thread that is the last to take one
/// starts another.
pub struct OcallThreads {
    connection: Arc<Connection>,
    threads: Arc<Threads>,
    /// Fallback threads, and those of them that are in a handler.
    started: AtomicUsize,
    busy: AtomicUsize,
}

impl OcallThreads {
    pub fn start(connection: Arc<Connection>, threads: Arc<Threads>) -> Result<(), LaunchError> {
        let workers = connection.workers.count(Direction::Ocall);
        let this = Arc::new(Self { connection, threads, started: 1.into(), busy: 0.into() });
        (0..workers).chain([MAX_WORKERS]).try_for_each(|number| this.spawn(number))
    }

    fn spawn(self: &Arc<Self>, number: usize) -> Result<(), LaunchError> {
        let this = self.clone();
        self.threads.spawn(named("enclave-ocalls").stack_size(STACK_SIZE), move || {
            this.connection.workers.placement.pin_host_thread(number);
            pool::set_up(&this, number);
            pool::run(&this, number, false);
        })
    }

    /// If no thread can be started, the next OCALL waits for one of the others.
    fn keep_one_free(self: &Arc<Self>, busy: usize) {
        let most = self.region().geometry().0[Direction::Ocall as usize].min(MAX_THREADS);
        let one_more = |started: usize| (started <= busy && started < most).then_some(started + 1);
        if let Ok(number) = self.started.try_update(Relaxed, Relaxed, one_more) {
            self.spawn(MAX_WORKERS + number).unwrap_or_else(|_| _ = self.started.fetch_sub(1, Relaxed));
        }
    }

    fn serve(&self, link: &Link<'_>) -> bool {
        let Connection { channel, handler, .. } = &*self.connection;
        #[cfg(feature = "tokio")]
        let spawned =
            handler.get().and_then(|all| all.spawner.as_ref()?.serve(&self.connection, link, &all.blocking.peer));
        #[cfg(not(feature = "tokio"))]
        let spawned = handler.get().and(None);
        let served = spawned.unwrap_or_else(|| protocol::serve(&*self.connection, link));
        channel.windows.note(channel, link);
        served.is_ok() && !channel.has_ended()
    }
}

impl Server for Arc<OcallThreads> {
    const DIRECTION: Direction = Direction::Ocall;

    fn region(&self) -> &Region {
        &self.connection.channel.region
    }

    fn is_over(&self) -> bool {
        self.connection.channel.has_ended()
    }

    fn poll_for_calls(&self, thread: usize, _: bool) {
        self.connection.workers.placement.free_host_worker();
        let polls = self.connection.workers.polls.worker.load(Relaxed);
        let stays = |misses| misses < polls && !self.is_over();
        serving::poll_for_calls(self.region().queue(Direction::Ocall), thread, |link| self.serve(link), stays);
    }

    fn serve_waiting(&self, thread: usize) {
        serving::serve_waiting(&*self.connection, self.region().queue(Direction::Ocall), thread, |link| {
            self.keep_one_free(self.busy.fetch_add(1, Relaxed) + 1);
            let goes_on = self.serve(link);
            self.busy.fetch_sub(1, Relaxed);
            goes_on
        });
    }
}
