//! Calls that cannot finish at once: they wait in order, are refused, or time out.

use std::time::Duration;

use conformance_enclave::pattern;
use enclave_calls::Failure;

use crate::rig::{Case, Client, MIB, PATIENCE, eventually, interrupted, refused};

const BRIEF: Duration = Duration::from_millis(20);

fn assert_slots_return(client: &Client) {
    eventually("every slot is free", || (client.stats().in_flight, client.stats().waiting) == (0, 0));
}

on! { every_backend:
    fn callers_get_a_slot_in_the_order_that_they_came(case: &Case) {
        let client = case.launch_with(|backend| backend.slots(1));
        let holder = client.hold_at(0);
        let waiters = Vec::from_iter((1..=12).map(|place| {
            let waiter = client.spawn(|client| call!(client.bump()));
            eventually("the caller is in line", || client.stats().waiting == place);
            waiter
        }));
        client.desk.open(0);
        holder.join().unwrap().unwrap().unwrap();
        assert!(waiters.into_iter().map(|waiter| waiter.join().unwrap().unwrap()).eq(2..=13));
    }

    fn a_proxy_that_sheds_load_is_refused_while_no_slot_is_free(case: &Case) {
        let client = case.launch_with(|backend| backend.slots(1));
        let (shedding, holder) = (client.through(client.refusing_when_busy()), client.hold_at(1));
        assert_eq!(call!(shedding.bump()), refused(Failure::Busy));
        client.desk.open(1);
        holder.join().unwrap().unwrap().unwrap();
        assert_eq!(call!(shedding.bump()), Ok(2));
    }

    fn a_call_that_times_out_before_it_starts_is_withdrawn(case: &Case) {
        // It waits for a slot in the first case, and for a thread in the second.
        for slots in [1, 2] {
            let client = case.launch_with(|backend| backend.slots(slots).threads(1).workers(0));
            let holder = client.through(client.with_timeout(PATIENCE)).hold_at(1);
            let hasty = client.through(client.with_timeout(BRIEF));
            assert_eq!(call!(hasty.bump()), refused(Failure::TimedOut));
            assert_eq!(call!(hasty.is_pattern(&pattern(MIB))), refused(Failure::TimedOut));
            client.desk.open(1);
            holder.join().unwrap().unwrap().unwrap();
            assert_slots_return(&client);
            assert_eq!(call!(client.count()), Ok(1));
        }
    }

    fn a_call_that_times_out_while_it_runs_says_so_and_its_late_reply_goes_nowhere(case: &Case) {
        let client = case.launch_with(|backend| backend.slots(1));
        let hasty = client.through(client.with_timeout(BRIEF));
        for (gate, len) in [(1, 8), (2, MIB)] {
            let mut outcome = refused(Failure::TimedOut);
            while outcome == refused(Failure::TimedOut) {
                outcome = call!(hasty.hold(gate, len));
            }
            assert_eq!(outcome, interrupted(Failure::TimedOut));
            let next = client.spawn(|client| call!(client.echo(b"next")));
            eventually("the next caller is in line", || client.stats().waiting == 1);
            client.desk.open(gate);
            assert_eq!(next.join().unwrap(), Ok(b"next".to_vec()));
            assert_eq!(call!(client.count()), Ok(gate.into()));
        }
    }

    fn whenever_a_timeout_strikes_the_error_is_true_and_replies_stay_matched(case: &Case) {
        let (client, bytes) = (case.launch_with(|backend| backend.slots(2)), pattern(600_000));
        let (mut succeeded, mut may_have_run) = (0, 0);
        for micros in (0..150).map(|step| step * step / 8) {
            let hasty = client.through(client.with_timeout(Duration::from_micros(micros)));
            let outcomes = [
                call!(hasty.bump()).map(|count| count > 0),
                call!(hasty.is_pattern(&bytes)),
                call!(hasty.produce(bytes.len())).map(|produced| produced == bytes),
            ];
            for outcome in outcomes {
                assert!(
                    matches!(
                        outcome.as_ref().map_err(|error| error.failure()),
                        Ok(true) | Err(Some(Failure::TimedOut))
                    ),
                    "{outcome:?}"
                );
                succeeded += u64::from(outcome.is_ok());
                may_have_run += u64::from(outcome.is_err_and(|error| error.may_have_run()));
            }
        }
        assert_slots_return(&client);
        let ran = call!(client.count()).unwrap();
        assert!(
            (succeeded..=succeeded + may_have_run).contains(&ran),
            "{ran} ran, {succeeded} succeeded, {may_have_run} may have"
        );
    }

    fn the_longest_timeout_is_no_timeout(case: &Case) {
        let client = case.launch();
        let patient = client.through(client.with_timeout(Duration::MAX));
        assert_eq!(call!(patient.descend(2)), Ok(Ok(3)));
    }
}
