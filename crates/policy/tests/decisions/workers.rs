//! When workers wake, and which callers take turns.

use enclave_calls_policy::Sample;
use enclave_calls_policy::constants::{LONGEST_WAIT, MICRO, MILLI};
use enclave_calls_policy::workers::{Pace, after_miss, another_fits, default_count, turn_length};

/// Which of these calls, each so long after the last, wakes a worker first.
fn first_to_wake(gaps: &[u64]) -> Option<usize> {
    let mut streak = 0;
    gaps.iter().position(|&gap| {
        let (next, wakes) = after_miss(streak, gap, false);
        streak = next;
        wakes
    })
}

/// The pace after so many samples of 100 calls of 100 ns, each followed by `gap`.
fn after(pace: Pace, samples: usize, gap: u64) -> Pace {
    (0..samples).fold(pace, |pace, _| {
        let end = pace.last_end + pace.in_fallbacks + 100 * (100 + gap);
        pace.after(&Sample { start: end - 100, end, calls: 100, ..Sample::default() })
    })
}

#[test]
fn only_several_dense_calls_in_a_row_wake_a_worker() {
    assert_eq!(first_to_wake(&[MILLI, MICRO, MICRO, MICRO, MICRO]), Some(3));
    assert_eq!(first_to_wake(&[MILLI, MICRO, MICRO].repeat(10)), None);
}

#[test]
fn workers_leave_a_core_for_each_caller() {
    assert_eq!([1, 2, 8, 128].map(default_count), [1, 1, 4, 8]);
    assert_eq!([(0, 2), (1, 2), (1, 4)].map(|(awake, cores)| another_fits(awake, cores)), [true, false, true]);
}

#[test]
fn only_a_thread_that_does_nothing_but_call_takes_turns() {
    let busy = after(Pace::NEW, 20, 50);
    assert!(busy.is_back_to_back() && !after(Pace::NEW, 20, 5 * MICRO).is_back_to_back());
    assert_eq!([1, 3].map(|samples| after(busy, samples, 5 * MICRO).is_back_to_back()), [true, false]);
}

#[test]
fn time_in_fall_backs_is_not_time_between_calls() {
    let falling_back = |mut pace: Pace, _| {
        pace.in_fallbacks = MILLI;
        after(pace, 1, 50)
    };
    assert!((0..20).fold(Pace::NEW, falling_back).is_back_to_back());
}

#[test]
fn a_whole_line_of_callers_has_its_turns_within_the_longest_wait() {
    const { assert!(LONGEST_WAIT < 5 * MILLI) };
    for (waiting, turns) in [(1, 1), (3, 1), (63, 1), (10_000, 1), (500, 8)] {
        assert!(turn_length(waiting, turns) * waiting.div_ceil(turns) as u64 <= LONGEST_WAIT);
    }
    assert_eq!(turn_length(1, 1), MILLI);
}
