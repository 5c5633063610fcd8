//! What host and enclave share, and whether it is still in use: the region, the ECALL slots, and the cause of the end.

mod line;
pub mod refusals;
mod windows;

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use enclave_calls_core::boundary::layout::{Direction, FIRST_LOCAL_THREAD, MAX_WORKERS, Phase, VERSION};
use enclave_calls_core::boundary::{Geometry, Queue, Region, Waiter, WakeReason};
use enclave_calls_core::error::{CallError, Ending, Fallible, LaunchError};
use enclave_calls_core::protocol::{Lease, exit_report};
use enclave_calls_core::sync::{AtomicU64, Mutex};
use enclave_calls_policy::settings::Settings;
pub use line::{Line, Ticket};
use windows::Windows;

use crate::os::memory::Mapping;
use crate::os::{futex, process};

/// Which calls may start. It only moves on.
#[derive(Clone, Copy)]
enum Stage {
    /// Any.
    Open,
    /// Those that a running call needs, because a shutdown has begun.
    Draining,
    /// None, and none is running. The enclave drops its state.
    Closed,
    /// None, and running ones get no reply.
    Ended,
}

pub struct Channel {
    /// The backend's name.
    pub backend: &'static str,
    pub region: Region,
    pub mapping: Arc<Mapping>,
    pub message_limit: usize,
    /// How long a call may run on after its timeout, before that ends the enclave.
    pub grace: Option<Duration>,
    pub line: Line,
    pub windows: Windows,
    /// The process to kill at the end, if the enclave has one of its own.
    pub jail: process::Child,
    #[cfg(feature = "tokio")]
    pub ended: tokio::sync::Notify,
    stage: AtomicU64,
    /// Held to admit a call while draining, and to find that none is left.
    closing: Mutex<()>,
    /// Graphs that have paused and are unfinished. They are running calls that may hold no slot.
    paused_graphs: AtomicU64,
    ending: OnceLock<Ending>,
    fork_generation: u32,
}

/// Counts a graph as unfinished from its first pause.
pub struct PausedGraph(Arc<Channel>);

impl Channel {
    /// A new region, and the descriptor that a jail maps it from.
    pub fn create(
        backend: &'static str,
        geometry: Geometry,
        settings: &Settings,
    ) -> Result<(Arc<Self>, OwnedFd), LaunchError> {
        let no_memory = |error| LaunchError::system(format!("map {} bytes of shared memory", geometry.size()), error);
        let (mapping, memory) = Mapping::create(geometry).map_err(no_memory)?;
        let region = mapping.region().map_err(no_memory)?;
        let words = &region.control().settings;
        words.version.store(VERSION, Relaxed);
        words.message_limit.store(settings.message_limit as u64, Relaxed);
        words.task_limit.store(settings.task_limit as u64, Relaxed);
        words.object_limit.store(settings.object_limit as u64, Relaxed);
        words.stand_in.store(settings.development_stand_in.into(), Relaxed);
        let channel = Self {
            backend,
            message_limit: settings.message_limit,
            grace: settings.kill_after_timeout,
            line: Line::new(region.queue(Direction::Ecall)),
            windows: Windows::new(geometry),
            jail: Default::default(),
            #[cfg(feature = "tokio")]
            ended: Default::default(),
            stage: AtomicU64::new(Stage::Open as u64),
            closing: Mutex::new(()),
            paused_graphs: AtomicU64::new(0),
            ending: OnceLock::new(),
            fork_generation: process::watch_forks(),
            region,
            mapping,
        };
        Ok((Arc::new(channel), memory))
    }

    /// The region again, for an enclave in this process.
    pub fn another_view(&self) -> Result<Region, LaunchError> {
        self.mapping.region().map_err(|error| LaunchError::system("map the shared memory", error))
    }

