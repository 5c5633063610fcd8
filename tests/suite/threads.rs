//! Many callers, few threads, sleeping workers and nested calls.

use std::time::{Duration, Instant};

use enclave_calls::Failure;

use crate::rig::{Case, MIB, Place, assert_mentions, join_all, refused};

/// How many of the enclave's methods may be on one stack.
const NESTING_LIMIT: u32 = 16;

on! { every_backend:
    fn an_idle_enclave_uses_no_cpu_and_wakes_for_the_next_call(case: &Case) {
        let client = case.launch();
        (0..300).for_each(|value| assert_eq!(call!(client.double_outside(value)), Ok(Ok(2 * value))));
        client.assert_uses_no_cpu();
        let pools = [client.stats().enclave_pool, client.stats().host_pool];
        assert!(pools.iter().all(|pool| pool.busy + pool.spinning == 0), "{pools:?}");
        assert_eq!(call!(client.add(1, 2)), Ok(3));
    }

    fn a_call_that_comes_as_the_worker_falls_asleep_is_not_lost(case: &Case) {
        for retries in [None, Some(0), Some(30)] {
            let client = case.launch_with(|backend| {
                retries.into_iter().fold(backend, |backend, polls| backend.worker_retries(polls))
            });
            for pause in 0..200 {
                let start = Instant::now();
                while start.elapsed() < Duration::from_micros(pause) {}
                assert_eq!(call!(client.bump()), Ok(pause + 1));
            }
        }
    }

    fn other_calls_finish_while_one_blocks(case: &Case) {
        let client = case.launch_with(|backend| backend.workers(1).host_workers(1));
        let holder = client.hold_at(1);
        (0..100).for_each(|value| assert_eq!(call!(client.double_outside(value)), Ok(Ok(2 * value))));
        assert!(!holder.is_finished());
        client.desk.open(1);
        assert_eq!(holder.join().unwrap(), Ok(Ok(vec![])));
    }

    fn each_call_of_many_callers_runs_once_and_gets_its_own_reply(case: &Case) {
        let client = case.launch_with(|backend| backend.slots(5));
        let calls = |caller: u64| {
            client.spawn(move |client| {
                let turn = |turn| {
                    assert_eq!(call!(client.double_outside(caller << 32 | turn)), Ok(Ok(caller << 33 | turn << 1)));
                    call!(client.bump()).unwrap()
                };
                Vec::from_iter((0..100).map(turn))
            })
        };
        let mut counts = join_all((0..16).map(calls)).concat();
        counts.sort_unstable();
        assert_eq!(counts, Vec::from_iter(1..=1600));
    }

    fn ten_thousand_short_lived_threads_share_two_enclave_threads(place: &Place) {
        Case::each(&place.resized(4 * MIB, 2), |case| {
            let client = case.launch_with(|backend| backend.threads(2));
            for _ in 0..200 {
                join_all((0..50).map(|_| client.spawn(|client| call!(client.bump()).unwrap())));
            }
            assert_eq!(call!(client.count()), Ok(10_000));
            let holders = [client.hold_at(1), client.hold_at(2)];
            [1, 2].into_iter().for_each(|gate| client.desk.open(gate));
            assert_eq!(join_all(holders), [Ok(Ok(vec![])), Ok(Ok(vec![]))]);
        });
    }

    fn more_workers_than_threads_are_refused_with_both_numbers(place: &Place) {
        assert_mentions(place.refusal(|backend| backend.threads(3).workers(5)), &["5 workers", "3 threads"]);
    }

    fn nested_calls_reach_the_limit_with_one_slot_and_one_thread(case: &Case) {
        let client = case.launch_with(|backend| backend.slots(1).threads(1).workers(1));
        assert_eq!(call!(client.descend(NESTING_LIMIT - 1)), Ok(Ok(NESTING_LIMIT)));
        for levels in [NESTING_LIMIT, 1000] {
            assert_eq!(call!(client.descend(levels)), Ok(refused(Failure::TooDeep { limit: NESTING_LIMIT })));
        }
        assert_eq!(call!(client.descend(1)), Ok(Ok(2)));
    }

    /// An SGX image also wipes a thread's locals at each entry, and hands its TCS to the next caller.
    fn nested_calls_finish_while_every_slot_is_taken_and_callers_change_threads(case: &Case) {
        let client = case.launch_with(|backend| backend.slots(2).threads(2).workers(1));
        let descents = |levels| {
            client.spawn(move |client| {
                (0..10).for_each(|_| assert_eq!(call!(client.descend(levels)), Ok(Ok(levels + 1))));
            })
        };
        join_all((0..8).map(descents));
    }
}
