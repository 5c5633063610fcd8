//! Several traits in each direction, and the constructor.

use std::error::Error;
use std::sync::Arc;

use composed_enclave::{AsyncGates, Config, Gates, OpenError, ReaderHandle, SumHandle, VaultProxy};
use composed_library::{AsyncClock, Mirror, Storage};
use enclave_calls::{CallError, Enclave, Ending, Failure, LaunchError, TryLaunchError};

use super::{Doors, Running, backend};
use crate::rig::{Case, Place, on_one_thread_with};

struct AsyncDoors(Doors);

impl AsyncClock for AsyncDoors {
    async fn now(&self) -> u64 {
        tokio::task::yield_now().await;
        88
    }
}

impl AsyncGates for AsyncDoors {
    async fn wait_at(&self, _: u32) {}

    async fn open_reader(&self, len: usize) -> ReaderHandle {
        self.0.open_reader(len)
    }

    async fn borrow(&self, sum: SumHandle) -> Result<u64, CallError> {
        sum.into_async().add(200).await
    }
}

on! { every_backend:
    fn the_methods_of_supertraits_and_included_traits_from_another_crate_are_on_the_proxy(case: &Case) {
        let vault = Running::launch(case, |backend| backend.message_limit(1024));
        assert_eq!((call!(vault.version()), call!(vault.id()), call!(vault.ping(4))), (Ok((1, 2)), Ok(5), Ok(5)));
        assert_eq!(call!(vault.ask_host("abc")), Ok(Ok((b"cba".to_vec(), 77, 77))));

        let (health, versioned) = (vault.to_health(), vault.to_versioned());
        assert_eq!((health.ping(1), versioned.stats(), versioned.id()), (Ok(2), Ok(11), Ok(5)));
        let stats = Enclave::stats(&versioned);
        assert_eq!(stats.method("ping").map(|ping| (&*ping.interface, ping.switchless + ping.ordinary)), Some(("Health", 2)));
        assert!(stats.ecalls.iter().all(|each| !["removed", ""].contains(&&*each.method)));

        let mut graph = vault.graph();
        let id = graph.id();
        let (pinged, own_run) = (graph.ping(id), graph.call_run());
        let results = graph.run().unwrap();
        assert_eq!((results.get(pinged), results.get(own_run)), (Ok(6), Ok(12)));
    }

    fn async_and_plain_handlers_serve_one_enclave_with_its_objects(place: &Place) {
        on_one_thread_with(|| backend(place), |backend| async {
            let storage: Box<dyn Storage + Send + Sync> = Box::new(Mirror);
            let doors = Arc::new(AsyncDoors(Doors::default()));
            let vault = VaultProxy::launch_async(backend, (storage, doors.clone()), Config { id: 1 }).await.unwrap();
            assert_eq!(vault.ask_host("ab").await, Ok(Ok((b"ba".to_vec(), 88, 88))));
            assert_eq!((vault.drain(None, 250).await, doors.0.live_readers()), (Ok(Ok(250)), 0));
            assert_eq!(vault.lend_sum(1).await, Ok(Ok(201)));
            assert_eq!(vault.to_health().ping(1).await, Ok(2));
        });
    }

    fn a_constructors_error_reaches_the_host_with_its_type(place: &Place) {
        let refused = VaultProxy::launch(backend(place), (Mirror, Doors::default()), Config { id: 0 });
        assert_eq!(refused.err(), Some(TryLaunchError::Constructor(OpenError::NoId(b"yhw".to_vec()))));
        let unsound = VaultProxy::launch(backend(place).slots(0), (Mirror, Doors::default()), Config { id: 1 });
        assert!(matches!(unsound, Err(TryLaunchError::Launch(LaunchError::Setup(_)))));
    }
}

#[test]
fn errors_keep_their_sources() {
    fn source<T: Error + 'static>(error: &dyn Error) -> Option<&T> {
        error.source()?.downcast_ref()
    }
    let failed = CallError::Failed { reason: Failure::Busy, may_have_run: false };
    assert_eq!(source(&failed), Some(&Failure::Busy));
    assert_eq!(source(&TryLaunchError::Constructor(failed.clone())), Some(&failed));
    let ended = TryLaunchError::<CallError>::Launch(LaunchError::Ended(Ending::OutOfMemory));
    assert_eq!(source(&ended), Some(&Ending::OutOfMemory));
}

#[test]
fn a_refusal_by_the_operating_system_keeps_its_error() {
    let refusal = crate::rig::Place::new(backends::Kind::InProcess, None).backend().stack_size(1 << 60);
    let handler = |proxy| crate::rig::Desk::default().serving(proxy);
    let error = conformance_enclave::SubjectProxy::launch_with(refusal, handler).unwrap_err();
    let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<std::io::Error>());
    assert!(source.is_some_and(|source| source.raw_os_error().is_some()), "{error:?}");
    crate::rig::assert_mentions(error, &["cannot start a thread"]);
}
