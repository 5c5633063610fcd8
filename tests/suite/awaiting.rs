//! What only awaited calls can do: share a thread, be dropped, be forgotten, and come in crowds.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use conformance_enclave::{is_pattern, pattern};
use enclave_calls::Ending;

use crate::rig::process::memory;
use crate::rig::{Desk, MIB, PATIENCE, Place, on_one_thread, poll_times, soon};

/// Counts the turns that other tasks of this runtime get.
fn count_turns() -> impl Fn() -> u64 {
    let turns = Arc::new(AtomicU64::new(0));
    let counter = turns.clone();
    tokio::spawn(async move {
        loop {
            counter.fetch_add(1, Relaxed);
            tokio::task::yield_now().await;
        }
    });
    move || turns.load(Relaxed)
}

on! { every_backend:
    /// Only the timer's task opens the gate, so a call that blocked the one thread would never end.
    fn a_timer_keeps_ticking_on_one_thread_from_launch_to_drop(place: &Place) {
        on_one_thread(place, |backend| async {
            let (enclave, desk) = Desk::launch_async(backend).await;
            enclave.promise_farewell().await.unwrap();
            let ticks = async {
                soon("the call is at its gate", || desk.arrivals() == [1]).await;
                for _ in 0..20 {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                desk.open(1);
            };
            assert_eq!(tokio::join!(enclave.hold(1, 3), ticks).0, Ok(Ok(pattern(3))));
            drop(enclave);
            soon("the enclave has dropped its state", || desk.farewells() == 1).await;
        });
    }

    fn other_tasks_get_turns_during_a_large_call_and_during_a_run_of_small_ones(place: &Place) {
        on_one_thread(place, |backend| async {
            let ((enclave, _), bytes) = (Desk::launch_async(backend).await, pattern(8 * MIB));
            let turns = count_turns();
            assert!(enclave.echo(&bytes).await.unwrap() == bytes);
            let during_large = turns();
            assert!(during_large >= 32, "{during_large} turns for 16 MiB");
            for value in 0..300 {
                assert_eq!(enclave.add(value, 1).await, Ok(value + 1));
            }
            assert!(turns() > during_large);
        });
    }

    fn a_future_dropped_at_any_stage_frees_its_slot_and_its_reply_reaches_nobody(place: &Place) {
        on_one_thread(place, |backend| async {
            let ((enclave, _), bytes) = (Desk::launch_async(backend.slots(1)).await, pattern(MIB));
            for polls in (0..12).chain((1..8).map(|step| 12 << step)) {
                let echoed = poll_times(std::pin::pin!(enclave.echo(&bytes)), polls).await;
                assert!(echoed.is_none_or(|echoed| echoed.unwrap() == bytes));
                let fetched = poll_times(std::pin::pin!(enclave.fetch_outside(MIB)), polls).await;
                assert!(fetched.is_none_or(|fetched| fetched == Ok(Ok(true))));
                poll_times(std::pin::pin!(enclave.add(0, 0)), polls).await;
                assert_eq!(enclave.add(polls as u64, 1).await, Ok(polls as u64 + 1));
            }
            assert_eq!(enclave.stats().in_flight, 0);
        });
    }

    fn a_future_dropped_before_its_call_starts_never_runs(place: &Place) {
        on_one_thread(place, |backend| async {
            let (enclave, desk) = Desk::launch_async(backend.slots(2).threads(1).workers(0)).await;
            let others = async {
                soon("the only thread is taken", || desk.arrivals() == [1]).await;
                let (mut posted, mut in_line) = (Box::pin(enclave.bump()), Box::pin(enclave.bump()));
                assert_eq!((poll_times(posted.as_mut(), 3).await, poll_times(in_line.as_mut(), 3).await), (None, None));
                assert_eq!((enclave.stats().in_flight, enclave.stats().waiting), (2, 1));
                drop((posted, in_line, enclave.bump()));
                assert_eq!((enclave.stats().in_flight, enclave.stats().waiting), (1, 0));
                desk.open(1);
            };
            assert_eq!(tokio::join!(enclave.hold(1, 0), others).0, Ok(Ok(vec![])));
            assert_eq!(enclave.count().await, Ok(1));
        });
    }

    fn a_forgotten_future_frees_its_slot_and_touches_none_of_what_it_borrowed(place: &Place) {
        on_one_thread(place, |backend| async {
            let (enclave, _) = Desk::launch_async(backend.slots(4)).await;
            for len in [1000, MIB] {
                let (mut shown, mut blank) = (pattern(len), vec![9; len]);
                let mut call = Box::pin(enclave.raise_by(&mut shown, 1, &mut blank));
                let is_pending = poll_times(call.as_mut(), 1).await.is_none();
                std::mem::forget(call);
                for value in 0..100 {
                    assert_eq!(enclave.double_outside(value).await, Ok(Ok(2 * value)));
                }
                assert!(!is_pending || is_pattern(&shown) && blank == vec![9; len]);
            }
            assert!(enclave.shutdown(PATIENCE).await);
            assert_eq!(enclave.ended().await, Ending::ShutDown);
        });
    }

    fn a_hundred_thousand_tasks_wait_their_turn_in_bounded_shared_memory(place: &Place) {
        const SLOTS: usize = 16;
        on_one_thread(place, |backend| async {
            let (enclave, _) = Desk::launch_async(backend.slots(SLOTS)).await;
            let arrivals = Arc::new(AtomicU64::new(0));
            let callers = Vec::from_iter((0..100_000).map(|_| {
                let (enclave, arrivals) = (enclave.clone(), arrivals.clone());
                tokio::spawn(async move {
                    let earlier = arrivals.fetch_add(1, Relaxed);
                    let count = enclave.bump().await.unwrap();
                    // Of those that came earlier, only the ones that hold a slot can run later.
                    assert!(count - 1 + SLOTS as u64 > earlier, "caller {earlier} jumped the queue");
                    count
                })
            }));
            let mut counts = Vec::new();
            for caller in callers {
                counts.push(caller.await.unwrap());
            }
            counts.sort_unstable();
            assert!(counts.into_iter().eq(1..=100_000));
            assert!(memory(std::process::id(), "RssShmem") < MIB);
            assert!(enclave.shutdown(PATIENCE).await);
        });
    }

    fn blocking_and_awaited_calls_share_one_enclave(place: &Place) {
        on_one_thread(place, |backend| async {
            let (enclave, _) = Desk::launch_async(backend.slots(1)).await;
            let blocking = enclave.to_blocking();
            let thread = tokio::task::spawn_blocking(move || (0..200).try_for_each(|_| blocking.bump().map(drop)));
            for _ in 0..200 {
                enclave.bump().await.unwrap();
            }
            assert_eq!((thread.await.unwrap(), enclave.count().await), (Ok(()), Ok(400)));
        });
    }
}
