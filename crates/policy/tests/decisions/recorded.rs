//! The tuner's decisions on the times of real calls, with their noise and outliers.

use enclave_calls_policy::Reason;
use enclave_calls_policy::constants::{MICRO, MILLI};

use crate::caller::Caller;

/// Has a caller that starts on each route replay `workload`. Returns each one's switchless share and last reason.
fn replay(workload: &str, gap: u64) -> [(f64, Reason); 2] {
    let [ordinary, switchless] = ["Ordinary", "Switchless"].map(|route| {
        let series = format!("{workload} {route} ");
        let line = include_str!("recorded.txt").lines().find_map(|line| line.strip_prefix(&series)).unwrap();
        Vec::from_iter(line.split(' ').map(|time| time.parse::<u64>().unwrap()))
    });
    [false, true].map(|starts_switchless| {
        let (mut caller, mut costs) = (Caller::starting(starts_switchless), ordinary.iter().zip(&switchless).cycle());
        let share =
            caller.call_at(5000 * MILLI, || costs.next().map(|(&first, &second)| [first, second]).unwrap(), gap);
        (share, caller.tuner.reason)
    })
}

#[test]
fn an_addition_and_a_short_echo_get_a_worker() {
    for (share, _) in ["add", "echo_1k"].into_iter().flat_map(|workload| replay(workload, 0)) {
        assert!(share > 0.95, "{share}");
    }
}

/// Whichever route it has, such calls wake no worker.
#[test]
fn the_same_addition_gets_no_trial_when_it_is_rare() {
    let [ordinary, switchless] = replay("add", 500 * MICRO);
    assert_eq!((ordinary, switchless.1), ((0.0, Reason::Sparse), Reason::Sparse));
}

#[test]
fn a_method_of_a_millisecond_gets_none() {
    for (share, reason) in replay("spin_1ms", 0) {
        assert!(share < 0.02 && reason == Reason::Long, "{share} {reason}");
    }
}
