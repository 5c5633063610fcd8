//! Batches and graphs of calls.

use conformance_enclave::shapes::Even;
use conformance_enclave::{heap, pattern};
use enclave_calls::{Failure, Node};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::rig::isolation::skip;
use crate::rig::{Case, MIB, assert_mentions, interrupted, refused, samples};

/// A call whose operands are results of earlier calls.
#[derive(Debug)]
enum Operation {
    Add(Index, Index),
    AddConstant(Index, u64),
    /// Fails its dependants if the divisor is zero. The quotient is passed on by a second call.
    Divide(Index, Index),
}

fn programs() -> impl Strategy<Value = Vec<(Operation, bool)>> {
    let operation = prop_oneof![
        3 => any::<(Index, Index)>().prop_map(|(a, b)| Operation::Add(a, b)),
        3 => any::<(Index, u64)>().prop_map(|(a, b)| Operation::AddConstant(a, b)),
        1 => any::<(Index, Index)>().prop_map(|(a, b)| Operation::Divide(a, b)),
    ];
    vec((operation, any::<bool>()), 0..60)
}

/// What a sequential run makes of one call.
struct Modelled {
    node: Node<u64>,
    value: Option<u64>,
    is_kept: bool,
    feeds_another: bool,
}

on! { every_backend:
    fn a_batch_returns_each_result_and_runs_each_call_once(case: &Case) {
        let client = case.launch();
        for len in [0, 1, 20_000] {
            let (mut batch, before) = (client.graph(), call!(client.count()).unwrap());
            let nodes = Vec::from_iter((0..len).map(|_| batch.bump()));
            let results = client.run(&mut batch).unwrap();
            let mut counts = Vec::from_iter(nodes.into_iter().map(|node| results.get(node).unwrap()));
            counts.sort_unstable();
            assert!(counts.into_iter().eq(before + 1..=before + len));
        }
    }

    fn results_feed_arguments_of_any_kind_and_stay_inside_unless_kept(case: &Case) {
        let client = case.launch();
        let mut graph = client.graph();
        let (bytes, sum) = (graph.produce(1000usize), graph.add(40u64, 2u64));
        let (checked, quotient) = (graph.is_pattern(bytes), graph.divide(sum, 6u64));
        let (doubled, mixed) =
            (graph.double_outside(quotient.ok()), graph.echo_borrowed("text", &[1u32, 2][..], (), bytes));
        graph.keep(sum);
        let results = client.run(&mut graph).unwrap();
        assert_eq!((results.get(checked), results.get(sum), results.get(doubled)), (Ok(true), Ok(42), Ok(Ok(14))));
        assert_eq!(results.get(mixed), Ok(("text".into(), vec![1, 2], pattern(1000))));
        assert_eq!(
            (results.get(bytes), results.get(quotient)),
            (interrupted(Failure::NotReturned), interrupted(Failure::NotReturned))
        );
    }

    fn a_failure_fails_its_dependants_and_nothing_else(case: &Case) {
        let client = case.launch();
        let mut graph = client.graph();
        let (rejected, by_zero) = (graph.halve(Even(7)), graph.divide(1u64, 0u64));
        let dependants = [graph.add(rejected, 1u64), graph.add(1u64, by_zero.ok())];
        let (indirect, bystander) = (graph.add(dependants[0], dependants[1]), graph.halve(Even(8)));
        graph.keep(by_zero);
        let results = client.run(&mut graph).unwrap();
        assert_eq!(results.get(rejected), refused(Failure::Rejected("the number is odd".into())));
        assert_eq!(results.get(by_zero), Ok(Err("division by zero".into())));
        for node in dependants.into_iter().chain([indirect]) {
            assert_eq!(results.get(node), refused(Failure::Dependency));
        }
        assert_eq!((results.get(bystander), call!(client.count())), (Ok(4), Ok(1)));
    }

    /// Each of the two waits for a gate that is opened only when both have arrived.
    fn independent_calls_run_in_parallel(case: &Case) {
        if std::thread::available_parallelism().unwrap().get() == 1 {
            return skip("on one core, a graph gets no second thread");
        }
        let client = case.launch();
        let runner = client.spawn(|client| {
            let mut graph = client.graph();
            let nodes = [graph.hold(1u32, 1usize), graph.hold(1u32, 2usize)];
            client.run(&mut graph).map(|results| nodes.map(|node| results.get(node)))
        });
        crate::rig::eventually("both calls are running", || client.desk.arrivals().len() == 2);
        client.desk.open(1);
        assert_eq!(runner.join().unwrap(), Ok([Ok(Ok(pattern(1))), Ok(Ok(pattern(2)))]));
    }

    fn a_graph_that_cannot_be_sent_runs_nothing(case: &Case) {
        let client = case.launch_with(|backend| backend.message_limit(MIB));
        let (mut other, mut mixed, mut large) = (client.graph(), client.graph(), client.graph());
        let (foreign, _) = (other.bump(), mixed.bump());
        mixed.add(foreign, 1u64);
        assert_eq!(client.run(&mut mixed).map(drop), refused(Failure::NotReturned));
        (0..3).for_each(|_| _ = large.is_pattern(&pattern(MIB / 2)));
        assert_mentions(client.run(&mut large).err().unwrap(), &["over the limit", "did not run"]);
        assert_eq!(call!(client.count()), Ok(0));
    }

    fn a_long_chain_needs_no_deep_stack_and_no_more_tasks_than_the_limit(case: &Case) {
        let client = case.launch_with(|backend| backend.task_limit(16));
        let mut graph = client.graph();
        let first = graph.bump();
        let last = (0..20_000).fold(first, |sum, _| graph.add(sum, 1u64));
        assert_eq!(client.run(&mut graph).unwrap().get(last), Ok(20_001));
    }

    fn random_graphs_agree_with_a_sequential_model(case: &Case) {
        // A new enclave has not measured its methods, so it runs the graph in parallel; a used one does not.
        let used = case.launch();
        for (round, program) in samples(40, programs()).into_iter().enumerate() {
            let client = if round % 10 == 9 { case.launch() } else { used.clone() };
            let mut graph = client.graph();
            let source = |(node, value)| Modelled { node, value: Some(value), is_kept: false, feeds_another: false };
            let mut model = Vec::from([0, 3].map(|value| (graph.add(value, 0u64), value)).map(source));
            for (operation, is_kept) in &program {
                let mut operand = |index: &Index| {
                    let operand = index.get_mut(&mut model);
                    operand.feeds_another = true;
                    (operand.node, operand.value)
                };
                let (node, value) = match operation {
                    Operation::AddConstant(a, b) => {
                        let a = operand(a);
                        (graph.add(a.0, *b), a.1.map(|a| a.wrapping_add(*b)))
                    }
                    Operation::Add(a, b) => {
                        let (a, b) = (operand(a), operand(b));
                        (graph.add(a.0, b.0), a.1.zip(b.1).map(|(a, b)| a.wrapping_add(b)))
                    }
                    Operation::Divide(a, b) => {
                        let (a, b) = (operand(a), operand(b));
                        let quotient = graph.divide(a.0, b.0);
                        (graph.add(quotient.ok(), 0u64), a.1.zip(b.1).and_then(|(a, b)| a.checked_div(b)))
                    }
                };
                if *is_kept {
                    graph.keep(node);
                }
                model.push(Modelled { node, value, is_kept: *is_kept, feeds_another: false });
            }
            let results = client.run(&mut graph).unwrap();
            for Modelled { node, value, is_kept, feeds_another } in model {
                let expected = match value {
                    None => refused(Failure::Dependency),
                    Some(_) if feeds_another && !is_kept => interrupted(Failure::NotReturned),
                    Some(value) => Ok(value),
                };
                assert_eq!(results.get(node), expected, "{program:?}");
            }
        }
    }
}

// In process, the enclave's heap is the host's.
on! { isolating_backends:
    fn an_intermediate_result_never_reaches_the_host(case: &Case) {
        let client = case.launch();
        let mut graph = client.graph();
        let bytes = graph.produce(2 * MIB);
        let (checked, before) = (graph.is_pattern(bytes), heap::usage().live);
        assert_eq!(client.run(&mut graph).unwrap().get(checked), Ok(true));
        assert!(heap::usage().peak < before + MIB);
        graph.keep(bytes);
        assert!(client.run(&mut graph).unwrap().get(bytes) == Ok(pattern(2 * MIB)));
    }
}
