//! Whether a call from an OCALL handler should stop waiting for a thread.
//!
//! An enclave thread waits for each running handler. If a handler waits for a call that needs a thread, and every
//! thread waits for such a handler, nothing moves. The host cannot see what a handler waits for, as that may be a
//! lock or a channel. So the less certain a deadlock is, the longer a call waits.

use alloc::vec::Vec;

use crate::constants::{LONGEST_STALL, STALL_IN_A_CYCLE};

/// An enclave that handlers call.
pub trait Target {
    /// Tells it from others.
    fn identity(&self) -> usize;
    /// How many calls can run in it at once.
    fn capacity(&self) -> usize;
    /// How many of its own handlers are running.
    fn handlers(&self) -> usize;
}

/// The unfinished calls from the handlers of one enclave to an enclave.
pub struct Edge<T> {
    /// The identity of the first.
    pub from: usize,
    /// The second, which may be the same.
    pub to: T,
    /// How many there are.
    pub calls: usize,
}

/// For a call that is among `edges` and has no thread, when `target` has finished no call for `stalled`.
pub fn is_hopeless<T: Target>(edges: &[Edge<T>], target: &T, stalled: u64) -> bool {
    // At first, each thread of each enclave in the cycle has to have a call of its own. Later, one call may be what
    // all handlers wait for, and it may have got a thread of another enclave and wait for that one's handler.
    let is_blocked = |enclave: &T, is_in_set: &dyn Fn(usize) -> bool| {
        let leads_into_set = |edge: &&Edge<T>| edge.from == enclave.identity() && is_in_set(edge.to.identity());
        let calls: usize = edges.iter().filter(leads_into_set).map(|edge| edge.calls).sum();
        let is_full = || enclave.handlers() >= enclave.capacity();
        match stalled < STALL_IN_A_CYCLE {
            true => calls >= enclave.capacity() && is_full(),
            false => calls > 0 && (enclave.identity() != target.identity() || is_full()),
        }
    };
    if stalled >= LONGEST_STALL || !is_blocked(target, &|_| true) {
        return stalled >= LONGEST_STALL;
    }
    // What is left at the end are enclaves that wait only for each other.
    let mut set: Vec<&T> = edges.iter().map(|edge| &edge.to).collect();
    let has = |set: &[&T], identity| set.iter().any(|member| member.identity() == identity);
    while let Some(free) = set.iter().position(|member| !is_blocked(member, &|identity| has(&set, identity))) {
        set.swap_remove(free);
    }
    has(&set, target.identity())
}
