//! What edger8r would generate for an enclave with no EDL but ours.

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::protocol::frame::{self, Activity};
use enclave_calls_core::trusted::IMAGE_MARK;
use sgx_types::sgx_status_t;

use crate::entry::{enclave_calls_enter, host_words};

extern "C" {
    /// Declared here because `sgx_types` gives it a closed enum, which the host's answer need not fit.
    fn sgx_ocall(index: u32, arguments: *mut c_void) -> u32;
}

#[repr(C)]
pub struct EcallTable {
    count: usize,
    bridge: extern "C" fn(usize) -> u32,
    is_private: u8,
    is_switchless: u8,
}

/// Which ECALLs may come during which OCALL.
#[repr(C)]
pub struct NestingTable {
    ocall_count: usize,
    allowed: u8,
}

#[export_name = "g_ecall_table"]
pub static ECALLS: EcallTable = EcallTable { count: 1, bridge, is_private: 0, is_switchless: 0 };

#[export_name = "g_dyn_entry_table"]
pub static NESTING: NestingTable = NestingTable { ocall_count: 1, allowed: 1 };

/// The owner of the frames that an OCALL looks for. No side has this address.
const BRIDGE: usize = 2;

extern "C" fn bridge(arguments: usize) -> u32 {
    // This keeps the mark in the image.
    core::hint::black_box(IMAGE_MARK);
    let Some(words @ [operation, data]) = host_words(arguments) else {
        return sgx_status_t::SGX_ERROR_INVALID_PARAMETER as u32;
    };
    let (operation, data) = (operation.load(Relaxed), data.load(Relaxed) as usize);
    frame::within(BRIDGE, Activity::Given(words), || enclave_calls_enter(operation, data));
    sgx_status_t::SGX_SUCCESS as u32
}

/// An OCALL's arguments go where its ECALL's were. `sgx_ocalloc` would probe the host's stack with a write of a
/// single byte, which INTEL-SA-00615 rules out.
#[no_mangle]
extern "C" fn enclave_calls_exit(operation: u64, word: usize) -> u32 {
    let status = frame::find(BRIDGE, |activity| {
        let Activity::Given(words @ [first, second]) = activity else { return None };
        first.store(operation, Relaxed);
        second.store(word as u64, Relaxed);
        // SAFETY: OCALL 0 takes these two words.
        Some(unsafe { sgx_ocall(0, words.as_ptr().cast_mut().cast()) })
    });
    status.unwrap_or(sgx_status_t::SGX_ERROR_UNEXPECTED as u32)
}
