//! Messages longer than the window, which here has 16 bytes.

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::Failure;
use enclave_calls_core::protocol::Kind;

use crate::checker::{Outcomes, check, spawn};
use crate::model::{LIMIT, World, bytes, reversed};

#[test]
fn a_request_and_its_reply_wrap_around_the_window() {
    check(2, || {
        let (world, request) = (World::new(1), bytes(1, 27));
        let fallback = spawn(&world, |world| world.serve_calls(1));
        assert_eq!(world.call(0, &request), Ok(reversed(&request)));
        fallback.join().unwrap();
    });
}

#[test]
fn a_request_over_the_limit_is_skipped_and_the_slot_works_again() {
    check(1, || {
        let world = World::new(1);
        let fallback = spawn(&world, |world| world.serve_calls(2));
        let too_large = Failure::TooLarge { size: LIMIT as u64 + 1, limit: LIMIT as u64 };
        assert_eq!(world.call(0, &bytes(1, LIMIT + 1)), Err(too_large.before_running()));
        assert_eq!(world.call(0, &[1, 2]), Ok(vec![2, 1]));
        fallback.join().unwrap();
        assert_eq!(world.ran(), [[1, 2]]);
    });
}

#[test]
fn a_call_abandoned_before_it_is_all_sent_does_not_run() {
    static UNSENT: Outcomes = Outcomes::new();
    check(2, || {
        let (world, request) = (World::new(1), bytes(1, 24));
        let fallback = spawn(&world, |world| world.serve_calls(1));
        let unsent = world.post(0, Kind::Handoff, &request, |posted| {
            let mut posted = posted.fall_back();
            if posted.step(&mut Inbox::default()) {
                return false;
            }
            let unsent = UNSENT.note(posted.call.exchange.is_unsent());
            posted.call.exchange.abandon(&*world, &posted.call.link);
            assert_eq!(posted.finish().map_err(|error| error.failure().cloned()), Err(Some(Failure::TimedOut)));
            unsent
        });
        fallback.join().unwrap();
        assert_eq!(world.ran(), if unsent.unwrap() { vec![] } else { vec![request] });
    });
    UNSENT.assert_both();
}
