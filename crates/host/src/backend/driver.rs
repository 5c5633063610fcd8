//! What a backend has to do.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use enclave_calls_core::boundary::layout::MAX_THREADS;
use enclave_calls_core::error::LaunchError;
use enclave_calls_policy::settings::Settings;
use nix::unistd::Pid;

use super::container::Container;
use crate::channel::Channel;
use crate::os::threads::Threads;

/// Starts enclaves of one kind.
pub trait Driver: Send + Sync {
    fn name(&self) -> &'static str;

    /// The most threads that the enclave may turn out to have, if the user sets no number.
    fn most_threads(&self) -> usize {
        MAX_THREADS / 2
    }

    /// Whether the enclave's code can start threads. Those would inherit the one core of a local thread.
    fn can_spawn(&self) -> bool {
        false
    }

    /// Starts an enclave that serves the launch's channel, and ends the channel when it ends.
    fn start(&self, launch: Launch<'_>) -> Result<Started, LaunchError>;

    /// Runs once the enclave has made its state, before the launch returns.
    fn finish_launch(&self, _: &Channel, _: &Settings) -> Result<(), LaunchError> {
        Ok(())
    }
}

pub struct Launch<'a> {
    pub channel: &'a Arc<Channel>,
    /// The channel's memory, for another process to map.
    pub memory: OwnedFd,
    pub settings: &'a Settings,
    pub counts: ThreadCounts,
    /// A method that has to run on its caller's thread.
    pub tied_method: Option<&'a str>,
    /// The threads that a shutdown waits for.
    pub threads: &'a Threads,
}

/// How many threads the user asked for.
#[derive(Clone, Copy)]
pub struct ThreadCounts {
    pub threads: Option<usize>,
    pub workers: usize,
    /// If not, `workers` is a default that gives way to a small enclave.
    pub workers_are_explicit: bool,
    pub local: usize,
    pub stack_size: usize,
}

pub struct Started {
    /// The way in for callers' own threads, if there is one.
    pub entry: Option<Arc<Container>>,
    /// The process that the enclave's threads are in.
    pub process: Pid,
}
