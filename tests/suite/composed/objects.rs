//! Handles to objects, in both directions.

use std::pin::pin;
use std::time::Duration;

use composed_enclave::{Config, Gates, Key, KeyHandle, Stalling, SumHandle, VaultProxy};
use composed_library::Mirror;
use enclave_calls::{CallError, Ending, Failure};

use super::{Doors, Running, backend};
use crate::rig::{
    Case, Place, assert_mentions, eventually, interrupted, on_one_thread_with, poll_times, refused, soon,
};

fn assert_live_sums(vault: &Running, count: usize) {
    eventually("the sums are freed", || vault.live_sums() == Ok(count));
}

on! { every_backend:
    fn an_object_keeps_its_state_inside_until_its_handle_is_dropped(case: &Case) {
        let vault = Running::launch(case, |backend| backend);
        let (mut first, mut second) = (call!(vault.sum(1)).unwrap(), call!(vault.sum(10)).unwrap());
        assert_eq!((first.add(2), second.add(20), first.total()), (Ok(3), Ok(30), Ok(3)));
        let third = match vault.runtime() {
            None => first.split().unwrap(),
            Some(runtime) => {
                let twin = first.into_async();
                let third = runtime.block_on(twin.split()).unwrap();
                first = twin.into_blocking();
                third
            }
        };
        assert_eq!((first.add(1), third.total(), vault.live_sums()), (Ok(4), Ok(3), Ok(3)));
        drop((first, third));
        assert_eq!(vault.live_sums(), Ok(1), "a blocking drop waits");

        let opened = call!(vault.open_many(0, 6, 0)).unwrap();
        let key = opened.key.as_ref().unwrap();
        assert_eq!((key.mask(1), call!(vault.combine(&opened.sums[3], key))), (Ok(7), Ok(Ok(3 ^ 6))));
        assert_eq!(call!(vault.lend_sum(1)), Ok(Ok(101)));
        drop((opened, second));
        assert_live_sums(&vault, 0);
    }

    fn a_lent_object_lives_until_the_enclave_drops_its_handle_or_ends(case: &Case) {
        let vault = Running::launch(case, |backend| backend);
        let doors = &vault.doors;
        assert_eq!(call!(vault.drain(Some(doors.open_reader(1234)), 0)), Ok(Ok(1234)));
        assert_eq!(call!(vault.drain(None, 55)), Ok(Ok(55)));
        assert_mentions(call!(vault.give_back(doors.open_reader(0))).unwrap_err(), &["only as an argument"]);
        eventually("the readers are freed", || doors.live_readers() == 0);
        call!(vault.keep_reader(Some(doors.open_reader(0)))).unwrap();
        assert_eq!(doors.live_readers(), 1);
        vault.kill();
        eventually("the kept one is freed", || doors.live_readers() == 0);
        let ended = CallError::Ended { cause: Ending::KilledByHost, may_have_run: false };
        assert_eq!(call!(vault.keep_reader(Some(doors.open_reader(0)))), Err(ended));
        assert_eq!(doors.live_readers(), 0);
    }

    fn a_handle_from_elsewhere_never_reaches_an_object(place: &Place) {
        struct Forged;
        impl Key for Forged {
            fn mask(&self, _: u64) -> u64 {
                0
            }
        }
        let case = Case { place: place.clone(), route: Default::default(), is_awaited: false };
        let [old, new] = [(); 2].map(|()| Running::launch(&case, |backend| backend));
        let [theirs, ours] = [&old, &new].map(|vault| vault.open_many(0, 1, 0).unwrap());
        let key = ours.key.as_ref().unwrap();
        assert_eq!(new.combine(&theirs.sums[0], key), refused(Failure::BadHandle));
        assert_eq!(new.combine(&ours.sums[0], &KeyHandle::new(Forged)), refused(Failure::BadHandle));
        assert_eq!(key.with_object(|Forged| ()), refused(Failure::BadHandle));
        old.kill();
        assert_eq!(theirs.sums[0].total(), Err(CallError::Ended { cause: Ending::KilledByHost, may_have_run: false }));
        assert_eq!(new.combine(&theirs.sums[0], key), refused(Failure::BadHandle));
        drop(theirs);
        assert_eq!(new.combine(&ours.sums[0], key), Ok(Ok(1)));
        assert_mentions(serde_json::to_string(key).unwrap_err(), &["only in a call"]);
        assert_mentions(serde_json::from_str::<SumHandle>("1").unwrap_err(), &["only in a call"]);

        let mut graph = new.graph();
        graph.sum(1);
        assert_mentions(graph.run().unwrap_err(), &["`sum`", "cannot be in a graph", "did not run"]);
    }

    fn objects_are_bounded_and_a_call_that_fails_leaves_none_behind(case: &Case) {
        let vault = Running::launch(case, |backend| backend.object_limit(4).message_limit(4096));
        (0..20).for_each(|total| assert_eq!(call!(vault.sum(total)).unwrap().total(), Ok(total)));
        assert_eq!(call!(vault.open_many(0, 4, 0)).err(), interrupted::<()>(Failure::TooManyObjects { limit: 4 }).err());
        assert_live_sums(&vault, 0);
        assert_mentions(call!(vault.open_many(0, 3, 5000)).unwrap_err(), &["over the limit"]);
        assert_live_sums(&vault, 0);
        eventually("all four places are free", || call!(vault.open_many(0, 3, 0)).is_ok());

        let vault = Running::launch(case, |backend| backend.object_limit(0));
        let lent = call!(vault.keep_reader(Some(vault.doors.open_reader(0))));
        assert_eq!((lent, vault.doors.live_readers()), (refused(Failure::TooManyObjects { limit: 0 }), 0));
    }

    fn dropped_handles_never_count_against_the_limit(case: &Case) {
        let vault = Running::launch(case, |backend| backend.object_limit(1));
        for _ in 0..100 {
            assert_eq!(call!(vault.count_readers(&[vault.doors.open_reader(0)])), Ok(1));
            assert_eq!(vault.doors.live_readers(), 0);
        }
        // These handles do not wait for their release.
        let timed = Running { proxy: vault.with_timeout(Duration::from_secs(600)), ..vault.clone() };
        (0..300).for_each(|total| drop(call!(timed.sum(total)).unwrap()));
        assert_live_sums(&vault, 0);
    }

    fn a_call_that_has_timed_out_frees_the_objects_that_it_returns_and_keeps_its_own_in_use(case: &Case) {
        let vault = Running::launch(case, |backend| backend);
        let hasty = Running { proxy: vault.with_timeout(Duration::from_millis(300)), ..vault.clone() };
        eventually("the call has timed out", || call!(hasty.open_many(1, 5, 0)).unwrap_err().may_have_run());
        vault.doors.open(1);
        eventually("it is over", || vault.stats().in_flight == 0);
        assert_live_sums(&vault, 0);

        let mut sum = std::iter::repeat_with(|| hasty.sum(1)).find_map(Result::ok).unwrap();
        eventually("the call has timed out", || sum.hold(2).unwrap_err().may_have_run());
        vault.doors.await_arrival(2);
        eventually("the next is refused", || sum.total() == refused(Failure::ObjectInUse));
        drop(sum);
        vault.doors.open(2);
        assert_live_sums(&vault, 0);
    }

    fn a_call_that_is_refused_after_its_timeout_frees_what_it_lent(case: &Case) {
        let vault = Running::launch(case, |backend| backend);
        let hasty = Running { proxy: vault.with_timeout(Duration::from_millis(50)), ..vault.clone() };
        vault.let_fail(0).unwrap();
        let stall = || call!(hasty.take_after(Stalling(1000), vault.doors.open_reader(0)));
        eventually("the call has timed out", || stall().unwrap_err().may_have_run());
        assert_eq!(vault.doors.live_readers(), 1);
        vault.let_fail(1000).unwrap();
        eventually("the reader is freed", || vault.doors.live_readers() == 0);
    }

    fn a_future_that_is_dropped_at_any_point_leaves_no_object_behind(place: &Place) {
        on_one_thread_with(|| backend(place).slots(2), |backend| async {
            let doors = std::sync::Arc::new(Doors::default());
            let vault = VaultProxy::launch_async(backend, (Mirror, doors.clone()), Config { id: 1 }).await.unwrap();
            for polls in (0..6).cycle().take(120) {
                poll_times(pin!(vault.open_many(0, 3, 0)), polls).await;
                poll_times(pin!(vault.drain(Some(doors.open_reader(10)), 0)), polls).await;
            }
            soon("every call is over", || vault.stats().in_flight + vault.stats().waiting == 0).await;
            soon("the readers are freed", || doors.live_readers() == 0).await;
            soon("the sums are freed", || vault.to_blocking().live_sums() == Ok(0)).await;
        });
    }
}
