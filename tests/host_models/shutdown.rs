//! A shutdown against calls. The enclave asserts that no call runs once it has been told to drop its state, and one
//! that is posted later would never be answered.

use enclave_calls_core::interface::reserved;

use super::checker::{Outcomes, check, spawn};
use super::enclave::GRAPH_NAME;
use super::world::{REVERSE, World, channel, finish};
use crate::channel::Channel;

/// The first steps of a shutdown. Says whether it found no call left.
fn try_to_close(channel: &Channel) -> bool {
    channel.drain();
    channel.close_if_idle()
}

/// Checks that `call` is either refused and does not run, or runs all of `turns`.
fn race(admitted: &Outcomes, has_reactor: bool, turns: &[&[u8]], call: fn(&World) -> bool) {
    World::run(has_reactor, |world| {
        let closer = spawn(&world.channel, try_to_close);
        let expected = if admitted.note(call(world)) { turns } else { &[] };
        assert!(closer.join().unwrap() || world.channel.close_if_idle(), "something is left running");
        assert_eq!(world.ran(), expected);
    });
}

#[test]
fn a_blocking_call_is_refused_or_waited_for() {
    static ADMITTED: Outcomes = Outcomes::new();
    check(2, || race(&ADMITTED, false, &[b"ab"], |world| world.call(REVERSE, b"ab").is_ok()));
    ADMITTED.assert_both();
}

#[test]
fn a_future_is_refused_or_waited_for() {
    static ADMITTED: Outcomes = Outcomes::new();
    check(1, || race(&ADMITTED, true, &[b"ab"], |world| finish(world.start(REVERSE, b"ab")).is_ok()));
    ADMITTED.assert_both();
}

#[test]
fn a_graph_is_waited_for_between_its_turns() {
    static ADMITTED: Outcomes = Outcomes::new();
    check(1, || race(&ADMITTED, false, &[b"ab", &GRAPH_NAME], |world| world.call(reserved::GRAPH, b"ab").is_ok()));
    ADMITTED.assert_both();
}

#[test]
fn a_future_in_line_is_refused() {
    check(1, || {
        World::run(true, |world| {
            let _held = world.channel.line.try_acquire().unwrap();
            let closer = spawn(&world.channel, try_to_close);
            assert!(!finish(world.start(REVERSE, b"ab")).unwrap_err().may_have_run());
            assert!(!closer.join().unwrap());
        });
    });
}

#[test]
fn a_call_that_a_handler_needs_is_refused_or_waited_for() {
    static ADMITTED: Outcomes = Outcomes::new();
    check(4, || {
        let channel = channel(1);
        channel.drain();
        let closer = spawn(&channel, Channel::close_if_idle);
        let _held = channel.line.try_acquire().unwrap();
        let is_admitted = ADMITTED.note(channel.admit(true).is_ok());
        assert_ne!(closer.join().unwrap(), is_admitted);
    });
    ADMITTED.assert_both();
}
