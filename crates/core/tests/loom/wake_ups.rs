//! No wake-up is lost.

use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::{Inbox, Waiter, WakeReason};
use enclave_calls_core::protocol::{Flag, Kind, Side, serving};

use crate::checker::{check, spawn};
use crate::model::{World, bytes, reversed};

#[test]
fn a_caller_and_a_fallback_thread_wake_each_other() {
    check(2, || {
        let world = World::new(1);
        let fallback = spawn(&world, |world| world.serve_calls(2));
        for request in [bytes(1, 8), bytes(20, 5)] {
            assert_eq!(world.call(0, &request), Ok(reversed(&request)));
        }
        fallback.join().unwrap();
    });
}

#[test]
fn one_fallback_thread_hears_of_two_callers() {
    check(1, || {
        let world = World::new(2);
        let fallback = spawn(&world, |world| world.serve_calls(2));
        let other = spawn(&world, |world| world.call(1, &[3, 4]));
        assert_eq!(world.call(0, &[1, 2]), Ok(vec![2, 1]));
        assert_eq!(other.join().unwrap(), Ok(vec![4, 3]));
        fallback.join().unwrap();
    });
}

#[test]
fn a_worker_sees_what_was_written_before_each_request() {
    check(4, || {
        let world = World::new(1);
        let worker = spawn(&world, |world| {
            let (state, mut has_heard_of_calls) = (world.queue().thread(0), false);
            let work = |for_calls: bool| {
                has_heard_of_calls |= for_calls;
                let news = state.activity.load(Relaxed);
                assert!(news >= if for_calls { 1 } else { 2 }, "a request overtook its news");
                news < 2 || !has_heard_of_calls
            };
            state.wait.serve(work, |word, value| world.futex.sleep(word, value));
        });
        let state = world.queue().thread(0);
        for (news, reason) in [(1, WakeReason::Calls), (2, WakeReason::Tasks)] {
            state.activity.store(news, Relaxed);
            state.wait.request(reason).inspect(|word| world.wake(word));
        }
        worker.join().unwrap();
    });
}

#[test]
fn the_reply_to_an_awaited_call_is_announced() {
    check(3, || {
        let world = World::new(1);
        let fallback = spawn(&world, |world| world.serve_calls(1));
        world.post(0, Kind::Handoff, &[1, 2], |posted| {
            let (mut posted, mut inbox) = (posted.fall_back(), Inbox::default());
            let is_pending = || loop {
                if posted.step(&mut inbox) {
                    break false;
                } else if posted.call.link.arm(Waiter::Reactor, posted.call.link.watch()) {
                    break true;
                }
            };
            world.region().control().reactor.serve(is_pending, |word, seen| world.futex.sleep(word, seen));
            assert_eq!(inbox.bytes(), [2, 1]);
        });
        fallback.join().unwrap();
    });
}

/// A fallback thread that does not come back from its first call, so nobody may count on it.
fn take_one_call(world: &World) {
    let mut is_free = true;
    let handle = || {
        serving::serve_waiting(world, world.queue(), 0, |link| {
            link.set(Flag::ByWorker, true);
            is_free = !world.serve(link);
            false
        });
        is_free
    };
    world.queue().head.fallback.serve(handle, |word, seen| world.futex.sleep(word, seen));
}

/// An offer asks for no fallback thread, but can be taken by one that was woken for another call.
#[test]
fn a_call_does_not_wait_behind_an_offer_that_took_its_thread() {
    check(1, || {
        let world = World::new(2);
        let fallback = [(); 2].map(|()| spawn(&world, take_one_call));
        world.futex.await_sleepers(2);
        world.post(0, Kind::Offer, &[1, 2], |offered| {
            assert_eq!(
                world.post(1, Kind::Handoff, &[3, 4], |handed| {
                    let handed = handed.fall_back();
                    loom::thread::yield_now();
                    let offered = if offered.call.is_claimed(&world.leases) { offered } else { offered.fall_back() };
                    [handed.finish(), offered.finish()]
                }),
                Some([Ok(vec![4, 3]), Ok(vec![2, 1])])
            );
        });
        fallback.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
