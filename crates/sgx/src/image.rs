//! What edger8r would generate for an enclave with no EDL but ours, and the handler for CPUID.

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use sgx_types::{sgx_exception_info_t, sgx_status_t, EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_CONTINUE_SEARCH};

use crate::entry::{enclave_calls_enter, host_words};

extern "C" {
    /// Set by the SDK before the first ECALL, from what the host says and the enclave's XFRM allows.
    static g_cpu_feature_indicator: u64;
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

extern "C" fn bridge(arguments: usize) -> u32 {
    let Some([operation, data]) = host_words(arguments) else {
        return sgx_status_t::SGX_ERROR_INVALID_PARAMETER as u32;
    };
    enclave_calls_enter(operation.load(Relaxed), data.load(Relaxed) as usize);
    sgx_status_t::SGX_SUCCESS as u32
}

#[no_mangle]
extern "C" fn enclave_calls_exit(operation: u64, word: *const u64) -> u32 {
    // SAFETY: this takes 16 bytes of the host's stack, until `sgx_ocfree`.
    let arguments = unsafe { sgx_types::sgx_ocalloc(16) };
    let status = host_words(arguments as usize).map_or(sgx_status_t::SGX_ERROR_UNEXPECTED as u32, |[first, second]| {
        first.store(operation, Relaxed);
        second.store(word as u64, Relaxed);
        // SAFETY: OCALL 0 takes these two words.
        unsafe { sgx_ocall(0, arguments.cast()) }
    });
    // SAFETY: the words are not used again.
    unsafe { sgx_types::sgx_ocfree() };
    status
}

/// CPUID faults in an enclave, but cryptography crates run it to find AES-NI and SHA. The simulator would let it
/// pass, so there the image builder turns it into RDMSR, which is as long and does fault.
pub fn emulate_cpuid() {
    extern "C" fn on_exception(info: *mut sgx_exception_info_t) -> i32 {
        // SAFETY: the SDK passes its own copy of the registers.
        let registers = unsafe { &mut (*info).cpu_context };
        // SAFETY: the bytes are read only once they are known to be the enclave's own.
        let opcode = unsafe {
            let is_inside = sgx_types::sgx_is_within_enclave(registers.rip as *const _, 2) != 0;
            is_inside.then(|| (registers.rip as *const [u8; 2]).read())
        };
        if !matches!(opcode, Some([0x0f, 0xa2 | 0x32])) {
            return EXCEPTION_CONTINUE_SEARCH;
        }
        // SAFETY: the SDK does not write it after its initialisation.
        let answer =
            crate::cpuid::answer(unsafe { g_cpu_feature_indicator }, registers.rax as u32, registers.rcx as u32);
        [registers.rax, registers.rbx, registers.rcx, registers.rdx] = answer.map(u64::from);
        registers.rip += 2;
        EXCEPTION_CONTINUE_EXECUTION
    }
    // SAFETY: the handler is a static function. If this fails, CPUID crashes the enclave as it would have.
    unsafe { sgx_types::sgx_register_exception_handler(1, on_exception) };
}
