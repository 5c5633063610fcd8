//! Tests each half without the other, and then both in one process.

use std::sync::Arc;

use enclave_calls::{Backend, CallError};

#[enclave_calls::ocalls]
trait Clock {
    fn now(&self) -> u64;
}

#[enclave_calls::ecalls(ocalls = Clock)]
trait Licence {
    fn is_valid(&self) -> bool;
}

struct Expiring(ClockProxy, u64);

impl Licence for Expiring {
    fn is_valid(&self) -> bool {
        self.0.now().is_ok_and(|now| now < self.1)
    }
}

/// Host code that uses the proxy.
fn greeting(licence: &LicenceProxy) -> Result<&'static str, CallError> {
    Ok(if licence.is_valid()? { "welcome" } else { "please renew" })
}

struct Stopped(u64);

impl Clock for Stopped {
    fn now(&self) -> u64 {
        self.0
    }
}

struct Never;

impl Licence for Never {
    fn is_valid(&self) -> bool {
        false
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    assert!(Expiring(ClockProxy::fake(Stopped(1)), 2).is_valid());
    assert_eq!(greeting(&LicenceProxy::fake(Never))?, "please renew");

    let (expiry, clock): (u64, Arc<dyn Clock + Send + Sync>) = (10, Arc::new(Stopped(5)));
    let licence = LicenceProxy::launch(Backend::in_process(move |clock| Expiring(clock, expiry)), clock)?;
    assert_eq!(greeting(&licence)?, "welcome");
    Ok(())
}
