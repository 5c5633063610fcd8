//! Futures on an enclave with one slot, so that a call which is never driven to its end holds up the next for good.

use enclave_calls_core::error::{Ending, Failure};
use enclave_calls_core::interface::reserved;

use super::checker::{Outcomes, check, spawn};
use super::enclave::GRAPH_NAME;
use super::world::{REVERSE, World, finish};

/// More than a window, so that somebody has to move the rest.
const LONG: &[u8] = b"abcdefghijklmnopqrstuvwx";

#[test]
fn a_future_that_is_not_polled_frees_its_slot_and_keeps_its_reply() {
    check(1, || {
        World::run(true, |world| {
            let unpolled = world.start(REVERSE, b"ab");
            assert_eq!(finish(world.start(REVERSE, b"cd")).unwrap(), b"dc");
            assert_eq!(finish(unpolled).unwrap(), b"ba");
            assert_eq!(world.ran(), [b"ab", b"cd"]);
        });
    });
}

#[test]
fn a_future_in_line_that_is_not_polled_takes_its_turn() {
    check(1, || {
        World::run(true, |world| {
            let lease = world.channel.line.try_acquire().unwrap();
            let (unpolled, awaited) = (world.start(REVERSE, b"ab"), world.start(REVERSE, b"cd"));
            world.channel.line.release(lease);
            assert_eq!(finish(awaited).unwrap(), b"dc");
            assert_eq!(finish(unpolled).unwrap(), b"ba");
        });
    });
}

#[test]
fn the_long_messages_of_a_future_that_is_not_polled_get_through() {
    check(1, || {
        World::run(true, |world| {
            let unpolled = world.start(REVERSE, LONG);
            assert_eq!(finish(world.start(REVERSE, b"cd")).unwrap(), b"dc");
            assert!(finish(unpolled).unwrap().iter().eq(LONG.iter().rev()));
        });
    });
}

#[test]
fn a_call_that_is_given_up_says_whether_it_ran_and_frees_its_slot() {
    static RAN: Outcomes = Outcomes::new();
    check(1, || {
        World::run(true, |world| {
            let error = world.start(REVERSE, b"ab").cancel(Failure::TimedOut.before_running());
            assert_eq!(finish(world.start(REVERSE, b"cd")).unwrap(), b"dc");
            let expected = &[b"ab", b"cd"][usize::from(!RAN.note(error.may_have_run()))..];
            assert_eq!(world.ran(), expected);
        });
    });
    RAN.assert_both();
}

#[test]
fn a_future_that_is_dropped_as_its_turn_comes_passes_the_slot_on() {
    check(1, || {
        World::run(true, |world| {
            let lease = world.channel.line.try_acquire().unwrap();
            let (dropped, awaited) = (world.start(REVERSE, b"ab"), world.start(REVERSE, b"cd"));
            world.channel.line.release(lease);
            drop(dropped);
            assert_eq!(finish(awaited).unwrap(), b"dc");
        });
    });
}

#[test]
fn a_graph_that_has_started_gets_its_next_turn_after_its_future_is_dropped() {
    static STARTED: Outcomes = Outcomes::new();
    check(1, || {
        World::run(true, |world| {
            let gate = world.enclave.gate.lock();
            let error = world.start(reserved::GRAPH, b"ab").cancel(Failure::TimedOut.before_running());
            drop(gate);
            while world.channel.line.leases.in_use() > 0 || world.channel.has_paused_graphs() {
                loom::thread::yield_now();
            }
            let turns = if STARTED.note(error.may_have_run()) { &[b"ab", &GRAPH_NAME[..]][..] } else { &[] };
            assert_eq!(world.ran(), turns);
        });
    });
    STARTED.assert_both();
}

#[test]
fn the_end_of_the_enclave_reaches_a_future_at_any_stage() {
    static FINISHED: Outcomes = Outcomes::new();
    check(1, || {
        World::run(true, |world| {
            let ender = spawn(world, |world| drop(world.channel.end(Ending::ShutDown)));
            let outcome = finish(world.start(REVERSE, b"ab"));
            ender.join().unwrap();
            FINISHED.note(outcome.is_ok());
            match outcome {
                Ok(reply) => assert_eq!(reply, b"ba"),
                Err(error) => assert!(error.may_have_run() || world.ran().is_empty()),
            }
        });
    });
    FINISHED.assert_both();
}
