//! Graphs share the enclave with other calls, and with each other.

use std::cell::Cell;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use enclave_calls::{CallError, Ending, Failure};

use crate::rig::{
    Case, Client, Desk, PATIENCE, Place, eventually, interrupted, join_all, on_one_thread, poll_times, refused, soon,
};

/// Runs a batch whose calls wait at the gates `first..first + len`, and counts those that succeed.
fn hold_in_a_batch(client: &Client, first: u32, len: u32) -> JoinHandle<Result<usize, CallError>> {
    client.spawn(move |client| {
        let mut batch = client.graph();
        let nodes = Vec::from_iter((first..first + len).map(|gate| batch.hold(gate, 0usize)));
        client.run(&mut batch).map(|results| nodes.iter().filter(|&&node| results.get(node) == Ok(Ok(vec![]))).count())
    })
}

/// Has the enclave learn that `hold` is quick, so that its next graphs run in order on one thread.
fn teach_that_holding_is_quick(client: &Client) {
    client.desk.open(u32::MAX);
    for _ in 0..20 {
        let mut batch = client.graph();
        let first = batch.hold(u32::MAX, 0usize);
        (0..3000).for_each(|_| _ = batch.add(1u64, 2u64));
        assert_eq!(client.run(&mut batch).unwrap().get(first), Ok(Ok(vec![])));
    }
}

