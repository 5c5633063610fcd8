//! Stands in for the CPUID instruction.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

extern "C" {
    /// Set by the SDK before the first ECALL, from what the host says and the enclave's XFRM allows.
    static g_cpu_feature_indicator: u64;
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

/// C constructors may ask CPUID, so the table is filled before the first priority that they can have.
#[used]
#[link_section = ".init_array.00099"]
static FILL: extern "C" fn() = fill;

extern "C" fn fill() {
    for (leaf, registers) in (0..8).zip(&LEAVES) {
        // SAFETY: the SDK does not write it after its initialisation.
        let answer = crate::cpuid::answer(unsafe { g_cpu_feature_indicator }, leaf);
        registers.iter().zip(answer).for_each(|(register, value)| register.store(value, Relaxed));
    }
}
