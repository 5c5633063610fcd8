//! The tuner's decisions, on made-up samples.

use enclave_calls_policy::Reason;
use enclave_calls_policy::constants::{MICRO, MILLI};

use crate::caller::Caller;

#[test]
fn short_dense_calls_go_switchless_and_trials_cost_little() {
    let mut caller = Caller::starting(false);
    assert!(caller.call(2000 * MILLI, [10_100, 100], 0) > 0.99);
    assert_eq!((caller.tuner.chosen(), caller.tuner.reason), (true, Reason::Measured));
}

#[test]
fn a_long_method_goes_ordinary_without_a_trial() {
    let mut caller = Caller::starting(true);
    assert!(caller.call(2000 * MILLI, [2_010_000, 2_000_100], 0) < 0.02);
    assert_eq!(caller.tuner.reason, Reason::Long);
}

#[test]
fn sparse_calls_get_no_worker() {
    for gap in [200 * MICRO, 5 * MILLI] {
        let mut caller = Caller::starting(false);
        assert_eq!(caller.call(1000 * MILLI, [10_100, 100], gap), 0.0);
        assert_eq!(caller.tuner.reason, Reason::Sparse);
    }
}

#[test]
fn the_route_follows_a_change_either_way() {
    let mut caller = Caller::starting(true);
    for (costs, is_switchless) in [([10_100, 100], true), ([20_000, 60_000], false), ([40_000, 30_000], true)] {
        caller.call(90 * MILLI, costs, 0);
        assert_eq!(caller.tuner.chosen(), is_switchless, "{costs:?}");
        caller.call(3000 * MILLI, costs, 0);
    }
}

#[test]
fn bursts_shorter_than_an_epoch_add_up_to_a_decision() {
    let mut caller = Caller::starting(false);
    for _ in 0..20 {
        caller.call(MILLI, [10_100, 100], 0);
        caller.now += 10 * MILLI;
    }
    assert!(caller.tuner.chosen());
}

#[test]
fn a_method_that_is_rare_among_dense_calls_stays_switchless_without_a_trial() {
    let mut caller = Caller { methods: 400, ..Caller::starting(true) };
    assert!(caller.call(2000 * MILLI, [10_200, 200], 0) >= 1.0);
    assert_eq!(caller.tuner.reason, Reason::Efficient);
}

#[test]
fn a_long_call_that_is_mostly_copying_gets_its_trial() {
    let mut caller = Caller { streams: true, ..Caller::starting(false) };
    caller.call(200 * MILLI, [3_000_000, 1_500_000], 0);
    assert_eq!((caller.tuner.chosen(), caller.tuner.reason), (true, Reason::Measured));
}

#[test]
fn a_quick_method_keeps_its_worker_through_a_short_jam() {
    let mut caller = Caller::starting(true);
    caller.call(100 * MILLI, [10_100, 100], 0);
    assert!(caller.call(20 * MILLI, [10_100, 15_000], 0) >= 1.0);
    assert!(caller.call(500 * MILLI, [10_100, 15_000], 0) < 0.2);
}
