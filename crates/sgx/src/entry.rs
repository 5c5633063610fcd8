//! The one ECALL.

use alloc::boxed::Box;
use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::{Region, Word};
use enclave_calls_core::error::Ending;
use enclave_calls_core::protocol::exit_report;
use enclave_calls_core::trusted::{Platform, ServiceFactory, Trusted, entry};

use crate::instance::TRUSTED;

extern "Rust" {
    /// Defined by `export!`.
    fn enclave_calls_service_factory() -> ServiceFactory;
}

extern "C" {
    /// edger8r's trusted stub for the one OCALL, or its like in `bridge`.
    fn enclave_calls_exit(operation: u64, word: usize) -> u32;
}

/// Whether the range is wholly in the host's memory.
fn is_outside(address: usize, len: usize) -> bool {
    // SAFETY: the function only compares addresses.
    unsafe { sgx_types::sgx_is_outside_enclave(address as *const c_void, len) != 0 }
}

/// The host's `N` words at `address`, if they are aligned and all its own.
pub fn host_words<'a, const N: usize>(address: usize) -> Option<&'a [Word; N]> {
    // SAFETY: memory outside the enclave is no object of its code. If the host unmaps it, the enclave faults.
    unsafe { Word::at(address, is_outside) }
}

/// The host chooses both arguments.
#[no_mangle]
pub extern "C" fn enclave_calls_enter(operation: u64, data: usize) {
    let mut enter = || match (operation, TRUSTED.get()) {
        (entry::OPEN, _) => open(data),
        (entry::COUNT_THREADS, _) => {
            let threads = option_env!("ENCLAVE_CALLS_THREADS").and_then(|count| count.parse().ok());
            host_words(data).into_iter().for_each(|[count]| count.store(threads.unwrap_or(0), Relaxed));
        }
        (_, Some(trusted)) => trusted.enter(operation),
        (_, None) => {}
    };
    #[cfg(feature = "runtime")]
    let mut enter = || crate::runtime::until_panic(&mut enter);
    let enter: &mut dyn FnMut() = &mut enter;
    enter();
}

fn open(address: usize) {
    // SAFETY: memory outside the enclave is no object of its code. If the host unmaps it, the enclave faults.
    let mut region = unsafe { Region::open(address, is_outside, Box::new(())) };
    if region.is_some() {
        TRUSTED.call_once(|| {
            let paused_limit = crate::memory::declare() / 8;
            let platform = Platform { exit, has_crashed: Some(has_crashed), paused_limit, contain: None };
            // SAFETY: `export!` defines the function with this signature.
            Trusted::new(region.take().expect("checked above"), platform, unsafe { enclave_calls_service_factory() })
        });
    }
    if let Some(second) = region {
        let cause = Ending::Setup("this enclave has been attached before; create a new one".into());
        exit_report::write(second.control(), &cause);
    }
}

/// After an abort or a stack overflow, the SDK refuses entries but lets the threads that are inside run on.
fn has_crashed() -> bool {
    // SAFETY: the function only reads the enclave's state.
    unsafe { sgx_types::sgx_is_enclave_crashed() != 0 }
}

/// A failed OCALL is as good as one that the host ignored, which every caller allows for.
fn exit(operation: u64, word: usize) {
    // SAFETY: the stub copies the two values out, and reads nothing through them.
    unsafe { enclave_calls_exit(operation, word) };
}
