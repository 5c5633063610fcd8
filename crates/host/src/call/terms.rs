//! How long, and for what, a call may wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use enclave_calls_core::error::{Failure, Fallible};
use enclave_calls_core::objects::Receipt;
use enclave_calls_core::protocol::frame;
use enclave_calls_policy::constants::DEADLOCK_CHECK;
use enclave_calls_policy::deadlock::Target;

use crate::channel::PausedGraph;
use crate::connection::Connection;
use crate::deadlock::Dependency;

/// How often a call that may be in a deadlock asks again.
pub const RECHECK: Duration = Duration::from_nanos(DEADLOCK_CHECK);

/// What one proxy's calls do when they cannot finish at once.
#[derive(Clone, Default)]
pub struct Options {
    pub timeout: Option<Duration>,
    pub refuses_when_busy: bool,
    /// The proxy was given to the OCALL handler, so a handler may be waiting for its calls, whoever makes them.
    pub is_handlers: bool,
    /// Set for one call that has handles in it.
    pub receipt: Option<Arc<Receipt>>,
}

impl Options {
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.timeout.and_then(|timeout| Instant::now().checked_add(timeout))
    }

    /// Whether a call from this thread has the default [`Terms`], as far as a free slot makes a difference.
    #[inline(always)]
    pub fn are_plain(&self) -> bool {
        self.timeout.is_none() && !self.is_handlers && self.receipt.is_none() && frame::is_empty()
    }
}

/// The same for one call.
#[derive(Default)]
pub struct Terms {
    pub deadline: Option<Instant>,
    pub refuses_when_busy: bool,
    /// Set if a handler may be waiting for the call.
    pub dependency: Option<Dependency>,
    /// Set while the call is a graph that has paused: its name in the enclave.
    pub paused: Option<([u8; 8], PausedGraph)>,
    /// Has to be kept for as long as the call may run.
    pub receipt: Option<Arc<Receipt>>,
}

impl Terms {
    /// For a call that this thread is about to make.
    pub fn new(connection: &Connection, options: &Options) -> Fallible<Self> {
        Ok(Self {
            deadline: options.deadline(),
            refuses_when_busy: options.refuses_when_busy,
            dependency: Dependency::of_call(&connection.occupancy, options.is_handlers)?,
            paused: None,
            receipt: options.receipt.clone(),
        })
    }

    /// Fails if a shutdown refuses the call. It lets those through that a running call needs.
    #[inline(always)]
    pub fn admit(terms: Option<&Self>, Connection { channel, occupancy, .. }: &Connection) -> Fallible {
        let is_needed =
            |terms: &Self| terms.paused.is_some() || (terms.dependency.is_some() && occupancy.handlers() > 0);
        if channel.is_open() {
            return Ok(());
        }
        channel.admit(terms.is_some_and(is_needed))
    }

    /// For a call that finds no slot free: fails if it does not wait for one.
    pub fn check_joining(&self) -> Fallible {
        (!self.refuses_when_busy || self.paused.is_some()).then_some(()).ok_or_else(|| Failure::Busy.before_running())
    }

    /// For a call that waits for a slot: fails if it has to leave the line.
    pub fn check_in_line(&mut self, connection: &Connection) -> Fallible {
        Self::admit(Some(self), connection).and_then(|()| self.time_left()).and_then(|_| self.check_deadlock())
    }

    /// For a call that has no thread yet: fails if none can come free.
    pub fn check_deadlock(&mut self) -> Fallible {
        self.dependency.as_mut().map_or(Ok(()), Dependency::check)
    }

    /// How long a waiter may sleep before it has to check again. It fails at the deadline.
    pub fn time_left(&self) -> Fallible<Option<Duration>> {
        let until = |deadline: Instant| {
            deadline.checked_duration_since(Instant::now()).ok_or_else(|| Failure::TimedOut.before_running())
        };
        let left = self.deadline.map(until).transpose()?;
        Ok(left.into_iter().chain(self.dependency.as_ref().map(|_| RECHECK)).min())
    }
}
