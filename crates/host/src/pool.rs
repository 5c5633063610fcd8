//! The threads that serve one direction: workers, which poll, and fallback and local threads, which never do.
//! All sleep out here, so a sleeping thread holds nothing of an SGX enclave.

use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::layout::{Direction, FIRST_LOCAL_THREAD, MAX_WORKERS, ThreadActivity};
use enclave_calls_core::boundary::{Region, Word};
use enclave_calls_core::memory::stack;

use crate::os::{futex, process, threads};

/// What a pool's threads do when they are woken.
pub trait Server {
    const DIRECTION: Direction;

    fn region(&self) -> &Region;
    fn is_over(&self) -> bool;
    /// A worker's turn. It may have been woken for tasks alone.
    fn poll_for_calls(&self, thread: usize, for_calls: bool);
    /// A fallback thread's turn.
    fn serve_waiting(&self, thread: usize);
}

/// Prepares the calling thread to be thread `number`. Those below [`MAX_WORKERS`] are workers.
pub fn set_up<S: Server>(server: &S, number: usize) {
    server.region().queue(S::DIRECTION).thread(number).id.store(nix::unistd::gettid().as_raw() as u64, Relaxed);
    process::ensure_signal_stack();
    stack::end();
}

/// The thread's body. A confined one cannot change how it is scheduled.
pub fn run<S: Server>(server: &S, number: usize, is_confined: bool) {
    let queue = server.region().queue(S::DIRECTION);
    let state = queue.thread(number);
    let turn = |job: &dyn Fn()| {
        if !server.is_over() {
            job();
            state.set(ThreadActivity::Asleep);
        }
        !server.is_over()
    };
    if number >= FIRST_LOCAL_THREAD {
        return state.wait.serve(|_| turn(&|| server.serve_waiting(number)), futex::sleep);
    } else if number >= MAX_WORKERS {
        return queue.head.fallback.serve(|| turn(&|| server.serve_waiting(number)), futex::sleep);
    }
    // Whoever wakes a worker has work of its own to finish, which the worker's polling must not hold up.
    let sleep = |word: &Word, value| match is_confined {
        true => futex::sleep(word, value),
        false => threads::sleep_without_preempting(|| futex::sleep(word, value)),
    };
    state.wait.serve(|for_calls| turn(&|| server.poll_for_calls(number, for_calls)), sleep);
}
