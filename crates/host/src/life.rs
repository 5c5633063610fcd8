//! How an enclave ends: by a fault, at once, or by a shutdown, in order.

use std::sync::atomic::fence;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use enclave_calls_core::error::{CallError, Ending, Fallible};
use enclave_calls_core::protocol::bell;
use enclave_calls_core::protocol::layout::{Direction, Phase};

use crate::inside::pool;
use crate::lock;
use crate::os::{futex, process};
use crate::shared::Shared;

/// How long dropping the last proxy waits for the enclave to drop its state.
const DROP_TIMEOUT: Duration = Duration::from_secs(2);
/// How long threads get to notice an end that has already happened.
const PARTING: Duration = Duration::from_millis(50);

impl Shared {
    #[inline]
    pub fn is_forked(&self) -> bool {
        process::generation() != self.fork_generation
    }

    /// Fails once new calls are refused.
    #[inline(always)]
    pub fn admit(&self) -> Fallible {
        if self.closed.load(SeqCst) {
            return Err(self.error_of_the_end().never_ran());
        }
        Ok(())
    }

    /// Fails once running calls will get no reply.
    #[inline(always)]
    pub fn check(&self) -> Fallible {
        if self.is_forked() || self.ending.get().is_some() {
            return Err(self.error_of_the_end());
        }
        Ok(())
    }

    #[cold]
    fn error_of_the_end(&self) -> Box<CallError> {
        let cause = if self.is_forked() { Some(Ending::Forked) } else { self.ending.get().cloned() };
        cause.unwrap_or(Ending::ShutDown).after_starting()
    }

    /// Ends all calls, and returns the cause that came first.
    #[cold]
    pub fn end_with(&self, cause: Ending) -> Ending {
        if self.ending.set(cause).is_ok() {
            event!(info, backend = self.backend, cause = %self.ending.wait(), "the enclave has ended");
            self.closed.store(true, SeqCst);
            self.jail.kill();
            self.wake_everyone();
        }
        self.ending.wait().clone()
    }

    /// A jail can undo this while it lives, so it is done again after its death.
    pub fn wake_everyone(&self) {
        let control = self.region.control();
        control.settings.phase.store(Phase::Ended as u64, Release);
        // Pairs with the fence in `bell::arm`, after which a waiter checks for the end.
        fence(SeqCst);
        let is_jailed = self.inside.get().is_none();
        for queue in [Direction::Ecall, Direction::Ocall].map(|direction| self.region.queue(direction)) {
            pool::dismiss(queue);
            for bell in queue.slots().iter().flat_map(|slot| &slot.waits.bells) {
                // A jail may have cleared a sleeper's bell without waking it.
                if bell.swap(bell::AWAKE, SeqCst) != bell::AWAKE || is_jailed {
                    futex::wake_all(bell);
                }
            }
        }
        for events in [&*control.completions, &*control.task_events] {
            events.fetch_add(1, Release);
            futex::wake_all(events);
        }
        self.slots.wake_all();
        self.keeper.wake_all();
    }

    /// Says whether every call finished and every thread left in time.
    pub fn shut_down(&self, timeout: Duration) -> bool {
        if self.is_forked() {
            return false;
        }
        let start = Instant::now();
        let wait_for = |timeout: Duration, done: &dyn Fn() -> bool| {
            while !done() && start.elapsed() < timeout {
                thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(50), Duration::from_millis(5)));
            }
            done()
        };
        let has_ended = || self.ending.get().is_some();
        self.closed.store(true, SeqCst);
        self.slots.wake_all();
        let drained = wait_for(timeout, &|| has_ended() || self.slots.leases.in_use() == 0);
        if drained {
            self.region.control().settings.phase.fetch_max(Phase::Closing as u64, Relaxed);
            pool::dismiss(self.ecalls());
        }
        let closed = drained && wait_for(timeout, &has_ended);
        self.end_with(Ending::ShutDown);
        let this_thread = thread::current().id();
        let all_left = || {
            let mut threads = lock(&self.threads);
            let (left, staying): (Vec<_>, Vec<_>) = threads.drain(..).partition(|thread| thread.is_finished());
            left.into_iter().for_each(|thread| drop(thread.join()));
            *threads = staying;
            threads.iter().all(|thread| thread.thread().id() == this_thread)
        };
        wait_for(timeout.max(start.elapsed() + PARTING), &all_left) && closed
    }

    /// Starts a thread that a shutdown waits for.
    pub fn spawn(self: &Arc<Self>, name: &str, body: impl FnOnce(&Arc<Self>) + Send + 'static) -> std::io::Result<()> {
        let shared = self.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || body(&shared))?;
        lock(&self.threads).push(thread);
        Ok(())
    }
}

/// Shuts the enclave down when its last proxy is dropped.
pub struct Owner(pub Arc<Shared>);

impl Drop for Owner {
    fn drop(&mut self) {
        #[cfg(feature = "tokio")]
        if tokio::runtime::Handle::try_current().is_ok() && !self.0.is_forked() {
            // A runtime's thread must not wait.
            if self.0.spawn("enclave-closer", |shared| _ = shared.shut_down(DROP_TIMEOUT)).is_ok() {
                return;
            }
        }
        self.0.shut_down(DROP_TIMEOUT);
    }
}