on! { every_backend:
    fn a_batch_keeps_a_call_waiting_for_its_thread_or_its_slot_for_one_node(case: &Case) {
        for (threads, slots, is_known) in [(1, 128, false), (1, 128, true), (1, 1, false), (2, 1, true)] {
            let client = case.launch_with(|backend| backend.threads(threads).slots(slots));
            is_known.then(|| teach_that_holding_is_quick(&client));
            let (before, batch) = (client.desk.arrivals().len(), hold_in_a_batch(&client, 0, 6));
            for gate in 0..6 {
                eventually("the node is at its gate", || client.desk.arrivals().contains(&gate));
                let call = client.spawn(|client| call!(client.add(1, 2)));
                eventually("the call is waiting", || client.stats().in_flight + client.stats().waiting == 2);
                // A graph that has paused keeps its thread for one tick.
                std::thread::sleep(Duration::from_millis(20));
                client.desk.open(gate);
                eventually("the call is over", || call.is_finished());
                assert_eq!(call.join().unwrap(), Ok(3));
            }
            assert_eq!((batch.join().unwrap(), client.desk.arrivals().len() - before), (Ok(6), 6));
        }
    }

    fn at_the_limit_on_paused_graphs_new_ones_wait_and_calls_go_on(case: &Case) {
        let client = case.launch_with(|backend| backend.threads(1).memory_limit(32 << 20));
        let large = client.spawn(|client| {
            let mut batch = client.graph();
            (0..3u32).for_each(|gate| _ = batch.hold(gate, 0usize));
            let last = batch.is_pattern(&vec![1; 8 << 20]);
            client.run(&mut batch).unwrap().get(last)
        });
        eventually("the large batch has started", || client.desk.arrivals() == [0]);
        let held = hold_in_a_batch(&client, 10, 2);
        let hasty = hold_in_a_batch(&client.through(client.with_timeout(Duration::from_millis(300))), 20, 2);
        eventually("the others are posted", || client.stats().in_flight == 3 || hasty.is_finished());
        client.desk.open(0);
        eventually("the large batch goes on", || client.desk.arrivals().len() > 1);
        assert_eq!(hasty.join().unwrap(), refused(Failure::TimedOut));
        let call = client.spawn(|client| call!(client.add(1, 2)));
        eventually("the call is waiting", || client.stats().in_flight == 3);
        client.desk.open(1);
        assert_eq!(call.join().unwrap(), Ok(3));
        [10, 11, 2].into_iter().for_each(|gate| client.desk.open(gate));
        assert_eq!((large.join().unwrap(), held.join().unwrap()), (Ok(false), Ok(2)));
        assert_eq!(client.desk.arrivals()[..3], [0, 1, 2]);
    }

    fn threads_that_come_for_calls_do_not_stay_for_a_batch(case: &Case) {
        let client = case.launch_with(|backend| backend.threads(4));
        let batch = hold_in_a_batch(&client, 0, 100);
        eventually("the batch has started", || !client.desk.arrivals().is_empty());
        (0..100).for_each(|value| assert_eq!(call!(client.add(value, 1)), Ok(value + 1)));
        (0..100).for_each(|gate| client.desk.open(gate));
        assert_eq!(batch.join().unwrap(), Ok(100));
    }

    fn more_graphs_than_threads_and_slots_give_the_right_results(case: &Case) {
        let client = case.launch_with(|backend| backend.threads(2).slots(3));
        let chains = |caller: u64| {
            client.spawn(move |client| {
                for _ in 0..5 {
                    let mut graph = client.graph();
                    let first = graph.add(caller, 0u64);
                    let last = (0..2000).fold(first, |sum, _| (graph.bump(), graph.add(sum, 1u64)).1);
                    assert_eq!(client.run(&mut graph).unwrap().get(last), Ok(caller + 2000));
                }
            })
        };
        join_all((0..8).map(chains));
        assert_eq!(call!(client.count()), Ok(8 * 5 * 2000));
    }

    fn a_graph_that_times_out_or_meets_a_shutdown_between_two_turns_runs_to_its_end(case: &Case) {
        let client = case.launch_with(|backend| backend.slots(1).threads(1));
        let hasty = client.through(client.with_timeout(Duration::from_millis(300)));
        let batch = hold_in_a_batch(&hasty, 0, 4);
        eventually("the batch has started", || client.desk.arrivals() == [0]);
        let other = client.spawn(|client| call!(client.hold(1000, 0)));
        eventually("the other call is in line", || client.stats().waiting == 1);
        client.desk.open(0);
        assert_eq!(batch.join().unwrap(), interrupted(Failure::TimedOut));
        (1..4).for_each(|gate| client.desk.open(gate));
        eventually("the other call has started", || client.desk.arrivals().contains(&1000));
        let closer = client.spawn(|client| client.shutdown(PATIENCE));
        eventually("new calls are refused", || {
            client.with_timeout(Duration::from_millis(1)).add(1, 2).is_err_and(|error| error.ending().is_some())
        });
        client.desk.open(1000);
        assert_eq!((other.join().unwrap(), closer.join().unwrap()), (Ok(Ok(vec![])), true));
        assert_eq!(client.desk.arrivals(), [0, 1000, 1, 2, 3]);
    }

    fn a_graph_goes_on_after_a_pause_though_its_future_is_forgotten(place: &Place) {
        on_one_thread(place, |backend| async {
            let (enclave, desk) = Desk::launch_async(backend.slots(1).threads(1)).await;
            let mut graph = enclave.graph();
            (0..3u32).for_each(|gate| _ = graph.hold(gate, 0usize));
            let mut run = Box::pin(graph.run_async());
            assert!(poll_times(run.as_mut(), 1).await.is_none());
            std::mem::forget(run);
            let open = async {
                soon("the call is in line", || enclave.stats().waiting == 1).await;
                desk.open(0);
            };
            assert_eq!(tokio::join!(enclave.count(), open).0, Ok(1));
            [1, 2].into_iter().for_each(|gate| desk.open(gate));
            soon("the graph is over", || desk.arrivals() == [0, 1, 2]).await;
        });
    }

    fn a_graphs_handlers_run_on_its_callers_thread_or_on_the_librarys(case: &Case) {
        thread_local!(static USER: Cell<u32> = const { Cell::new(0) });
        let client = case.launch();
        client.desk.on_call_back(|_, _| {
            std::thread::sleep(Duration::from_micros(200));
            Ok(USER.get())
        });
        let graphs = |user: u32| {
            client.spawn(move |client| {
                USER.set(user);
                for _ in 0..10 {
                    let mut graph = client.graph();
                    let nodes = [(); 8].map(|()| graph.descend(1u32));
                    let results = client.run(&mut graph).unwrap();
                    let seen = nodes.map(|node| results.get(node).unwrap().unwrap() - 1);
                    assert!(seen.iter().all(|&seen| seen == user || seen == 0), "user {user} saw {seen:?}");
                }
            })
        };
        join_all((1..=4).map(graphs));
    }

    fn a_graph_that_waits_for_an_item_does_not_hold_up_the_graph_before_its_supply(case: &Case) {
        let client = case.launch();
        let waiting = hold_in_a_batch(&client, 0, 12);
        eventually("the first graph waits", || !client.desk.arrivals().is_empty());
        client.desk.on_call_back(|_, levels| {
            std::thread::sleep(Duration::from_millis(1));
            Ok(levels)
        });
        for _ in 0..5 {
            let mut unrelated = client.graph();
            let nodes = [(); 8].map(|()| unrelated.descend(4u32));
            let results = client.run(&mut unrelated).unwrap();
            assert!(nodes.iter().all(|&node| results.get(node) == Ok(Ok(4))));
        }
        (0..12).for_each(|gate| assert_eq!(call!(client.open_outside(gate)), Ok(Ok(()))));
        assert_eq!(waiting.join().unwrap(), Ok(12));
    }

    /// A node that started would never return.
    fn no_node_starts_after_a_nested_call_has_panicked(case: &Case) {
        let (client, (nested, outcome)) = (case.launch_with(|backend| backend.threads(1)), mpsc::channel());
        client.desk.on_call_back(move |enclave, _| nested.send(enclave.panic()).map_or(Ok(0), |()| Ok(1)));
        let runner = client.spawn(|client| {
            let mut graph = client.graph();
            let _ = (graph.descend(1u32), graph.hang());
            client.run(&mut graph).map(drop)
        });
        eventually("the graph is over", || runner.is_finished());
        for error in [outcome.recv().unwrap(), runner.join().unwrap()].map(Result::unwrap_err) {
            assert!(matches!(error.ending(), Some(Ending::Panicked { .. })), "{error}");
        }
        client.assert_uses_no_cpu();
    }
}

