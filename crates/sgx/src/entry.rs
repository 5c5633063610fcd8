//! The one ECALL.

use alloc::boxed::Box;
use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::{speculation_fence, Region, Word};
use enclave_calls_core::error::Ending;
use enclave_calls_core::trusted::{entry, Blueprint, Trusted};
use spin::Once;

extern "Rust" {
    /// Defined by `export!`.
    fn enclave_calls_blueprint() -> Blueprint;
}

extern "C" {
    /// edger8r's trusted stub for the one OCALL, or its like in `image`.
    fn enclave_calls_exit(operation: u64, word: *const u64) -> u32;
}

pub static TRUSTED: Once<Trusted> = Once::new();

/// Whether the range is wholly in the host's memory.
pub fn is_outside(address: usize, len: usize) -> bool {
    // SAFETY: the function only compares addresses.
    unsafe { sgx_types::sgx_is_outside_enclave(address as *const c_void, len) != 0 }
}

/// The host's `N` words at `address`, if they are aligned and all its own.
pub fn host_words<'a, const N: usize>(address: usize) -> Option<&'a [Word; N]> {
    let is_sound = address != 0 && address % 8 == 0 && address.checked_add(8 * N).is_some();
    (is_sound && is_outside(address, 8 * N)).then(speculation_fence)?;
    // SAFETY: the range is outside the enclave, where the worst that an access can do is fault.
    Some(unsafe { &*(address as *const [Word; N]) })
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
            #[cfg(feature = "image")]
            crate::image::emulate_cpuid();
            // SAFETY: `export!` defines the function with this signature.
            Trusted::new(region.take().expect("checked above"), exit, unsafe { enclave_calls_blueprint() })
        });
    }
    if let Some(second) = region {
        second
            .control()
            .write_epitaph(&Ending::Setup("this enclave has been attached before; create a new one".into()));
    }
}

/// A failed OCALL is as good as one that the host ignored, which every caller allows for.
fn exit(operation: u64, word: *const u64) {
    // SAFETY: the stub copies the two values out, and reads nothing through them.
    unsafe { enclave_calls_exit(operation, word) };
}
