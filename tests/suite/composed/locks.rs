//! Locks whose waiters sleep.

use std::time::Duration;

use enclave_calls::{CallError, Ending};

use super::Running;
use crate::rig::process::assert_uses_no_cpu;
use crate::rig::{Case, eventually, join_all};

fn await_calls(vault: &Running, count: usize) {
    eventually("every call is in flight", || vault.stats().in_flight == count);
    assert_uses_no_cpu(vault.jail_id());
}

on! { every_backend:
    fn readers_behind_a_slow_ocall_sleep_and_then_see_the_write(case: &Case) {
        let vault = Running::launch(case, |backend| backend);
        let writer = vault.spawn(|vault| call!(vault.write_at(1, false)));
        vault.doors.await_arrival(1);
        let readers = [(); 3].map(|()| vault.spawn(|vault| call!(vault.read())));
        await_calls(&vault, 4);
        vault.doors.open(1);
        assert_eq!((writer.join().unwrap(), join_all(readers)), (Ok(()), vec![Ok(1); 3]));
    }

    fn a_mutex_excludes_and_a_condvar_hands_each_item_to_one_waiter(case: &Case) {
        let vault = Running::launch(case, |backend| backend);
        join_all((0..6).map(|_| vault.spawn(|vault| call!(vault.count(20_000)).unwrap())));
        assert_eq!(vault.count(0), Ok(120_000));
        let takers = [(); 4].map(|()| vault.spawn(|vault| (0..25).map(|_| call!(vault.take_item()).unwrap()).sum::<u64>()));
        await_calls(&vault, 4);
        (1..=100).for_each(|item| call!(vault.give_item(item)).unwrap());
        assert_eq!(join_all(takers).into_iter().sum::<u64>(), 5050);
    }

    fn waiters_get_the_cause_when_the_holder_panics(case: &Case) {
        let vault = Running::launch(case, |backend| backend);
        let writer = vault.spawn(|vault| call!(vault.write_at(1, true)).map(|()| 0));
        vault.doors.await_arrival(1);
        let waiters = [vault.spawn(|vault| call!(vault.read())), vault.spawn(|vault| call!(vault.take_item()))];
        await_calls(&vault, 3);
        vault.doors.open(1);
        for outcome in join_all(waiters.into_iter().chain([writer])) {
            let Err(CallError::Ended { cause: Ending::Panicked { message }, .. }) = &outcome else { panic!("{outcome:?}") };
            assert!(message.as_ref().is_none_or(|text| text.contains("while it holds the lock")), "{message:?}");
        }
    }

    fn a_shutdown_releases_a_waiter_that_nobody_will_notify(case: &Case) {
        let vault = Running::launch(case, |backend| backend);
        let waiter = vault.spawn(|vault| call!(vault.take_item()));
        await_calls(&vault, 1);
        assert!(!vault.shutdown(Duration::from_millis(20)));
        assert_eq!(waiter.join().unwrap(), Err(CallError::Ended { cause: Ending::ShutDown, may_have_run: true }));
    }
}

#[test]
fn they_work_outside_any_enclave() {
    use enclave_calls::sync::{Condvar, Mutex};
    static TURN: (Mutex<u32>, Condvar) = (Mutex::new(0), Condvar::new());
    let take_turns = |parity| {
        for _ in 0..500 {
            let mut turn = TURN.0.lock();
            TURN.1.wait_while(&mut turn, |turn| *turn % 2 != parity);
            *turn += 1;
            TURN.1.notify_all();
        }
    };
    join_all([0, 1].map(|parity| std::thread::spawn(move || take_turns(parity))));
    assert_eq!(*TURN.0.lock(), 1000);
}
