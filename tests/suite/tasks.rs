//! Tasks that the enclave declares, and stocks of values.

use std::collections::BTreeSet;

use conformance_enclave::tasks::{Outcome, Step, mix};
use enclave_calls::TaskError;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::rig::{Case, PATIENCE, Place, eventually, samples};

/// Steps, and the order in which their values are asked for. Some are asked for twice, and some never.
fn plans() -> impl Strategy<Value = (Vec<Step>, Vec<usize>)> {
    let input = prop::option::weighted(0.1, prop::option::weighted(0.7, any::<u64>()));
    (vec((input, vec(any::<Index>(), 0..4)), 1..80), vec(any::<Index>(), 0..80)).prop_map(|(steps, asks)| {
        let asks = asks.iter().map(|ask| ask.index(steps.len())).collect();
        let step = |(number, (input, needs)): (usize, (_, Vec<Index>))| match input {
            Some(value) => Step::Input(value),
            None => Step::Mix(needs.iter().filter(|_| number > 0).map(|need| need.index(number)).collect()),
        };
        (steps.into_iter().enumerate().map(step).collect(), asks)
    })
}

fn run_in_order(steps: &[Step]) -> Vec<Outcome> {
    steps.iter().enumerate().fold(Vec::new(), |mut outcomes: Vec<Outcome>, (number, step)| {
        outcomes.push(match step {
            Step::Input(value) => (value.ok_or(TaskError::Abandoned), 0),
            Step::Mix(needs) => {
                let inputs: Result<Vec<_>, _> = needs.iter().map(|&need| outcomes[need].0).collect();
                let value = inputs.map(|inputs| mix(number, inputs));
                (value, value.is_ok().into())
            }
        });
        outcomes
    })
}

on! { every_backend:
    fn random_graphs_of_tasks_agree_with_a_sequential_model_with_any_number_of_workers(case: &Case) {
        for workers in [0, 1, 3] {
            let client = case.launch_with(|backend| backend.workers(workers));
            for (steps, asks) in samples(25, plans()) {
                let outcomes = run_in_order(&steps);
                let expected = asks.iter().map(|&ask| outcomes[ask]).collect();
                assert_eq!(
                    call!(client.run_plan(steps.clone(), asks)),
                    Ok(Ok(expected)),
                    "{workers} workers, {steps:?}"
                );
            }
        }
    }

    fn a_task_waits_for_its_input_and_then_an_idle_worker_runs_it(case: &Case) {
        let client = case.launch_with(|backend| backend.workers(1));
        call!(client.declare_square()).unwrap().unwrap();
        assert_eq!(call!(client.square()), Ok(Err(TaskError::Unsupplied)));
        call!(client.supply(Some(12))).unwrap();
        eventually("a worker has run the task", || client.stats().enclave_pool.tasks_preexecuted == 1);
        assert_eq!((call!(client.square_is_done()), call!(client.square())), (Ok(true), Ok(Ok(144))));
    }

    fn with_no_workers_a_task_runs_when_its_value_is_needed(case: &Case) {
        let client = case.launch_with(|backend| backend.workers(0));
        call!(client.declare_square()).unwrap().unwrap();
        call!(client.supply(Some(12))).unwrap();
        assert_eq!((call!(client.square_is_done()), call!(client.square())), (Ok(false), Ok(Ok(144))));
        assert_eq!(client.stats().enclave_pool.tasks_preexecuted, 0);
    }

    fn a_dropped_supplier_fails_the_tasks_that_need_it(case: &Case) {
        let client = case.launch();
        call!(client.declare_square()).unwrap().unwrap();
        call!(client.supply(None)).unwrap();
        assert_eq!(call!(client.square()), Ok(Err(TaskError::Abandoned)));
    }

    fn a_task_cannot_ask_for_one_that_it_did_not_declare(case: &Case) {
        let client = case.launch();
        assert_eq!(call!(client.ask_undeclared()), Ok(Err(TaskError::Undeclared)));
    }

    fn a_million_tasks_run_with_few_pending_at_a_time(place: &Place) {
        for workers in [0, 1] {
            let (last, most_pending) =
                place.launch(|backend| backend.workers(workers).task_limit(1000)).chain(1_000_000).unwrap().unwrap();
            assert_eq!(last, 1_000_000);
            assert!(most_pending <= 1000, "{most_pending} were pending");
        }
    }

    fn a_chain_as_long_as_the_default_limit_needs_no_deep_stack(place: &Place) {
        assert_eq!(place.launch(|backend| backend.workers(0)).chain(65_000), Ok(Ok((65_000, 65_000))));
    }

    fn tasks_that_cannot_run_are_refused_at_the_limit_and_room_comes_back(case: &Case) {
        let client = case.launch_with(|backend| backend.task_limit(50));
        for _ in 0..2 {
            assert_eq!(call!(client.hoard_inputs()), Ok((50, TaskError::Full { limit: 50 })));
        }
    }

    /// With a timeout, the caller's thread does not run the handler, so the enclave's is free while it waits.
    fn a_thread_that_waits_on_an_ocall_can_run_tasks(case: &Case) {
        let client = case.launch_with(|backend| backend.workers(0));
        let patient = client.through(client.with_timeout(PATIENCE));
        assert_eq!(call!(patient.help_to_open(1)), Ok(Ok(())));
    }

    fn a_stock_fills_ahead_hands_out_no_value_twice_and_wipes_the_rest(case: &Case) {
        let client = case.launch_with(|backend| backend.workers(2));
        let fills = || eventually("the stock is full", || call!(client.stock_ready()) == Ok(16));
        call!(client.open_stock(16)).unwrap();
        fills();
        assert_eq!(call!(client.stock_history()), Ok((16, 0)));
        let takers = [(); 4].map(|()| {
            client.spawn(|client| Vec::from_iter((0..100).map(|_| call!(client.take_from_stock()).unwrap())))
        });
        let taken = BTreeSet::from_iter(takers.into_iter().flat_map(|taker| taker.join().unwrap()));
        assert!(taken.len() == 400 && !taken.contains(&0), "{taken:?}");
        fills();
        call!(client.close_stock()).unwrap();
        eventually("all that was not taken is wiped", || {
            call!(client.stock_history()).is_ok_and(|(made, wiped)| wiped >= 16 && made == 400 + wiped)
        });
    }

    fn with_no_workers_a_stock_makes_values_on_demand(case: &Case) {
        let client = case.launch_with(|backend| backend.workers(0));
        call!(client.open_stock(4)).unwrap();
        (1..=10).for_each(|serial| assert_eq!(call!(client.take_from_stock()), Ok(serial)));
    }
}