on! { native_backends:
    fn more_large_batches_than_threads_all_pause(case: &Case) {
        let client = case.launch_with(|backend| backend.threads(1));
        let large = |first: u32| {
            client.spawn(move |client| {
                let mut batch = client.graph();
                let start = batch.hold(first, 12usize << 20);
                batch.hold(1000, 0usize);
                client.run(&mut batch).unwrap().get(start).unwrap().unwrap().len()
            })
        };
        let batches = [0, 1, 2].map(large);
        eventually("all batches are posted", || client.stats().in_flight == 3);
        // Had one kept its thread, it would wait at the last gate, and no other would start.
        (0..3).for_each(|gate| client.desk.open(gate));
        eventually("all have started", || (0..3).all(|gate| client.desk.arrivals().contains(&gate)));
        client.desk.open(1000);
        assert_eq!(batches.map(|batch| batch.join().unwrap()), [12 << 20; 3]);
    }
}

on! { isolating_backends:
    /// The chain would take hours.
    fn no_task_starts_after_another_thread_has_overflowed_its_stack(place: &Place) {
        let client = place.launch(|backend| backend.workers(1));
        let chain = client.spawn(|client| client.chain(u64::MAX));
        eventually("a worker runs tasks", || client.stats().enclave_pool.tasks_preexecuted > 0);
        assert_eq!(client.exhaust_stack().unwrap_err().ending(), Some(&Ending::StackOverflow));
        eventually("the chain is over", || chain.is_finished());
        client.assert_uses_no_cpu();
    }
}
