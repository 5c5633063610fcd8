//! What the user can set at a launch, with the defaults and ranges. The host's `Backend` documents each setting.

#![allow(missing_docs)]

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::time::Duration;

use enclave_calls_core::boundary::layout::{MAX_OBJECTS, MAX_SLOTS, MAX_THREADS, MAX_WORKERS, MESSAGE_LIMITS};
use enclave_calls_core::interface::Route;

use crate::placement::Affinity;

/// For an enclave that does not bring its own number of threads.
pub const DEFAULT_THREADS: usize = 16;

pub type OutputHandler = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Settings {
    pub route: Route,
    pub method_routes: Vec<(String, Route)>,
    pub threads: Option<usize>,
    pub workers: Option<usize>,
    pub host_workers: Option<usize>,
    pub caller_retries: Option<u32>,
    pub worker_retries: Option<u32>,
    pub slots: usize,
    pub message_limit: usize,
    pub task_limit: usize,
    pub object_limit: usize,
    pub memory_limit: usize,
    pub stack_size: usize,
    pub launch_timeout: Duration,
    pub transition_cost: Duration,
    pub affinity: Affinity,
    pub debuggable: bool,
    pub strict_syscalls: bool,
    pub development_stand_in: bool,
    pub on_output: Option<OutputHandler>,
    pub kill_after_timeout: Option<Duration>,
}

impl Settings {
    pub fn new() -> Self {
        Self {
            slots: 128,
            message_limit: 256 << 20,
            task_limit: 1 << 16,
            object_limit: 1 << 16,
            memory_limit: 4 << 30,
            stack_size: 2 << 20,
            launch_timeout: Duration::from_secs(60),
            ..Self::default()
        }
    }

    pub fn check_ranges(&self) -> Result<(), String> {
        let within = |name: &str, value: Option<usize>, range: RangeInclusive<usize>| match value {
            Some(value) if !range.contains(&value) => {
                Err(format!("`{name}` is {value}, but has to be from {} to {}", range.start(), range.end()))
            }
            _ => Ok(()),
        };
        within("object_limit", Some(self.object_limit), 0..=MAX_OBJECTS)?;
        within("threads", self.threads, 1..=MAX_THREADS)?;
        within("workers", self.workers, 0..=MAX_WORKERS)?;
        within("host_workers", self.host_workers, 0..=MAX_WORKERS)?;
        within("slots", Some(self.slots), 1..=MAX_SLOTS)?;
        within("message_limit", Some(self.message_limit), MESSAGE_LIMITS)?;
        within("task_limit", Some(self.task_limit), 1..=1 << 24)
    }

    /// For a backend whose transitions are real.
    pub fn refuse_transition_cost(&self) -> Result<(), String> {
        let refusal = "`transition_cost` is for the in-process backend; this one has a real transition";
        self.transition_cost.is_zero().then_some(()).ok_or_else(|| refusal.into())
    }
}

/// How long a `Supervised` handle waits before each launch: `first`, then twice as long each time up to
/// `longest`. An enclave that lives for `longest` starts the series again.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// Default: 10 ms.
    pub first: Duration,
    /// Default: 5 s.
    pub longest: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { first: Duration::from_millis(10), longest: Duration::from_secs(5) }
    }
}
