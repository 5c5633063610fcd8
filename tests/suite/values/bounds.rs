//! What a peer's message can cost in heap and in stack.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use conformance_enclave::heap;
use enclave_calls::{Backend, CallError, Failure};
use values_enclave::hungry::{Deep, Hungry};

use super::launch;
use crate::rig::{MIB, Place, assert_mentions};

/// The counts cover the whole process, whose other threads allocate a little.
const NOISE: usize = 16 << 10;

/// Makes ever larger calls until one is refused, and checks this process's heap during each.
fn assert_bounded(limit: usize, what: &str, call: impl Fn(usize) -> Result<(), CallError>) {
    for count in std::iter::successors(Some(4), |count| Some(count + count / 2)) {
        let before = heap::usage().live;
        let outcome = call(count);
        let peak = heap::usage().peak.saturating_sub(before);
        assert!(peak <= 2 * limit + NOISE, "{count} of {what} took {peak} bytes");
        if let Err(error) = outcome {
            assert!(matches!(error.failure(), Some(Failure::TooLarge { .. })), "{count} of {what}: {error}");
            return assert!(count > 20, "{count} of {what} were refused");
        }
    }
}

on! { jails:
    fn a_reply_takes_at_most_twice_the_limit_in_either_form(place: &Place) {
        let enclave = launch(place, |backend| backend.message_limit(MIB));
        for (kind, is_compact) in (0..Hungry::KINDS).flat_map(|kind| [(kind, true), (kind, false)]) {
            assert_bounded(MIB, &format!("kind {kind}"), |count| enclave.make_hungry(kind, count, is_compact).map(drop));
        }
    }

    fn a_deep_reply_gives_its_value_or_an_error_on_a_stack_of_any_size(place: &Place) {
        let enclave = &launch(place, |backend| backend.stack_size(64 * MIB));
        let has_arrived = |stack: usize, is_tagged, depth, is_compact| {
            let call = move || enclave.make_deep(is_tagged, depth, is_compact).map(drop);
            let thread = std::thread::Builder::new().stack_size(stack);
            let outcome = std::thread::scope(|scope| thread.spawn_scoped(scope, call).unwrap().join().unwrap());
            outcome.map_err(|error| assert_mentions(error, &["more stack"])).is_ok()
        };
        for (is_tagged, is_compact) in [(false, true), (false, false), (true, true)] {
            for (stack, depth) in (16..24).flat_map(|power| [0, 3, 120].map(|depth| (1 << power, depth))) {
                has_arrived(stack, is_tagged, depth, is_compact);
            }
            assert!(has_arrived(8 * MIB, is_tagged, 0, is_compact) && has_arrived(128 * MIB, is_tagged, 120, is_compact));
        }
    }
}

on! { every_backend:
    fn a_deep_argument_leaves_the_enclave_its_stack(place: &Place) {
        let enclave = launch(place, |backend| backend);
        for (is_tagged, depth) in [false, true].into_iter().flat_map(|is_tagged| [1, 10, 50, 120].map(|depth| (is_tagged, depth))) {
            let outcome = enclave.swallow(&Hungry::make(7, 1), Some(Deep::make(is_tagged, depth)));
            outcome.unwrap_or_else(|error| assert_mentions(error, &["more stack", "did not run"]));
        }
        assert_eq!(enclave.next(1), Ok(2));
    }
}

on! { sgx_backends:
    fn a_message_that_outgrows_the_images_heap_fails_its_own_call(place: &Place) {
        let enclave = launch(place, |backend| backend);
        let assert_refused = |outcome: Result<(), CallError>| {
            let failure = outcome.as_ref().err().and_then(CallError::failure);
            assert!(matches!(failure, Some(Failure::NoMemory { .. })), "{outcome:?}");
        };
        assert_refused(enclave.count(&vec!["short".to_owned(); 1_500_000]).map(drop));
        for (kind, count) in [(0, 1 << 15), (2, 60_000), (3, 1_000_000), (4, 20_000), (7, 3_000_000), (10, 150_000)] {
            assert_refused(enclave.swallow(&Hungry::make(kind, count), None));
        }
        // Each fits alone, and together they do not.
        let strings = vec!["short".to_owned(); 500_000];
        let call = || enclave.count(&strings).map_or_else(|error| assert_refused(Err(error)), drop);
        std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(call)));
        assert_eq!(enclave.count(&strings), Ok(strings.len()));
    }

    fn a_chain_too_long_to_be_shared_among_threads_runs_in_order(place: &Place) {
        let enclave = launch(place, |backend| backend);
        for len in [250_000, 4_000_000] {
            let mut graph = enclave.graph();
            let last = (1..len).fold(graph.next(0u64), |number, _| graph.next(number));
            match graph.run().and_then(|results| results.get(last)) {
                Ok(number) => assert_eq!(number, len),
                Err(error) => assert!(len > 250_000 && matches!(error.failure(), Some(Failure::NoMemory { .. })), "{error}"),
            }
        }
        assert_eq!(enclave.next(1), Ok(2));
    }
}

#[enclave_calls::ecalls]
trait Tables {
    fn large(&self, count: usize) -> HashMap<u32, Option<[u64; 16]>>;
    fn many(&self, count: usize) -> Vec<HashSet<u8>>;
    fn shared(&self, count: usize) -> Arc<[Option<[u64; 32]>]>;
}

impl Tables for () {
    fn large(&self, count: usize) -> HashMap<u32, Option<[u64; 16]>> {
        (0..count as u32).map(|key| (key, None)).collect()
    }

    fn many(&self, count: usize) -> Vec<HashSet<u8>> {
        vec![[1].into(); count]
    }

    fn shared(&self, count: usize) -> Arc<[Option<[u64; 32]>]> {
        vec![None; count].into()
    }
}

on! { [jail Jail]
    fn hash_tables_and_shared_slices_take_at_most_twice_the_limit(_place: &Place) {
        for limit in [64 << 10, 4 * MIB] {
            let enclave = TablesProxy::launch(Backend::jail(|_| ()).message_limit(limit)).unwrap();
            assert_bounded(limit, "entries", |count| enclave.large(count).map(drop));
            assert_bounded(limit, "sets", |count| enclave.many(count).map(drop));
            assert_bounded(limit, "shared options", |count| enclave.shared(count).map(drop));
        }
    }
}
