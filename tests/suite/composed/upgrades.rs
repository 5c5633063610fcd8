//! A host that was built from other versions of the enclave's traits.

use composed_enclave::{Config, OpenError};
use composed_library::{Mirror, StorageProxy};
use enclave_calls::{CallError, Failure, LaunchError, TryLaunchError};
use enclave_calls_host::behind;

use super::backend;
use crate::rig::{Place, assert_mentions, refused};

/// It has few of the methods, in another order, and no `Gates`.
mod older {
    use super::*;

    #[enclave_calls::ecalls(object)]
    pub trait Sum {
        fn total(&self) -> u64;
        fn add(&mut self, number: u64) -> u64;
    }

    #[enclave_calls::ecalls(ocalls = Storage, arguments = Config, error = OpenError)]
    pub trait Vault {
        fn count(&self, times: u32) -> u64;
        fn sum(&self, total: u64) -> SumHandle;
        fn ask_host(&self, key: &str) -> Result<(Vec<u8>, u64, u64), CallError>;
        fn read(&self) -> u64;
    }
}

/// It has an ECALL that the image lacks.
mod newer {
    use super::*;

    #[enclave_calls::ecalls(arguments = Config, error = OpenError)]
    pub trait Vault {
        fn read(&self) -> u64;
        fn rotate(&self);
    }
}

/// Its constructor's argument has one more field.
mod configured {
    use super::OpenError;

    #[derive(serde::Serialize, serde::Deserialize)]
    pub struct Config {
        pub id: u32,
        pub region: String,
    }

    #[enclave_calls::ecalls(arguments = Config, error = OpenError)]
    pub trait Vault {}
}

/// It lacks some of the image's OCALLs, and has one of its own.
mod diverged {
    use super::*;

    #[enclave_calls::ocalls]
    pub trait Storage {
        fn fetch(&self) {}
    }

    impl Storage for () {}

    #[enclave_calls::ecalls(ocalls = Storage, arguments = Config, error = OpenError)]
    pub trait Vault {}
}

#[track_caller]
fn mismatch<P>(launched: Result<P, TryLaunchError<OpenError>>) -> LaunchError {
    let Err(TryLaunchError::Launch(error @ LaunchError::Mismatch { .. })) = launched else { panic!("no mismatch") };
    error
}

on! { every_backend:
    fn an_image_that_has_gained_methods_serves_an_older_host(place: &Place) {
        let vault = older::VaultProxy::launch(behind(backend(place)), Mirror, Config { id: 1 }).unwrap();
        assert_eq!((vault.count(3), vault.read()), (Ok(3), Ok(0)));
        let mut sum = vault.sum(1).unwrap();
        assert_eq!((sum.add(2), sum.total()), (Ok(3), Ok(3)));
        assert_eq!(vault.ask_host("needs the clock"), Ok(refused(Failure::Unavailable)));
        assert_eq!(vault.stats().method("load").map(|load| load.switchless + load.ordinary), Some(1));
        let mut graph = vault.graph();
        let count = graph.count(2);
        assert_eq!(graph.run().unwrap().get(count), Ok(5));
    }

    fn a_real_mismatch_is_refused_and_named(place: &Place) {
        let error = mismatch(newer::VaultProxy::launch(behind(backend(place)), Config { id: 1 }));
        assert_mentions(error, &["has no method `Vault::rotate`"]);
        let config = configured::Config { id: 1, region: String::new() };
        let error = mismatch(configured::VaultProxy::launch(behind(backend(place)), config));
        assert_mentions(error, &["in the constructor, only the host has `arguments.region: str`"]);
        let error = mismatch(diverged::VaultProxy::launch(behind(backend(place)), (), Config { id: 1 }));
        assert_mentions(error, &["only the host has the OCALL `Storage::fetch`", "only the enclave has `"]);
    }
}
