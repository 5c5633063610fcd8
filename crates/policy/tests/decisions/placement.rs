//! The cores that each affinity gives out, and those that workers are kept off.

use enclave_calls_policy::placement::{Affinity, Topology, note_caller, of_caller, of_thread};

const CORES: &[usize] = &[2, 3, 6, 7];

#[test]
fn floating_pins_nothing() {
    assert_eq!((of_thread(Affinity::Floating, CORES, Some(0)), of_caller(Affinity::Floating, CORES, 0)), (None, None));
}

#[test]
fn grouping_keeps_workers_and_callers_apart_unless_there_is_one_core() {
    let halves = |cores| [of_caller(Affinity::Grouping, cores, 5), of_thread(Affinity::Grouping, cores, Some(5))];
    assert_eq!(halves(CORES), [Some(&[2, 3][..]), Some(&[6, 7])]);
    assert_eq!(halves(&[4]), [Some(&[4][..]); 2]);
}

#[test]
fn pairing_deals_workers_and_callers_over_the_cores_and_leaves_other_threads() {
    for (number, core) in [(0, 2), (3, 7), (4, 2)] {
        let pair = [of_caller(Affinity::Pairing, CORES, number), of_thread(Affinity::Pairing, CORES, Some(number))];
        assert_eq!(pair, [Some(&[core][..]); 2]);
    }
    assert_eq!(of_thread(Affinity::Pairing, CORES, None), None);
}

// Each core's `thread_siblings_list`, on machines that the hwloc project has recorded: 8em64t-4c2t, 8ia64-2s2c2t and
// 16em64t-4s2c2t-offlines, four of whose cores are offline. The hybrid one is made up.
const APART: [&str; 8] = ["0,4\n", "1,5\n", "2,6\n", "3,7\n", "0,4\n", "1,5\n", "2,6\n", "3,7\n"];
const ADJACENT: [&str; 8] = ["0-1\n", "0-1\n", "2-3\n", "2-3\n", "4-5\n", "4-5\n", "6-7\n", "6-7\n"];
const HYBRID: [&str; 8] = ["0-1\n", "0-1\n", "2-3\n", "2-3\n", "4\n", "5\n", "6\n", "7\n"];
const PARTLY_OFFLINE: [&str; 16] =
    ["0,8", "1,9", "", "3,11", "4,12", "", "6", "7,15", "0,8", "1,9", "10", "3,11", "4,12", "", "", "7,15"];
const ALL: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

fn away_from(lists: &[&str], callers: &[usize], allowed: &[usize]) -> Vec<usize> {
    Topology::new(lists).away_from(callers, allowed.iter().copied()).collect()
}

#[test]
fn a_worker_stays_off_its_callers_siblings() {
    let left = |lists: [&str; 8], callers: &[usize]| away_from(&lists, callers, &ALL);
    assert_eq!(left(APART, &[5]), [0, 2, 3, 4, 6, 7]);
    assert_eq!(left(ADJACENT, &[5, 0]), [2, 3, 6, 7]);
    assert_eq!(left(HYBRID, &[5, 0]), [2, 3, 4, 6, 7]);
    assert_eq!(left([""; 8], &[5]), [0, 1, 2, 3, 4, 6, 7]);
    let online = [0, 1, 3, 4, 6, 7, 8, 9, 10, 11, 12, 15];
    assert_eq!(away_from(&PARTLY_OFFLINE, &[6, 11], &online), [0, 1, 4, 7, 8, 9, 10, 12, 15]);
}

#[test]
fn it_takes_a_sibling_and_then_the_callers_own_core_if_there_is_no_other() {
    assert_eq!(away_from(&APART, &[0, 1, 2], &ALL), [3, 4, 5, 6, 7]);
    assert_eq!([&[1, 5][..], &[1]].map(|allowed| away_from(&APART, &[1], allowed)), [[5], [1]]);
}

#[test]
fn grouping_splits_no_physical_core_and_pairing_uses_each_before_any_twice() {
    let order = |lists, affinity| {
        let mut cores = ALL;
        Topology::new(lists).order(affinity, &mut cores);
        cores
    };
    assert_eq!(of_thread(Affinity::Grouping, &order(APART, Affinity::Grouping), Some(0)), Some(&[2, 6, 3, 7][..]));
    assert_eq!(order(ADJACENT, Affinity::Pairing), [0, 2, 4, 6, 1, 3, 5, 7]);
    assert_eq!(order(HYBRID, Affinity::Pairing), [0, 2, 4, 5, 6, 7, 1, 3]);
}

#[test]
fn callers_on_different_cores_each_move_a_worker_once() {
    let mut callers = Vec::new();
    assert_eq!([3, 0, 6, 1].repeat(100).into_iter().filter(|&core| note_caller(&mut callers, core, 8)).count(), 4);
    assert!(note_caller(&mut callers, 7, 8) && callers == [7], "a worker always has half of the cores");
}
