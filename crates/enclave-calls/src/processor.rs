//! Which processor an enclave has.

use enclave_calls_core::trusted::Host;
use enclave_calls_core::trusted::processor::Processor;

/// What an error says if there is none.
pub const MISSING: &str = "this backend has no SGX; to develop without it, launch with `development_stand_in(true)`";

/// In an SGX build it is the SDK, whatever the host asks for.
pub fn of(_host: &Host) -> Option<&'static dyn Processor> {
    #[cfg(feature = "sgx")]
    return Some(&enclave_calls_sgx::processor::Sdk);
    #[cfg(all(feature = "host", not(feature = "sgx")))]
    return enclave_calls_core::trusted::wants_stand_in(_host).then_some(&enclave_calls_host::stand_in::StandIn);
    #[cfg(not(any(feature = "host", feature = "sgx")))]
    None
}
