//! Which graphs are shared among threads.

use enclave_calls_policy::constants::{MICRO, MILLI};
use enclave_calls_policy::graphs::{UNKNOWN, helpers, next_estimate};

#[test]
fn long_and_unknown_calls_are_shared_among_as_many_cores_as_they_can_use() {
    for longest in [MILLI, UNKNOWN] {
        let counts =
            [(100, 8), (3, 8), (1, 8), (100, 1), (1000, 1000)].map(|(calls, cores)| helpers(calls, longest, cores));
        assert_eq!(counts, [7, 2, 0, 0, 255]);
    }
}

#[test]
fn tiny_calls_and_short_graphs_are_not() {
    assert_eq!([helpers(1_000_000, 100, 8), helpers(4, 10 * MICRO, 8)], [0, 0]);
}

#[test]
fn one_slow_run_does_not_make_a_tiny_method_look_long_but_several_do() {
    let known = next_estimate(UNKNOWN, 100, false);
    assert_eq!(helpers(1000, next_estimate(known, 50 * MICRO, false), 8), 0);
    assert_eq!(helpers(1000, (0..4).fold(known, |known, _| next_estimate(known, 50 * MICRO, false)), 8), 7);
}
