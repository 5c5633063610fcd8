//! A call runs once, whoever races for it.

use enclave_calls_core::protocol::{Kind, serving};

use crate::checker::{Outcomes, check, spawn};
use crate::model::{World, bytes, reversed};

/// Polls so many times without finding a call, and leaves.
fn work(world: &World, worker: usize, polls: u32) {
    serving::poll_for_calls(world.queue(), worker, |link| world.serve(link), |misses| misses < polls);
}

/// Offers a call, and runs it itself unless a worker has it. Says whether it fell back.
fn call_or_fall_back(world: &World, request: &[u8]) -> Option<bool> {
    world.post(0, Kind::Offer, request, |posted| {
        let fell_back = posted.call.withdraw(&world.leases);
        if fell_back {
            world.serve(&serving::entered(world.queue(), 0).expect("the call is there"));
        }
        assert_eq!(posted.finish(), Ok(reversed(request)));
        fell_back
    })
}

#[test]
fn a_fall_back_and_a_worker_never_both_run_a_call() {
    static FELL_BACK: Outcomes = Outcomes::new();
    check(2, || {
        let (world, requests) = (World::new(1), [bytes(1, 8), bytes(20, 8)]);
        let worker = spawn(&world, |world| work(world, 0, 2));
        for request in &requests {
            FELL_BACK.note(call_or_fall_back(&world, request).unwrap());
        }
        worker.join().unwrap();
        assert_eq!(world.ran(), requests);
    });
    FELL_BACK.assert_both();
}

#[test]
fn two_workers_never_both_run_a_call() {
    static FELL_BACK: Outcomes = Outcomes::new();
    check(2, || {
        let (world, request) = (World::new(1), bytes(1, 8));
        let workers = [0, 1].map(|worker| spawn(&world, move |world| work(world, worker, 1)));
        FELL_BACK.note(call_or_fall_back(&world, &request).unwrap());
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        assert_eq!(world.ran(), [request]);
    });
    FELL_BACK.assert_both();
}

/// In the model, a header carries one bit of its ticket, so the third call has the tag of the first.
#[test]
fn a_withdrawn_call_never_runs_even_when_its_tag_comes_round() {
    static WITHDRAWN: Outcomes = Outcomes::new();
    check(2, || {
        let (world, mut expected) = (World::new(1), Vec::new());
        let worker = spawn(&world, |world| work(world, 0, 1));
        for call in 1..=3 {
            // Lengths differ, so that a stale header would show.
            let request = bytes(10 * call, usize::from(call % 7) + 1);
            world.post(0, Kind::Offer, &request, |posted| {
                if !WITHDRAWN.note(posted.call.withdraw(&world.leases)) {
                    assert_eq!(posted.finish(), Ok(reversed(&request)));
                    expected.push(request.clone());
                }
            });
        }
        worker.join().unwrap();
        assert_eq!(world.ran(), expected);
    });
    WITHDRAWN.assert_both();
}

#[test]
fn a_slot_passes_from_one_caller_to_the_next() {
    static BOTH_CALLED: Outcomes = Outcomes::new();
    check(3, || {
        let world = World::new(1);
        let other = spawn(&world, |world| call_or_fall_back(world, &[1, 2]));
        let calls = [call_or_fall_back(&world, &[3, 4]), other.join().unwrap()].into_iter().flatten().count();
        assert_eq!(world.ran().len(), calls);
        BOTH_CALLED.note(calls == 2);
    });
    BOTH_CALLED.assert_both();
}
