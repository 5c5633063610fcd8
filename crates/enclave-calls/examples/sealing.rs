//! An enclave keeps a counter across a restart, in a blob that the host stores.

use enclave_calls::sealing::{BoundTo, SealError, Sealing};
use enclave_calls::{Backend, Host};

#[enclave_calls::ecalls(arguments = Option<Vec<u8>>, error = SealError)]
trait Launches {
    fn count(&self) -> u32;
    fn sealed(&self) -> Result<Vec<u8>, SealError>;
}

struct Counter(Sealing, u32);

fn open(host: Host, blob: Option<Vec<u8>>) -> Result<Counter, SealError> {
    let sealing = Sealing::new(&host, BoundTo::Signer);
    let earlier: u32 = blob.map_or(Ok(0), |blob| sealing.unseal_value(&blob, b"launches"))?;
    Ok(Counter(sealing, earlier + 1))
}

impl Launches for Counter {
    fn count(&self) -> u32 {
        self.1
    }

    fn sealed(&self) -> Result<Vec<u8>, SealError> {
        self.0.seal_value(&self.1, b"launches")
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A jail has no SGX, so it seals only if it is asked to pretend.
    let backend = Backend::jail_with(open).development_stand_in(true);
    let blob = LaunchesProxy::launch(backend.clone(), None)?.sealed()??;
    assert_eq!(LaunchesProxy::launch(backend, Some(blob))?.count()?, 2);
    Ok(())
}
