//! What the tests stand on: the matrix of backends, routes and proxies, and the host's side of the subject.

#[macro_use]
mod matrix;

mod allocator;
mod async_desk;
mod case;
mod desk;
pub mod isolation;
pub mod logger;
pub mod process;
pub mod project;

use std::fmt::Debug;
use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use async_desk::AsyncDesk;
pub use case::{
    Case, Client, Place, development_key, on_one_thread, on_one_thread_with, on_runtime, on_two_threads, unsigned_twin,
};
pub use desk::Desk;
use enclave_calls::{CallError, Failure};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

/// Longer than anything takes on a loaded machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const MIB: usize = 1 << 20;

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// [`eventually`], for a task.
pub async fn soon(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true that {what}");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Polls `future` up to `polls` times, and returns its output if it has one by then.
pub async fn poll_times<F: Future>(mut future: Pin<&mut F>, polls: usize) -> Option<F::Output> {
    for _ in 0..polls {
        if let Poll::Ready(output) = poll_fn(|context| Poll::Ready(future.as_mut().poll(context))).await {
            return Some(output);
        }
        tokio::task::yield_now().await;
    }
    None
}

pub fn join_all<T>(threads: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    Vec::from_iter(threads).into_iter().map(|thread| thread.join().unwrap()).collect()
}

/// The error of a call that failed before its method started.
pub fn refused<T>(reason: Failure) -> Result<T, CallError> {
    Err(CallError::Failed { reason, may_have_run: false })
}

/// The error of a call that failed after that.
pub fn interrupted<T>(reason: Failure) -> Result<T, CallError> {
    Err(CallError::Failed { reason, may_have_run: true })
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} should all be in: {text}");
}

/// The same `count` values in every run.
pub fn samples<T: Debug>(count: usize, strategy: impl Strategy<Value = T>) -> Vec<T> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}
