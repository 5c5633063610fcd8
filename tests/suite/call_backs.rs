//! Calls from OCALL handlers that need a thread of their own. They run or get `Busy`, and never hang.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use conformance_enclave::{SubjectAsyncProxy, SubjectProxy};
use enclave_calls::{CallError, Ending, Failure, Route};
use tokio::sync::{Barrier, Mutex, Notify};
use tokio::task::JoinSet;

use crate::rig::{
    AsyncDesk, Case, PATIENCE, Place, eventually, join_all, on_one_thread, on_two_threads, refused, soon,
};

#[track_caller]
fn assert_results_or_busy(outcomes: &[Result<u32, CallError>], result: u32) {
    assert!(outcomes.iter().all(|outcome| [Ok(result), refused(Failure::Busy)].contains(outcome)), "{outcomes:?}");
}

async fn descend_from_tasks(
    enclaves: impl Iterator<Item = SubjectAsyncProxy>,
    levels: u32,
) -> Vec<Result<u32, CallError>> {
    JoinSet::from_iter(enclaves.map(|enclave| async move { enclave.descend(levels).await.unwrap() })).join_all().await
}

on! { every_backend:
    fn async_handlers_call_back_from_spawned_tasks(place: &Place) {
        on_two_threads(place, |backend| async {
            // The first handlers wait for each other, so that every thread is taken when they call back.
            let (barrier, enclave) = (Arc::new(Barrier::new(4)), backend.threads(4));
            let enclave = AsyncDesk::launch(enclave, move |enclave, levels| {
                let barrier = barrier.clone();
                async move {
                    let _ = tokio::time::timeout(Duration::from_millis(20), barrier.wait()).await;
                    tokio::spawn(async move { enclave.descend(levels).await? }).await.unwrap()
                }
            });
            let outcomes = descend_from_tasks(vec![enclave.await; 32].into_iter(), 1).await;
            assert_results_or_busy(&outcomes, 2);
            assert!(outcomes.contains(&Ok(2)));
        });
    }

    /// One call-back is all that the host sees, while the other handlers wait for the lock.
    fn a_handler_calls_back_while_it_holds_a_lock_that_the_others_wait_for(place: &Place) {
        on_one_thread(place, |backend| async {
            let lock = Arc::new(Mutex::new(()));
            let enclave = AsyncDesk::launch(backend.threads(2), move |enclave, levels| {
                let lock = lock.clone();
                async move {
                    let _held = lock.lock().await;
                    enclave.descend(levels).await?
                }
            });
            assert_results_or_busy(&descend_from_tasks(vec![enclave.await; 5].into_iter(), 1).await, 2);
        });
    }

    fn a_blocking_handler_calls_back_from_another_thread(case: &Case) {
        let client = case.launch_with(|backend| backend.threads(1));
        client.desk.on_call_back(|enclave, levels| std::thread::scope(|scope| scope.spawn(|| enclave.descend(levels)?).join().unwrap()));
        assert_eq!(call!(client.descend(1)), Ok(refused(Failure::Busy)));
        assert_eq!(call!(client.add(1, 2)), Ok(3));
    }

    fn the_blocking_handlers_of_two_enclaves_call_each_other(case: &Case) {
        let clients = [(); 2].map(|()| case.launch());
        for (client, other) in clients.iter().zip(clients.iter().rev()) {
            let other = SubjectProxy::clone(other);
            client.desk.on_call_back(move |_, levels| {
                std::thread::sleep(Duration::from_millis(1));
                other.descend(levels)?
            });
        }
        let callers = clients.iter().cycle().take(48).map(|client| client.spawn(|client| call!(client.descend(2)).unwrap()));
        assert_results_or_busy(&join_all(callers), 3);
        assert_eq!(clients[0].descend(2), Ok(Ok(3)));
        assert!(clients.iter().all(|client| client.shutdown(PATIENCE)));
    }

    fn the_async_handlers_of_two_enclaves_call_each_other(place: &Place) {
        on_two_threads(place, |backend| async move {
            let both = Arc::new([(); 2].map(|()| OnceLock::<SubjectAsyncProxy>::new()));
            for side in [0, 1] {
                let known = both.clone();
                let enclave = AsyncDesk::launch(backend.clone(), move |_, levels| {
                    let other = known[1 - side].wait().clone();
                    async move {
                        tokio::time::sleep(Duration::from_millis(1)).await;
                        other.descend(levels).await?
                    }
                });
                both[side].set(enclave.await).unwrap();
            }
            let enclaves = both.iter().map(|enclave| enclave.wait().clone());
            assert_results_or_busy(&descend_from_tasks(enclaves.clone().cycle().take(64), 2).await, 3);
            for enclave in enclaves {
                assert!(enclave.shutdown(PATIENCE).await);
            }
        });
    }

    fn a_handlers_call_to_a_busy_enclave_waits_its_turn_where_there_is_no_cycle(case: &Case) {
        let [first, second] = [4, 1].map(|threads| case.launch_with(|backend| backend.threads(threads)));
        let inner = SubjectProxy::clone(&second);
        first.desk.on_call_back(move |_, levels| inner.descend(levels)?);
        second.desk.on_call_back(|_, levels| {
            std::thread::sleep(Duration::from_millis(5));
            Ok(levels)
        });
        let callers = (0..8).map(|_| first.spawn(|client| call!(client.descend(2))));
        assert_eq!(join_all(callers), vec![Ok(Ok(2)); 8]);
    }

    fn a_shutdown_lets_a_running_calls_async_handler_call_back(place: &Place) {
        on_one_thread(place, |backend| async {
            let go = Arc::new(Notify::new());
            let gate = go.clone();
            let enclave = AsyncDesk::launch(backend, move |enclave, levels| {
                let gate = gate.clone();
                async move {
                    gate.notify_one();
                    soon("the shutdown has begun", || Arc::strong_count(&gate) == 2).await;
                    enclave.descend(levels).await?
                }
            });
            let enclave = enclave.await;
            let shut_down = async {
                go.notified().await;
                let refuse = async {
                    while enclave.add(1, 2).await.is_ok() {}
                    drop(go);
                };
                tokio::join!(enclave.shutdown(PATIENCE), refuse).0
            };
            assert_eq!(tokio::join!(enclave.descend(1), shut_down), (Ok(Ok(2)), true));
            assert_eq!(enclave.ending(), Some(Ending::ShutDown));
        });
    }
}

