//! Lanes, and the plans that callers read.

use std::collections::BTreeSet;

use enclave_calls_core::boundary::layout::Hint;
use enclave_calls_core::interface::Route;
use enclave_calls_policy::constants::{FEW_OCALLS, MICRO};
use enclave_calls_policy::lanes::{Choice, LANES_PER_METHOD, differs, first_tuner, hint, lane, plan};

fn choice(route: Route, size: usize) -> Choice {
    Choice { lane: lane(0, size, true), plan: plan(route, &first_tuner(route, true, 10 * MICRO)) }
}

#[test]
fn each_size_and_kind_of_caller_has_a_lane_of_its_own_method() {
    let lanes =
        [0, 1 << 10, 100 << 10, usize::MAX].into_iter().flat_map(|size| [false, true].map(|each| lane(2, size, each)));
    assert_eq!(BTreeSet::from_iter(lanes), BTreeSet::from_iter(2 * LANES_PER_METHOD..3 * LANES_PER_METHOD));
}

#[test]
fn a_method_starts_switchless_only_where_a_transition_is_dear_and_a_worker_can_poll() {
    let starts = |(can_poll, transition)| first_tuner(Route::Auto, can_poll, transition).switchless;
    assert_eq!([(true, 10 * MICRO), (true, 100), (false, 10 * MICRO)].map(starts), [true, false, false]);
}

#[test]
fn a_plan_keeps_the_route_that_was_set() {
    let routes = [Route::Auto, Route::Switchless, Route::Ordinary, Route::CallerThread].map(|route| choice(route, 8));
    assert_eq!(routes.map(Choice::is_switchless), [true, true, false, false]);
    assert_eq!(routes.map(Choice::is_fixed), [false, true, true, true]);
    assert_eq!(routes.map(Choice::is_tied), [false, false, false, true]);
}

#[test]
fn a_call_waits_for_a_worker_to_wake_only_if_that_was_set_or_it_is_long() {
    let calls = [(Route::Auto, 8), (Route::Auto, 1 << 20), (Route::Switchless, 8)];
    assert_eq!(calls.map(|(route, size)| choice(route, size).insists()), [false, true, true]);
}

#[test]
fn an_ordinary_call_starts_to_poll_after_a_few_ocalls() {
    let polls = |route, earlier| choice(route, 8).polls_after_ocall(earlier, false);
    assert_eq!([0, FEW_OCALLS + 1].map(|earlier| polls(Route::Auto, earlier)), [false, true]);
    assert_eq!([polls(Route::Switchless, 0), polls(Route::Ordinary, 100)], [true, false]);
}

#[test]
fn the_enclave_sleeps_during_an_ocall_that_was_set_to_be_ordinary() {
    let hints = [Route::Ordinary, Route::Switchless].map(|route| hint(&first_tuner(route, true, MICRO)));
    assert!(hints == [Hint::Sleep, Hint::Worker]);
}

#[test]
fn a_plan_is_written_for_a_new_route_but_not_for_a_similar_period() {
    assert!(differs(choice(Route::Switchless, 8).plan, choice(Route::Ordinary, 8).plan));
    assert_eq!([differs(64, 100), differs(64, 128)], [false, true]);
}
