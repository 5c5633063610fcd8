//! Ending an enclave whose methods no longer return, by hand and by the setting.

use std::time::Duration;

use conformance_enclave::SubjectProxy;
use enclave_calls::{Backoff, CallError, Ending, Failure, Supervised};

use crate::rig::{Case, Desk, PATIENCE, Place, eventually, interrupted, on_one_thread, poll_times, process, soon};

const BRIEF: Duration = Duration::from_millis(20);

fn hung(method: &str) -> Option<Ending> {
    Some(Ending::Hung { method: method.into() })
}

on! { jails:
    fn a_kill_stops_every_stuck_thread_and_answers_every_caller(case: &Case) {
        let client = case.launch_with(|backend| backend.threads(3));
        let jail = client.jail_id().unwrap();
        let stuck = [(); 2].map(|()| client.spawn(|client| call!(client.hang())));
        eventually("both have started", || client.count() == Ok(2));
        client.kill();
        for caller in stuck {
            let killed = CallError::Ended { cause: Ending::KilledByHost, may_have_run: true };
            assert_eq!(caller.join().unwrap(), Err(killed));
        }
        eventually("the jail is gone", || !process::is_running(jail));
        assert_eq!(client.desk.farewells(), 0);
    }

    fn a_shutdown_that_a_kill_cuts_short_says_so(place: &Place) {
        let client = place.launch(|backend| backend);
        let (_holder, closer) = (client.hold_at(1), client.spawn(|client| client.shutdown(PATIENCE)));
        eventually("new calls are refused", || client.count().is_err());
        client.kill();
        client.desk.open(1);
        assert!(!closer.join().unwrap());
    }

    fn a_call_that_runs_on_after_its_timeout_ends_the_jail(case: &Case) {
        let client = case.launch_with(|backend| backend.threads(1).kill_after_timeout(BRIEF));
        let (jail, hasty) = (client.jail_id().unwrap(), client.through(client.with_timeout(BRIEF)));
        // On a busy machine, a call can time out before it has started.
        eventually("the jail is ended", || call!(hasty.hang()).unwrap_err().ending().is_some());
        assert_eq!(client.ending(), hung("hang"));
        eventually("the jail is gone", || !process::is_running(jail));
    }

    fn so_does_a_graph(case: &Case) {
        let client = case.launch_with(|backend| backend.kill_after_timeout(BRIEF));
        let mut graph = client.with_timeout(BRIEF).graph();
        graph.hang();
        eventually("the jail is ended", || client.run(&mut graph).is_err_and(|error| error.ending().is_some()));
        assert_eq!(client.ending(), hung("(graph)"));
    }

    fn a_call_that_ends_within_its_grace_or_has_no_timeout_ends_nothing(case: &Case) {
        let client = case.launch_with(|backend| backend.kill_after_timeout(PATIENCE));
        let hasty = client.through(client.with_timeout(BRIEF));
        eventually("a running call times out", || {
            let error = call!(hasty.hold(1, 0)).unwrap_err();
            error.failure() == Some(&Failure::TimedOut) && error.may_have_run()
        });
        client.desk.open(1);
        eventually("it has finished", || client.stats().in_flight == 0);
        assert_eq!(client.ending(), None);

        let client = case.launch_with(|backend| backend.threads(1).kill_after_timeout(Duration::ZERO));
        let (holder, hasty) = (client.hold_at(1), client.through(client.with_timeout(BRIEF)));
        assert!(!call!(hasty.bump()).unwrap_err().may_have_run());
        client.desk.open(1);
        assert_eq!((holder.join().unwrap(), client.ending()), (Ok(Ok(vec![])), None));
    }

    fn the_timeout_of_a_future_that_is_dropped_or_left_unpolled_still_counts(place: &Place) {
        on_one_thread(place, |backend| async move {
            for is_dropped in [false, true] {
                let (enclave, _) = Desk::launch_async(backend.clone().kill_after_timeout(BRIEF)).await;
                let hasty = enclave.with_timeout(25 * BRIEF);
                let mut call = Box::pin(hasty.hang());
                assert!(poll_times(call.as_mut(), 1).await.is_none());
                while enclave.count().await == Ok(0) {}
                let kept = (!is_dropped).then_some(call);
                assert_eq!(Some(enclave.ended().await), hung("hang"));
                if let Some(call) = kept {
                    assert_eq!(call.await, interrupted(Failure::TimedOut));
                }
            }
        });
    }

    fn a_supervisor_replaces_a_hung_jail_and_restarts_one_when_told(place: &Place) {
        on_one_thread(place, |backend| async {
            let backend = backend.kill_after_timeout(BRIEF);
            let set_up = move || {
                SubjectProxy::launch_async_with(backend.clone(), |proxy| Desk::default().serving(proxy.to_blocking()))
            };
            let supervised = Supervised::start(Backoff::default(), set_up).await.unwrap();
            let first = supervised.current();
            while !first.with_timeout(BRIEF).hang().await.unwrap_err().may_have_run() {}
            soon("it is replaced", || supervised.relaunches() == 1).await;
            let second = supervised.current();
            assert_eq!((first.ending(), second.bump().await), (hung("hang"), Ok(1)));

            let third = supervised.restart().await;
            assert_eq!((second.ending(), third.count().await), (Some(Ending::KilledByHost), Ok(0)));
            assert!(supervised.shutdown(PATIENCE).await);
            assert_eq!((supervised.restart().await.ending(), supervised.relaunches()), (Some(Ending::ShutDown), 2));
        });
    }
}

on! { unjailed_backends:
    fn without_a_jail_a_kill_still_ends_all_calls(place: &Place) {
        let client = place.launch(|backend| backend);
        client.kill();
        assert_eq!(client.bump(), Err(CallError::Ended { cause: Ending::KilledByHost, may_have_run: false }));
    }
}
