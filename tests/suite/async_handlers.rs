//! OCALL handlers that are `async fn`.

use conformance_enclave::{SubjectAsyncProxy, SubjectProxy, pattern};
use enclave_calls::{Backend, Failure};

use crate::rig::{AsyncDesk, MIB, PATIENCE, Place, assert_mentions, eventually, interrupted, on_one_thread, refused};

async fn launch(backend: Backend<SubjectProxy>, quorum: usize) -> SubjectAsyncProxy {
    SubjectProxy::launch_async_with(backend, move |proxy| AsyncDesk::new(proxy, quorum)).await.unwrap()
}

on! { every_backend:
    fn values_and_buffers_of_any_size_pass_through_an_async_handler(place: &Place) {
        on_one_thread(place, |backend| async {
            let enclave = launch(backend.message_limit(4 * MIB), 1).await;
            for len in [0, 52, 53, 9000, 256 << 10, 3 * MIB] {
                assert_eq!(enclave.reflect_outside(len).await, Ok(Ok(true)), "{len} bytes");
            }
            assert_eq!(enclave.raise_outside(&[1, 2]).await, Ok(Ok([vec![3, 3], vec![2, 1]])));
            assert_mentions(
                enclave.fetch_outside(5 * MIB).await.unwrap().unwrap_err(),
                &["over the limit", "may have run"],
            );
            let blocking = enclave.to_blocking();
            assert_eq!(tokio::task::spawn_blocking(move || blocking.double_outside(4)).await.unwrap(), Ok(Ok(8)));
            assert!(enclave.shutdown(PATIENCE).await);
        });
    }

    fn several_handlers_wait_at_once_on_one_thread(place: &Place) {
        on_one_thread(place, |backend| async {
            let enclave = launch(backend.host_workers(1), 3).await;
            let outcomes = tokio::join!(enclave.hold(0, 1), enclave.hold(0, 2), enclave.hold(0, 3));
            assert_eq!(<[_; 3]>::from(outcomes), [1, 2, 3].map(|len| Ok(Ok(pattern(len)))));
        });
    }

    fn an_async_handler_that_panics_fails_its_ocall_and_nothing_else(place: &Place) {
        on_one_thread(place, |backend| async {
            let enclave = launch(backend, 1).await;
            assert_eq!(enclave.upset_outside().await, Ok(interrupted(Failure::HandlerPanicked)));
            assert_eq!(enclave.double_outside(4).await, Ok(Ok(8)));
        });
    }

    fn an_async_handler_calls_back_until_threads_run_out_and_is_then_refused(place: &Place) {
        on_one_thread(place, |backend| async {
            let enclave = launch(backend.threads(4), 1).await;
            assert_eq!(enclave.descend(3).await, Ok(Ok(4)));
            assert_eq!(enclave.descend(4).await, Ok(refused(Failure::Busy)));
        });
    }

    fn call_backs_from_async_handlers_do_not_deadlock_when_every_slot_or_thread_is_taken(place: &Place) {
        for (slots, threads) in [(2, 8), (16, 2)] {
            on_one_thread(place, |backend| async {
                let (enclave, mut callers) =
                    (launch(backend.slots(slots).threads(threads), 1).await, tokio::task::JoinSet::new());
                for enclave in vec![enclave; 8] {
                    callers.spawn(async move { enclave.descend(1).await.unwrap() });
                }
                let outcomes = tokio::time::timeout(PATIENCE, callers.join_all()).await.expect("a deadlock");
                assert!(
                    outcomes.iter().all(|outcome| [Ok(2), refused(Failure::Busy)].contains(outcome)),
                    "{outcomes:?}"
                );
            });
        }
    }

    fn ocalls_fail_once_their_runtime_is_gone(place: &Place) {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let enclave = runtime.block_on(launch(place.backend(), 2)).to_blocking();
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| enclave.hold(0, 0));
            eventually("the handler has started", || runtime.metrics().num_alive_tasks() == 1);
            drop(runtime);
            assert_eq!(waiting.join().unwrap(), Ok(interrupted(Failure::HandlerPanicked)));
        });
        assert_eq!((enclave.double_outside(1), enclave.add(1, 2)), (Ok(interrupted(Failure::HandlerPanicked)), Ok(3)));
    }

    fn an_async_handler_outside_a_runtime_is_refused(place: &Place) {
        let launched =
            SubjectProxy::launch_with(place.backend(), |proxy| AsyncDesk::new(proxy.to_async(), 1));
        assert_mentions(launched.unwrap_err(), &["tokio runtime", "launch_async"]);
    }
}
