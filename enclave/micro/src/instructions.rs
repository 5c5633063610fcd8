//! The instructions that the mitigations are made of. They are assembly so that no compiler drops or moves one.

#![allow(unsafe_code)]

use alloc::vec::Vec;
use core::arch::asm;

/// The bytes in a cache line.
pub const LINE: usize = 64;

#[inline(always)]
pub fn lfence() {
    // SAFETY: a fence changes no register and no memory.
    unsafe { asm!("lfence", options(nostack, preserves_flags)) }
}

#[inline(always)]
pub fn mfence() {
    // SAFETY: as for `lfence`.
    unsafe { asm!("mfence", options(nostack, preserves_flags)) }
}

#[inline(always)]
pub fn cpuid() {
    // SAFETY: it writes four registers. Three are declared, and RBX, which the compiler reserves, is restored.
    unsafe {
        asm!(
            "mov {saved}, rbx", "cpuid", "mov rbx, {saved}",
            saved = out(reg) _, inout("eax") 0 => _, inout("ecx") 0 => _, out("edx") _,
            options(nostack, preserves_flags),
        );
    }
}

/// Evicts each line that holds a byte of `buffer`.
pub fn flush(buffer: &[u8]) {
    for byte in buffer.iter().step_by(LINE).chain(buffer.last()) {
        // SAFETY: the address is that of a live byte, whose value does not change.
        unsafe { asm!("clflush [{}]", in(reg) byte, options(nostack, preserves_flags)) }
    }
}

/// A word from the processor's generator, which needs no help from the host.
pub fn random() -> u64 {
    let word;
    // SAFETY: it writes one register and the flags. The carry flag is clear while no word is ready.
    unsafe { asm!("2:", "rdrand {}", "jnc 2b", out(reg) word, options(nomem, nostack)) }
    word
}

/// One step of a delay.
#[inline(always)]
pub fn step() {
    // SAFETY: it does nothing.
    unsafe { asm!("nop", options(nomem, nostack, preserves_flags)) }
}

/// Copies with no branch or address that depends on the bytes.
pub fn copy(source: &[u8]) -> Vec<u8> {
    let mut copy = alloc::vec![0; source.len()];
    // SAFETY: both buffers have that length, and the direction flag is clear, as the ABI demands.
    unsafe {
        asm!(
            "rep movsb",
            inout("rsi") source.as_ptr() => _, inout("rdi") copy.as_mut_ptr() => _, inout("rcx") source.len() => _,
            options(nostack, preserves_flags),
        );
    }
    copy
}

/// Writes zeros, even to a buffer that is about to be freed.
pub fn wipe(buffer: &mut [u8]) {
    // SAFETY: it writes exactly the buffer, and the direction flag is clear.
    unsafe {
        asm!(
            "rep stosb",
            inout("rdi") buffer.as_mut_ptr() => _, inout("rcx") buffer.len() => _, in("al") 0u8,
            options(nostack, preserves_flags),
        );
    }
}
