//! No wake-up is lost.

use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::protocol::{bell, Flag, Kind, Side};

use crate::model::{bytes, check, reversed, spawn, World};

#[test]
fn a_caller_and_a_relief_thread_wake_each_other() {
    check(2, || {
        let world = World::new(1);
        let relief = spawn(&world, |world| world.relieve(2));
        for request in [bytes(1, 8), bytes(20, 5)] {
            assert_eq!(world.call(0, &request), Ok(reversed(&request)));
        }
        relief.join().unwrap();
    });
}

#[test]
fn one_relief_thread_hears_of_two_callers() {
    check(1, || {
        let world = World::new(2);
        let relief = spawn(&world, |world| world.relieve(2));
        let other = spawn(&world, |world| world.call(1, &[3, 4]));
        assert_eq!(world.call(0, &[1, 2]), Ok(vec![2, 1]));
        assert_eq!(other.join().unwrap(), Ok(vec![4, 3]));
        relief.join().unwrap();
    });
}

#[test]
fn a_worker_sees_what_was_written_before_each_summons() {
    check(4, || {
        let world = World::new(1);
        let worker = spawn(&world, |world| {
            let (post, mut heard) = (world.queue().post(0), 0);
            let work = |reasons| {
                heard |= reasons & (bell::FOR_CALLS | bell::FOR_TASKS);
                assert!(post.state.load(Relaxed) >= heard & bell::FOR_TASKS, "a summons overtook its news");
                heard != bell::FOR_CALLS | bell::FOR_TASKS
            };
            bell::attend(&post.bell, work, |word, value| world.futex.sleep(word, value));
        });
        let post = world.queue().post(0);
        for reason in [bell::FOR_CALLS, bell::FOR_TASKS] {
            post.state.store(reason, Relaxed);
            if bell::summon(&post.bell, reason) {
                world.wake(&post.bell);
            }
        }
        worker.join().unwrap();
    });
}

#[test]
fn the_reply_to_an_awaited_call_is_announced() {
    check(3, || {
        let world = World::new(1);
        let relief = spawn(&world, |world| world.relieve(1));
        world.post(0, Kind::Handoff, &[1, 2], |posted| {
            let (mut posted, mut inbox) = (posted.call_relief(), Inbox::default());
            let is_pending = || loop {
                if posted.step(&mut inbox) {
                    break false;
                } else if bell::arm(posted.link.bell(), bell::AWAITED, posted.link.watch()) {
                    break true;
                }
            };
            bell::serve_events(&world.region().control().completions, is_pending, |word, seen| {
                world.futex.sleep(word, seen)
            });
            assert_eq!(inbox.bytes(), [2, 1]);
        });
        relief.join().unwrap();
    });
}

/// A relief thread that does not come back from its first call, so nobody may count on it.
fn take_one_call(world: &World) {
    let mut is_free = true;
    let handle = || {
        world.queue().relieve(world, 0, |link| {
            link.set(Flag::ByWorker, true);
            is_free = !world.serve(link);
            false
        });
        is_free
    };
    bell::serve_events(&world.queue().head.relief, handle, |word, seen| world.futex.sleep(word, seen));
}

/// An offer asks for no relief thread, but can be taken by one that was woken for another call.
#[test]
fn a_call_does_not_wait_behind_an_offer_that_took_its_thread() {
    check(1, || {
        let world = World::new(2);
        let relief = [(); 2].map(|()| spawn(&world, take_one_call));
        world.futex.await_sleepers(2);
        world.post(0, Kind::Offer, &[1, 2], |offered| {
            assert_eq!(
                world.post(1, Kind::Handoff, &[3, 4], |handed| {
                    let handed = handed.call_relief();
                    loom::thread::yield_now();
                    let offered = if world.leases.is_claimed(offered.link) { offered } else { offered.call_relief() };
                    [handed.finish(), offered.finish()]
                }),
                Some([Ok(vec![4, 3]), Ok(vec![2, 1])])
            );
        });
        relief.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
