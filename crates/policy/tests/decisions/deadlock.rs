//! When a handler's call stops waiting for a thread.

use enclave_calls_policy::constants::{LONGEST_STALL, STALL_IN_A_CYCLE};
use enclave_calls_policy::deadlock::{Edge, Target, is_hopeless};

/// Its identity, its running handlers and its threads.
#[derive(Clone, Copy)]
struct Enclave(usize, usize, usize);

impl Target for Enclave {
    fn identity(&self) -> usize {
        self.0
    }

    fn handlers(&self) -> usize {
        self.1
    }

    fn capacity(&self) -> usize {
        self.2
    }
}

/// How long a call to `target` waits, given so many calls from the handlers of one enclave to another.
fn refused_after(target: Enclave, calls: &[(Enclave, Enclave, usize)]) -> u64 {
    let edges = Vec::from_iter(calls.iter().map(|&(from, to, calls)| Edge { from: from.0, to, calls }));
    [0, STALL_IN_A_CYCLE, LONGEST_STALL].into_iter().find(|&stalled| is_hopeless(&edges, &target, stalled)).unwrap()
}

const FULL: Enclave = Enclave(1, 4, 4);
const ALSO_FULL: Enclave = Enclave(2, 2, 2);
const HAS_ROOM: Enclave = Enclave(3, 1, 4);

#[test]
fn a_cycle_that_holds_every_thread_is_refused_at_once() {
    assert_eq!(refused_after(FULL, &[(FULL, FULL, 4)]), 0);
    assert_eq!(refused_after(FULL, &[(FULL, ALSO_FULL, 4), (ALSO_FULL, FULL, 2)]), 0);
}

#[test]
fn a_cycle_that_the_other_handlers_may_be_waiting_for_is_refused_soon() {
    assert_eq!(refused_after(FULL, &[(FULL, FULL, 1)]), STALL_IN_A_CYCLE);
    assert_eq!(refused_after(FULL, &[(FULL, HAS_ROOM, 1), (HAS_ROOM, FULL, 1)]), STALL_IN_A_CYCLE);
}

#[test]
fn without_a_cycle_or_with_a_free_thread_a_call_waits_longest() {
    assert_eq!(refused_after(FULL, &[(ALSO_FULL, FULL, 2)]), LONGEST_STALL);
    assert_eq!(refused_after(FULL, &[(ALSO_FULL, FULL, 2), (FULL, HAS_ROOM, 4)]), LONGEST_STALL);
    assert_eq!(refused_after(HAS_ROOM, &[(HAS_ROOM, HAS_ROOM, 4)]), LONGEST_STALL);
}
