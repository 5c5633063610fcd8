//! What unit tests use.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use composed_enclave::{Config, Gates, GatesProxy, Vault, VaultProxy, open};
use composed_library::{Mirror, Named, NamedProxy, StorageProxy};
use enclave_calls::{Backend, Ending};

use super::Doors;

struct Counted(Arc<AtomicU32>);

impl Named for Counted {
    fn id(&self) -> u32 {
        self.0.fetch_add(1, Relaxed)
    }
}

#[test]
fn in_process_takes_a_closure_that_captures_and_runs_it_at_each_launch() {
    let count = Arc::new(AtomicU32::new(3));
    let backend = Backend::in_process(move |_| Counted(count.clone()));
    assert_eq!([backend.clone(), backend].map(|backend| NamedProxy::launch(backend).unwrap().id()), [Ok(3), Ok(4)]);
}

#[test]
fn enclave_code_runs_against_fake_ocall_proxies_with_no_launch() {
    let doors: Arc<dyn Gates + Send + Sync> = Arc::new(Doors::default());
    let (keys, health) = open((StorageProxy::fake(Mirror), GatesProxy::fake(doors)), Config { id: 9 }).unwrap();
    assert_eq!(keys.ask_host("ab"), Ok((b"ba".to_vec(), 77, 77)));
    assert_eq!((keys.drain(None, 300), keys.sum(1).add(2)), (Ok(300), Ok(3)));

    let vault = VaultProxy::fake((keys, health));
    assert_eq!((vault.id(), vault.ping(1), vault.sum(4).unwrap().total()), (Ok(9), Ok(2), Ok(4)));
    vault.kill();
    assert_eq!(vault.id().unwrap_err().ending(), Some(&Ending::KilledByHost));
}
