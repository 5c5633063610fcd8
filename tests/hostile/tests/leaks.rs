//! A secret that a call handles, but does not return, leaves no trace in shared memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use backends::Kind;
use enclave_calls::{Ending, Failure, Route};
use hostile::{PATIENCE, Tap};
use hostile_enclave::{Handling, Honest, Mirror, Peer, SECRET_BYTE, TargetProxy, Tree};

const LIMIT: u32 = 400_000;
/// In the header's line, in place, in the window, and longer than the window.
const SIZES: [u32; 4] = [21, 150, 5001, 300_001];
/// As much of a secret as the padding of one word can hold here.
const TRACE: [u8; 3] = [SECRET_BYTE; 3];

/// Looks during each OCALL too, as the reply will overwrite the request.
#[derive(Clone, Default)]
struct Spy(Arc<(OnceLock<Arc<Tap>>, AtomicBool)>);

impl Spy {
    /// Whether a secret has shown so far.
    fn look(&self) -> bool {
        let (tap, seen) = &*self.0;
        seen.fetch_or(tap.wait().find(&TRACE).is_some(), SeqCst);
        seen.load(SeqCst)
    }
}

impl Peer for Spy {
    fn mirror(&self, bytes: &[u8]) -> Vec<u8> {
        self.look();
        Mirror.mirror(bytes)
    }

    fn graft(&self, tree: Tree) -> Tree {
        tree
    }

    fn fill(&self, buffer: &mut [u8]) {
        self.look();
        Mirror.fill(buffer);
    }
}

/// `check` hears whether the enclave is a release build.
fn on_every_backend(check: impl Fn(&TargetProxy, &Spy, bool)) {
    for kind in Kind::for_tests() {
        for route in [Route::Switchless, Route::Ordinary] {
            println!("{kind}, {route:?}");
            let backend = kind.of::<TargetProxy, _>("hostile-enclave", Honest).unwrap();
            let (backend, spy) =
                (backend.route(route).slots(2).threads(2).message_limit(LIMIT as usize), Spy::default());
            let (target, tap) =
                Tap::launch(|| TargetProxy::launch(backend.launch_timeout(PATIENCE), spy.clone()).unwrap());
            spy.0.0.get_or_init(|| tap);
            check(&target, &spy, kind.sgx().is_some() || !cfg!(debug_assertions));
        }
    }
}

#[test]
fn calls_that_succeed_or_fail_leave_no_trace() {
    on_every_backend(|target, spy, is_release| {
        for size in SIZES {
            for how in [Handling::Drop, Handling::SendNeighbour, Handling::Overwrite] {
                assert!(matches!(target.handle_secret(how, size), Ok(Ok(None))) && !spy.look(), "{how:?}, {size}");
            }
            let unsent = target.handle_secret(Handling::FailToEncode(is_release), size).unwrap_err();
            assert!(matches!(unsent.failure(), Some(Failure::Rejected(_))) && !spy.look(), "{unsent}, {size}");
            assert_eq!(target.echo(&[1; 5]), Ok(vec![1; 5]));
            assert!(!spy.look(), "the message after a secret of {size}");
        }
        assert!(matches!(target.handle_secret(Handling::Oversend, LIMIT), Ok(Err(_))) && !spy.look());
        // The search finds a secret that does get out.
        assert_eq!(target.secret(3), Ok(TRACE.to_vec()));
        assert!(spy.look());
    });
}

#[test]
fn a_result_that_only_feeds_another_call_stays_inside() {
    on_every_backend(|target, spy, _| {
        let mut graph = target.graph();
        let secret = graph.secret(20);
        let length = graph.measure(secret);
        // The first run of a method is shared between threads, and later ones are not if it is short.
        for _ in 0..4 {
            assert_eq!(graph.run().unwrap().get(length), Ok(20));
            assert!(!spy.look());
        }
    });
}

#[test]
fn a_panic_leaves_no_trace() {
    on_every_backend(|target, spy, _| {
        // Only an image keeps a panic's text inside.
        let is_image = target.stats().backend.starts_with("sgx");
        let error = target.handle_secret(Handling::Panic(is_image), 100).unwrap_err();
        assert!(
            matches!(error.ending(), Some(Ending::Panicked { message }) if message.is_none() == is_image),
            "{error}"
        );
        assert!(!spy.look());
    });
}
