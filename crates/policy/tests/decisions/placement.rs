//! The cores that each affinity gives out.

use enclave_calls_policy::placement::Affinity;

const CORES: &[usize] = &[2, 3, 6, 7];

#[test]
fn floating_pins_nothing() {
    assert_eq!((Affinity::Floating.of_thread(CORES, Some(0)), Affinity::Floating.of_caller(CORES, 0)), (None, None));
}

#[test]
fn grouping_keeps_workers_and_callers_apart_unless_there_is_one_core() {
    let halves = |cores| [Affinity::Grouping.of_caller(cores, 5), Affinity::Grouping.of_thread(cores, Some(5))];
    assert_eq!(halves(CORES), [Some(&[2, 3][..]), Some(&[6, 7])]);
    assert_eq!(halves(&[4]), [Some(&[4][..]); 2]);
}

#[test]
fn pairing_deals_workers_and_callers_over_the_cores_and_leaves_other_threads() {
    for (number, core) in [(0, 2), (3, 7), (4, 2)] {
        let pair = [Affinity::Pairing.of_caller(CORES, number), Affinity::Pairing.of_thread(CORES, Some(number))];
        assert_eq!(pair, [Some(&[core][..]); 2]);
    }
    assert_eq!(Affinity::Pairing.of_thread(CORES, None), None);
}
