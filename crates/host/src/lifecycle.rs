//! A running enclave, and its shutdown.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use enclave_calls_core::composition::Table;
use enclave_calls_core::error::Ending;
use enclave_calls_core::objects::Objects;

use crate::os::threads::Threads;
use crate::reactor::Reactor;

/// How long dropping the last proxy waits for the enclave to drop its state.
const DROP_TIMEOUT: Duration = Duration::from_secs(2);
/// How long threads get to notice an end that has already happened.
const NOTICE: Duration = Duration::from_millis(50);

/// What a proxy needs even when its enclave is gone.
pub struct Exports {
    pub table: Table,
    /// Those that the host has lent.
    pub objects: Objects,
}

pub struct Instance {
    pub reactor: Reactor,
    pub exports: Arc<Exports>,
    /// The host's threads for this enclave.
    pub threads: Arc<Threads>,
    #[cfg(feature = "tokio")]
    pub staging: crate::staging::Staging,
}

impl Instance {
    /// Says whether every call finished and every thread left in time.
    pub fn shut_down(&self, timeout: Duration) -> bool {
        let channel = &self.reactor.connection.channel;
        if channel.is_forked() {
            return false;
        }
        let (start, had_ended) = (Instant::now(), channel.has_ended());
        let wait_for = |timeout: Duration, is_done: &dyn Fn() -> bool| loop {
            match is_done() {
                false if start.elapsed() < timeout => {}
                is_done => return is_done,
            }
            thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(50), Duration::from_millis(5)));
        };
        channel.drain();
        let is_drained = wait_for(timeout, &|| channel.has_ended() || channel.close_if_idle());
        let is_closed = is_drained && wait_for(timeout, &|| channel.has_ended());
        let is_orderly = channel.end(Ending::ShutDown) == Ending::ShutDown || had_ended;
        wait_for(timeout.max(start.elapsed() + NOTICE), &|| self.threads.have_ended()) && is_closed && is_orderly
    }
}

/// Shuts the enclave down when its last proxy is dropped.
pub struct Owner(pub Arc<Instance>);

impl Drop for Owner {
    fn drop(&mut self) {
        // A runtime's thread must not wait.
        #[cfg(feature = "tokio")]
        if tokio::runtime::Handle::try_current().is_ok() && !self.0.reactor.connection.channel.is_forked() {
            let (instance, closer) = (self.0.clone(), crate::os::threads::named("enclave-closer"));
            if self.0.threads.spawn(closer, move || _ = instance.shut_down(DROP_TIMEOUT)).is_ok() {
                return;
            }
        }
        self.0.shut_down(DROP_TIMEOUT);
    }
}
