//! Blocking calls on the threads of a tokio runtime.

use std::time::Duration;

use conformance_enclave::{SubjectAsyncProxy, SubjectProxy, pattern};
use enclave_calls::{Backend, CallError, Failure};
use futures_util::FutureExt;
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::rig::{AsyncDesk, Desk, PATIENCE, Place, assert_mentions, on_one_thread, on_runtime, on_two_threads};

async fn await_and_now_and_then_block(backend: Backend<SubjectProxy>) {
    let ((enclave, _), mut tasks) = (Desk::launch_async(backend).await, JoinSet::new());
    for (task, enclave) in vec![enclave.clone(); 200].into_iter().enumerate() {
        tasks.spawn(async move {
            for turn in 0..10 {
                assert_eq!(enclave.double_outside(turn).await, Ok(Ok(2 * turn)));
                if (task + turn as usize).is_multiple_of(5) {
                    enclave.to_blocking().bump().unwrap();
                }
            }
        });
    }
    tasks.join_all().await;
    assert_eq!(enclave.count().await, Ok(400));
}

/// An enclave whose handler needs the runtime's timer.
async fn with_sleeping_handler(backend: Backend<SubjectProxy>) -> SubjectAsyncProxy {
    let sleep = |_, levels| async move {
        tokio::time::sleep(Duration::from_millis(2)).await;
        Ok(levels)
    };
    AsyncDesk::launch(backend, sleep).await
}

/// Makes a blocking call from each of so many tasks.
async fn block_in_tasks(enclave: &SubjectAsyncProxy, tasks: usize) -> Vec<Result<Result<u32, CallError>, CallError>> {
    JoinSet::from_iter(vec![enclave.to_blocking(); tasks].into_iter().map(|enclave| async move { enclave.descend(7) }))
        .join_all()
        .await
}

fn is_result_or_busy(outcome: &Result<Result<u32, CallError>, CallError>) -> bool {
    *outcome == Ok(Ok(7)) || outcome.as_ref().is_err_and(|error| error.failure() == Some(&Failure::Busy))
}

on! { every_backend:
    fn tasks_that_await_calls_can_also_make_blocking_ones(place: &Place) {
        on_one_thread(place, await_and_now_and_then_block);
        on_two_threads(place, await_and_now_and_then_block);
    }

    fn every_worker_of_a_runtime_can_block_on_a_call_whose_handler_is_async(place: &Place) {
        on_two_threads(place, |backend| async {
            assert_eq!(block_in_tasks(&with_sleeping_handler(backend).await, 40).await, vec![Ok(Ok(7)); 40]);
        });
    }

    fn the_only_thread_of_the_handlers_runtime_is_told_that_it_cannot_block(place: &Place) {
        on_one_thread(place, |backend| async {
            let enclave = with_sleeping_handler(backend).await;
            let error = enclave.to_blocking().descend(7).unwrap_err();
            assert_mentions(&error, &["await the call", "did not run"]);
            assert_eq!(error.failure(), Some(&Failure::WouldDeadlock));
            assert_eq!(enclave.descend(7).await, Ok(Ok(7)));
        });
    }

    /// With a timeout, a host thread runs the first enclave's handler.
    fn so_is_one_that_blocks_on_another_enclave_whose_handler_needs_it(place: &Place) {
        on_one_thread(place, |backend| async {
            let (inner, (outer, desk)) = (with_sleeping_handler(backend.clone()).await, Desk::launch_async(backend).await);
            desk.on_call_back(move |_, levels| inner.to_blocking().descend(levels)?);
            let error = outer.to_blocking().with_timeout(PATIENCE).descend(7).unwrap().unwrap_err();
            assert_eq!(error.failure(), Some(&Failure::WouldDeadlock));
            assert_eq!(outer.descend(7).await, Ok(Ok(7)));
        });
    }

    fn a_blocking_shutdown_in_a_task_lets_running_handlers_finish(place: &Place) {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1);
        on_runtime(builder, place, |backend| async {
            let (shut_down, mut shutdowns) = mpsc::unbounded_channel();
            let shut_down_meanwhile = move |enclave: SubjectAsyncProxy, levels| {
                shut_down.send(tokio::spawn(async move { enclave.to_blocking().shutdown(PATIENCE) })).unwrap();
                tokio::time::sleep(Duration::from_millis(20)).map(move |()| Ok(levels))
            };
            let enclave = AsyncDesk::launch(backend, shut_down_meanwhile).await;
            assert_eq!(enclave.descend(7).await, Ok(Ok(7)));
            assert!(shutdowns.recv().await.unwrap().await.unwrap());
        });
    }
}

on! { native_backends:
    fn a_long_reply_needs_no_thread_of_the_blocking_pool(place: &Place) {
        let mut builder = Builder::new_multi_thread();
        builder.max_blocking_threads(1);
        on_runtime(builder, place, |backend| async {
            let enclave = Desk::launch_async(backend).await.0;
            let in_the_pool = move || Handle::current().block_on(enclave.echo(&pattern(1 << 20)));
            assert!(tokio::task::spawn_blocking(in_the_pool).await.unwrap() == Ok(pattern(1 << 20)));
        });
    }

    fn more_blocked_tasks_than_a_runtime_has_threads_for_get_results_or_busy(place: &Place) {
        for (pool, tasks) in [(512, 1000), (2, 6)] {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(2).max_blocking_threads(pool);
            on_runtime(builder, place, |backend| async move {
                let outcomes = block_in_tasks(&with_sleeping_handler(backend).await, tasks).await;
                assert!(outcomes.iter().all(is_result_or_busy), "{outcomes:?}");
            });
        }
    }
}
