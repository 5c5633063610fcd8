//! The handle that launches a dead enclave again.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use conformance_enclave::{SubjectAsyncProxy, SubjectProxy};
use enclave_calls::{Backend, Backoff, Ending, Supervised};

use crate::rig::{Desk, PATIENCE, Place, on_one_thread, soon};

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(2), longest: Duration::from_millis(16) };

/// When each set-up began.
type Attempts = Arc<Mutex<Vec<Instant>>>;

/// The set-up counts once in the enclave, and fails on the attempts for which `fails` holds.
async fn supervise(
    backend: Backend<SubjectProxy>,
    fails: fn(usize) -> bool,
) -> Result<(Supervised<SubjectAsyncProxy>, Attempts), String> {
    let attempts = Attempts::default();
    let log = attempts.clone();
    let set_up = move || {
        log.lock().unwrap().push(Instant::now());
        let (backend, attempt) = (backend.clone(), log.lock().unwrap().len());
        async move {
            if fails(attempt) {
                return Err(format!("attempt {attempt} fails"));
            }
            let launch = SubjectProxy::launch_async_with(backend, |proxy| Desk::default().serving(proxy.to_blocking()));
            let enclave = launch.await.unwrap();
            enclave.bump().await.unwrap();
            Ok(enclave)
        }
    };
    Ok((Supervised::start(BACKOFF, set_up).await?, attempts))
}

on! { every_backend:
    fn a_dead_enclave_is_launched_and_set_up_again_and_no_call_is_replayed(place: &Place) {
        on_one_thread(place, |backend| async {
            let (supervised, _) = supervise(backend, |_| false).await.unwrap();
            for relaunches in 0..3 {
                let enclave = supervised.ready().await;
                assert_eq!((enclave.bump().await, supervised.relaunches()), (Ok(2), relaunches));
                assert!(matches!(enclave.panic().await.unwrap_err().ending(), Some(Ending::Panicked { .. })));
                assert!(!enclave.bump().await.unwrap_err().may_have_run());
            }
        });
    }

    fn a_failing_set_up_is_tried_again_after_longer_and_longer_pauses(place: &Place) {
        on_one_thread(place, |backend| async {
            assert_eq!(supervise(backend.clone(), |_| true).await.err().unwrap(), "attempt 1 fails");
            // If the pause had no bound, the last one would be over an hour.
            let (supervised, attempts) = supervise(backend, |attempt| (2..24).contains(&attempt)).await.unwrap();
            supervised.current().panic().await.unwrap_err();
            assert_eq!((supervised.ready().await.count().await, supervised.relaunches()), (Ok(1), 1));
            let attempts = attempts.lock().unwrap();
            assert_eq!(attempts.len(), 24);
            for (pair, least) in attempts[1..].windows(2).zip([4, 8, 16, 16]) {
                assert!(pair[1] - pair[0] >= Duration::from_millis(least));
            }
        });
    }

    fn a_shutdown_or_a_drop_ends_the_supervision(place: &Place) {
        on_one_thread(place, |backend| async {
            let (supervised, attempts) = supervise(backend.clone(), |_| false).await.unwrap();
            assert!(supervised.current().shutdown(PATIENCE).await);
            assert_eq!(supervised.ready().await.ending(), Some(Ending::ShutDown));
            assert_eq!(attempts.lock().unwrap().len(), 1);

            let (supervised, attempts) = supervise(backend, |_| false).await.unwrap();
            drop(supervised);
            soon("the set-up is dropped", || Arc::strong_count(&attempts) == 1).await;
        });
    }
}