    #[inline(always)]
    pub fn ecalls(&self) -> &Queue<'_> {
        self.region.queue(Direction::Ecall)
    }

    pub fn wake_reactor(&self) {
        futex::wake_one(self.region.control().reactor.add().address());
    }

    /// Lines up for a slot, and tells running graphs that one is wanted. `waker` has to wake a thread that will call
    /// [`Channel::leave_line`]; a future might never be polled again.
    pub fn join_line(&self, waker: Waker) -> Ticket {
        self.region.control().demand.for_slots.fetch_add(1, Relaxed);
        self.line.join(waker)
    }

    /// Gives the place up, and returns the slot if one was granted.
    pub fn leave_line(&self, ticket: Ticket) -> Option<Lease> {
        self.region.control().demand.for_slots.fetch_sub(1, Relaxed);
        self.line.leave(ticket)
    }

    /// Has to be called while the graph still holds `slot`, or a shutdown could miss it. The enclave serves that
    /// slot last, so the graph's next turn should use it again.
    pub fn note_paused_graph(self: &Arc<Self>, slot: usize) -> PausedGraph {
        self.line.prefer(slot);
        if self.paused_graphs.fetch_add(1, SeqCst) == 0 {
            self.wake_reactor();
        }
        PausedGraph(self.clone())
    }

    pub fn has_paused_graphs(&self) -> bool {
        self.paused_graphs.load(SeqCst) != 0
    }

    #[inline(always)]
    pub fn is_forked(&self) -> bool {
        process::generation() != self.fork_generation
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        !self.has_reached(Stage::Draining)
    }

    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        self.has_reached(Stage::Ended)
    }

    #[inline(always)]
    fn has_reached(&self, stage: Stage) -> bool {
        self.stage.load(SeqCst) >= stage as u64
    }

    /// Fails once running calls will get no reply.
    #[inline(always)]
    pub fn check(&self) -> Fallible {
        if self.is_forked() || self.has_ended() {
            return Err(self.error_of_the_end());
        }
        Ok(())
    }

    /// Fails if a call may not start. During a shutdown, one may if a running call needs it. It has to hold its
    /// slot by then, for the shutdown to wait for it.
    #[cold]
    pub fn admit(&self, is_needed: bool) -> Fallible {
        let _closing = self.closing.lock();
        if self.has_reached(if is_needed { Stage::Closed } else { Stage::Draining }) {
            return Err(self.error_of_the_end().never_ran());
        }
        Ok(())
    }

    /// Whether the enclave has broken the protocol, after which nothing in the region proves anything.
    pub fn is_violated(&self) -> bool {
        matches!(self.ending.get(), Some(Ending::Protocol(_)))
    }

    #[cold]
    fn error_of_the_end(&self) -> Box<CallError> {
        let cause = if self.is_forked() { Some(Ending::Forked) } else { self.ending.get().cloned() };
        cause.unwrap_or(Ending::ShutDown).after_starting()
    }

    /// Refuses new calls, and those that wait for a slot.
    pub fn drain(&self) {
        self.stage.fetch_max(Stage::Draining as u64, SeqCst);
        self.line.wake_all();
    }

    /// After [`Channel::drain`]: if no call is left, has the enclave drop its state. Says whether it did.
    pub fn close_if_idle(&self) -> bool {
        let _closing = self.closing.lock();
        let is_idle = self.line.leases.in_use() == 0 && !self.has_paused_graphs();
        if is_idle {
            self.stage.fetch_max(Stage::Closed as u64, SeqCst);
            self.region.control().settings.phase.fetch_max(Phase::Closing as u64, Relaxed);
            self.wake_servers(Direction::Ecall);
        }
        is_idle
    }

    /// Ends all calls, and returns the cause that came first.
    #[cold]
    pub fn end(&self, cause: Ending) -> Ending {
        let is_first = self.ending.set(cause).is_ok();
        self.stage.swap(Stage::Ended as u64, SeqCst);
        if is_first {
            event!(info, backend = self.backend, cause = %self.ending.wait(), "the enclave has ended");
            self.jail.kill();
            self.wake_everyone(false);
        }
        self.ending.wait().clone()
    }

    /// Ends all calls if the enclave has left a cause. A jail is only killed: its monitor ends the calls once the
    /// last output is out, which may hold the true cause.
    pub fn heed_exit_report(&self) {
        if let Some(cause) = exit_report::read(self.region.control()).filter(|_| !self.jail.kill()) {
            self.end(cause);
        }
    }

    /// Wakes whoever sleeps on a word of the region, or if `blindly` is not set, whoever says so there.
    pub fn wake_everyone(&self, blindly: bool) {
        let control = self.region.control();
        control.settings.phase.store(Phase::Ended as u64, Release);
        for direction in [Direction::Ecall, Direction::Ocall] {
            self.wake_servers(direction);
            for word in self.region.queue(direction).slots().iter().flat_map(|slot| &slot.waits.ends) {
                if word.take() != Waiter::Nobody || blindly {
                    futex::wake_all(word.0.address());
                }
            }
        }
        for events in control.lock_events.0.0.iter().chain([&*control.task_events]) {
            futex::wake_all(events.add().address());
        }
        self.wake_reactor();
        self.line.wake_all();
        #[cfg(feature = "tokio")]
        self.ended.notify_waiters();
    }

    /// Wakes the threads that serve `direction`, to see that it is over.
    fn wake_servers(&self, direction: Direction) {
        let head = self.region.queue(direction).head;
        for thread in head.threads.0[..MAX_WORKERS].iter().chain(&head.threads.0[FIRST_LOCAL_THREAD..]) {
            thread.wait.request(WakeReason::Tasks);
            futex::wake_all(thread.wait.0.address());
        }
        for events in [&*head.fallback, &*self.region.control().pauses] {
            futex::wake_all(events.add().address());
        }
    }
}

impl Drop for PausedGraph {
    fn drop(&mut self) {
        self.0.paused_graphs.fetch_sub(1, SeqCst);
    }
}
