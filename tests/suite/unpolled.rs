//! A call goes on, and holds up no other, while its future is not polled.

use std::sync::Arc;
use std::time::Duration;

use conformance_enclave::{heap, is_pattern, pattern};
use futures_util::{StreamExt, stream};

use crate::rig::{Desk, MIB, Place, on_one_thread, poll_times, soon};

on! { every_backend:
    fn a_small_call_finishes_in_the_body_of_a_buffered_stream_of_long_ones(place: &Place) {
        on_one_thread(place, |backend| async {
            let ((enclave, _), bytes) = (Desk::launch_async(backend).await, pattern(MIB));
            let mut replies = stream::iter(0..64).map(|_| enclave.produce(MIB)).buffered(32);
            while let Some(reply) = replies.next().await {
                assert!(reply.unwrap() == bytes);
                assert_eq!(enclave.add(1, 2).await, Ok(3));
            }
            let mut checks = stream::iter(0..64).map(|_| enclave.is_pattern(&bytes)).buffered(32);
            while let Some(check) = checks.next().await {
                assert_eq!((check, enclave.is_pattern(&bytes).await), (Ok(true), Ok(true)));
            }
            assert_eq!(enclave.count().await, Ok(3 * 64));
        });
    }

    fn a_call_finishes_in_the_body_of_a_stream_that_is_wider_than_the_slots(place: &Place) {
        on_one_thread(place, |backend| async {
            let (enclave, desk) = Desk::launch_async(backend).await;
            desk.on_call_back(|_, levels| {
                std::thread::sleep(Duration::from_millis(1));
                Ok(levels)
            });
            let mut slow = stream::iter(1..=300).map(|levels| enclave.descend(levels)).buffered(200).zip(stream::iter(1..));
            while let Some((result, levels)) = slow.next().await {
                assert_eq!((result, enclave.add(1, 2).await), (Ok(Ok(levels)), Ok(3)));
            }
        });
    }

    fn calls_finish_and_keep_their_results_after_their_futures_were_polled_once(place: &Place) {
        on_one_thread(place, |backend| async {
            let (enclave, _) = Desk::launch_async(backend.slots(2).threads(1)).await;
            let requests = [8, 1000, 200_000, 8, 1000].map(pattern);
            let mut calls = Vec::from_iter(requests.iter().map(|bytes| Box::pin(enclave.echo(bytes))));
            let mut long_replies = [(); 3].map(|()| Box::pin(enclave.produce(MIB)));
            for call in &mut long_replies {
                assert!(poll_times(call.as_mut(), 1).await.is_none());
            }
            let mut early = Vec::new();
            for call in &mut calls {
                early.push(poll_times(call.as_mut(), 1).await);
            }
            soon("every slot is free", || (enclave.stats().in_flight, enclave.stats().waiting) == (0, 0)).await;
            assert_eq!(enclave.count().await, Ok(3));
            for ((call, early), bytes) in calls.into_iter().zip(early).zip(&requests) {
                let echoed = if let Some(echoed) = early { echoed } else { call.await };
                assert!(echoed.unwrap() == *bytes);
            }
            for call in long_replies {
                assert!(is_pattern(&call.await.unwrap()));
            }
        });
    }

    fn a_long_buffer_is_unchanged_or_whole_whenever_its_future_is_dropped(place: &Place) {
        on_one_thread(place, |backend| async {
            let (enclave, _) = Desk::launch_async(backend).await;
            let mut changed_though_dropped = 0;
            // The last polls of a call are those that fill its buffers.
            for polls in 1.. {
                let (mut shown, mut blank) = (vec![1; MIB], vec![9; MIB]);
                let mut call = Box::pin(enclave.raise_by(&mut shown, 1, &mut blank));
                let mut outcome = None;
                for _ in 0..polls {
                    outcome = poll_times(call.as_mut(), 1).await;
                    if outcome.is_some() {
                        break;
                    }
                    soon("the call is over or has yet to start", || enclave.stats().in_flight == 0).await;
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                drop(call);
                let is_whole = shown == [2; MIB] && blank == [1; MIB];
                assert!(is_whole || (shown == [1; MIB] && blank == [9; MIB]), "half filled after {polls} polls");
                changed_though_dropped += usize::from(is_whole && outcome.is_none());
                if outcome.is_some() {
                    break;
                }
            }
            assert!(changed_though_dropped > 0, "no future was dropped while it filled the buffers");
        });
    }
}

// In process, the enclave's heap is the host's.
on! { isolating_backends:
    fn many_tasks_that_borrow_one_long_request_do_not_each_hold_a_copy(place: &Place) {
        on_one_thread(place, |backend| async {
            let ((enclave, _), bytes) = (Desk::launch_async(backend).await, Arc::new(pattern(MIB)));
            let (before, mut callers) = (heap::usage().live, tokio::task::JoinSet::new());
            for (enclave, bytes) in vec![(enclave, bytes); 1000] {
                callers.spawn(async move { enclave.is_pattern(&bytes).await });
            }
            assert!(callers.join_all().await.into_iter().all(|check| check == Ok(true)));
            let growth = heap::usage().peak - before;
            assert!(growth < 150 * MIB, "the heap grew by {growth} bytes");
        });
    }
}
