//! One enclave that serves three traits and calls two. `library` could be another crate.

use enclave_calls::Backend;
use library::{Alive, Disk, HealthProxy, StorageProxy};

mod library {
    #[enclave_calls::ecalls]
    pub trait Health {
        fn is_alive(&self) -> bool;
    }

    pub struct Alive;

    impl Health for Alive {
        fn is_alive(&self) -> bool {
            true
        }
    }

    #[enclave_calls::ocalls]
    pub trait Storage {
        fn load(&self, name: &str) -> Vec<u8>;
    }

    pub struct Disk;

    impl Storage for Disk {
        fn load(&self, name: &str) -> Vec<u8> {
            name.as_bytes().to_vec()
        }
    }
}

#[enclave_calls::ocalls]
trait Audit {
    fn note(&self, line: &str);
}

#[enclave_calls::ecalls]
trait Versioned {
    fn version(&self) -> u32;
}

#[enclave_calls::ecalls(ocalls = (Storage, Audit), includes = Health)]
trait Vault: Versioned {
    fn size_of(&self, name: &str) -> Option<usize>;
}

struct Keys(StorageProxy, AuditProxy);

impl Versioned for Keys {
    fn version(&self) -> u32 {
        2
    }
}

impl Vault for Keys {
    fn size_of(&self, name: &str) -> Option<usize> {
        self.1.note(&format!("asked for {name}")).ok()?;
        self.0.load(name).ok().map(|bytes| bytes.len())
    }
}

struct Terminal;

impl Audit for Terminal {
    fn note(&self, line: &str) {
        println!("{line}");
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let backend = Backend::jail(|(storage, audit)| (Keys(storage, audit), Alive));
    let vault = VaultProxy::launch(backend, (Disk, Terminal))?;
    assert_eq!((vault.size_of("key")?, vault.version()?, vault.is_alive()?), (Some(3), 2, true));

    // What the library's own code would take.
    let health: HealthProxy = vault.to_health();
    assert!(health.is_alive()?);
    Ok(())
}
