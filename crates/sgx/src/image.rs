//! What edger8r would generate for an enclave with no EDL but ours, and a stand-in for CPUID.

use core::ffi::c_void;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::frame::{self, Activity};
use sgx_types::sgx_status_t;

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

/// The owner of the frames that an OCALL looks for. No side has this address.
const BRIDGE: usize = 2;

extern "C" fn bridge(arguments: usize) -> u32 {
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
extern "C" fn enclave_calls_exit(operation: u64, word: *const u64) -> u32 {
    let status = frame::find(BRIDGE, |activity| {
        let Activity::Given(words @ [first, second]) = activity else { return None };
        first.store(operation, Relaxed);
        second.store(word as u64, Relaxed);
        // SAFETY: OCALL 0 takes these two words.
        Some(unsafe { sgx_ocall(0, words.as_ptr().cast_mut().cast()) })
    });
    status.unwrap_or(sgx_status_t::SGX_ERROR_UNEXPECTED as u32)
}

/// CPUID's answers for leaves 0 to 7, then zeros for all others.
// SAFETY: zero is an `AtomicU32`.
static LEAVES: [[AtomicU32; 4]; 9] = unsafe { core::mem::zeroed() };

// CPUID faults in an enclave, but cryptography crates run it to find AES-NI and SHA. The image is compiled as one
// module, in which this assembler macro takes the instruction's place: it steps over the red zone and calls a table
// look-up. An exception handler would not do, as the simulator resumes with the flags and vector registers changed.
core::arch::global_asm!(
    ".macro cpuid",
    ".byte 0x48, 0x8d, 0x64, 0x24, 0x80",
    "call enclave_calls_cpuid",
    ".byte 0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0",
    ".endm",
    // C code gets the same macro from the image builder.
    ".globl enclave_calls_cpuid",
    ".hidden enclave_calls_cpuid",
    "enclave_calls_cpuid:",
    "pushfq",
    "mov edx, 8",
    "cmp eax, 7",
    "cmova eax, edx",
    "jne 2f",
    "test ecx, ecx",
    "cmovnz eax, edx",
    "2: shl eax, 4",
    "lea rdx, [rip + {leaves}]",
    "mov ebx, [rdx + rax + 4]",
    "mov ecx, [rdx + rax + 8]",
    "add rdx, rax",
    "mov eax, [rdx]",
    "mov edx, [rdx + 12]",
    "popfq",
    "ret",
    leaves = sym LEAVES,
);

/// Fills the table that stands in for CPUID.
pub fn emulate_cpuid() {
    for (leaf, registers) in (0..8).zip(&LEAVES) {
        // SAFETY: the SDK does not write it after its initialisation.
        let answer = crate::cpuid::answer(unsafe { g_cpu_feature_indicator }, leaf);
        registers.iter().zip(answer).for_each(|(register, value)| register.store(value, Relaxed));
    }
}
