//! The SDK's status codes in words.

use enclave_calls_core::error::Ending;
use sgx_types::sgx_status_t::{self, *};

use super::Sgx;

/// It is newer than the bindings.
const MEMORY_MAP_FAILURE: u32 = 0xa;

fn describe(status: u32) -> String {
    match sgx_status_t::from_repr(status) {
        Some(known) => format!("{} ({})", known.__description().trim_end_matches('.'), known.as_str()),
        None => format!("the SGX runtime returned status {status:#x}; see sgx_error.h in the SDK"),
    }
}

pub const NOT_AN_ENCLAVE: &str = "it is truncated, or is not an enclave; build it again";

pub fn of_loading(status: u32, mode: Sgx) -> String {
    let cause = match (sgx_status_t::from_repr(status), mode) {
        (Some(SGX_ERROR_INVALID_METADATA), _) => "it is not signed; use the `.signed.so` file",
        (Some(SGX_ERROR_INVALID_ENCLAVE), _) => NOT_AN_ENCLAVE,
        (Some(SGX_ERROR_MODE_INCOMPATIBLE), Sgx::Simulation) => {
            "it was built for hardware; build it with `--mode simulation`"
        }
        (Some(SGX_ERROR_MODE_INCOMPATIBLE), Sgx::Hardware) => {
            "it was built for the simulator; build it with `--mode hardware`"
        }
        (Some(SGX_ERROR_NDEBUG_ENCLAVE), _) => "it does not allow debugging; build it with `--debuggable`",
        (Some(SGX_ERROR_NO_DEVICE | SGX_ERROR_NO_PRIVILEGE | SGX_ERROR_UNEXPECTED), Sgx::Hardware) => {
            "this machine cannot run SGX; `cargo enclave doctor` says what is missing"
        }
        (known, _) if known == Some(SGX_ERROR_OUT_OF_MEMORY) || status == MEMORY_MAP_FAILURE => {
            "there is no room for it; in a jail, raise `memory_limit`"
        }
        _ => return describe(status),
    };
    format!("{cause}: {}", describe(status))
}

pub fn of_call(status: u32) -> Ending {
    match sgx_status_t::from_repr(status) {
        Some(SGX_ERROR_STACK_OVERRUN) => Ending::StackOverflow,
        Some(SGX_ERROR_ENCLAVE_LOST) => Ending::Sgx(format!("launch the enclave again: {}", describe(status))),
        _ => Ending::Sgx(describe(status)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_enclave_lost_in_a_suspend_says_to_launch_again() {
        let text = of_call(SGX_ERROR_ENCLAVE_LOST as u32).to_string();
        assert!(text.contains("launch the enclave again") && text.contains("power transition"), "{text}");
    }

    #[test]
    fn a_status_that_is_newer_than_the_bindings_keeps_its_number() {
        assert!(of_call(0x7777).to_string().contains("0x7777"));
    }
}