on! { native_backends:
    /// The host cannot know that the spawned task works for a handler, so it sees no cycle.
    fn a_cycle_through_a_task_with_a_proxy_of_its_own_ends_with_busy(place: &Place) {
        let [first, second] = [(); 2].map(|()| place.launch(|backend| backend.threads(1)));
        let [to_first, to_second] = [&first, &second].map(|client| SubjectProxy::clone(client));
        first.desk.on_call_back(move |_, levels| std::thread::scope(|scope| scope.spawn(|| to_second.descend(levels)?).join().unwrap()));
        second.desk.on_call_back(move |_, levels| to_first.descend(levels)?);
        assert_eq!(first.descend(2), Ok(refused(Failure::Busy)));
        assert!(first.shutdown(PATIENCE) && second.shutdown(PATIENCE));
    }
}

on! { unjailed_backends:
    fn a_call_back_that_is_tied_to_its_thread_gets_busy_too(place: &Place) {
        let client = place.launch(|backend| backend.threads(2).route(Route::CallerThread));
        let holder = client.hold_at(1);
        client.desk.on_call_back(|enclave, levels| std::thread::scope(|scope| scope.spawn(|| enclave.descend(levels)?).join().unwrap()));
        assert_eq!(client.descend(1), Ok(refused(Failure::Busy)));
        client.desk.open(1);
        eventually("the other call is over", || holder.is_finished());
        assert_eq!(client.descend(1), Ok(Ok(2)));
    }
}
