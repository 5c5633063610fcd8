//! Instructions that steer the processor's speculation and its caches. Miri runs no assembly, so it goes without.

use super::Word;

/// Stops speculation between the check of a peer's index or length and its use.
#[inline(always)]
pub fn speculation_fence() {
    // SAFETY: LFENCE is part of x86-64 and has no effect but ordering.
    #[cfg(not(miri))]
    unsafe {
        core::arch::x86_64::_mm_lfence()
    }
}

/// Starts to fetch the line of `word` for writing. A poller that will answer in the same line then needs
/// one transfer between the cores, not one to read and another to write, which halves a round trip.
#[inline(always)]
pub fn prepare_to_write(word: &Word) {
    if cfg!(not(miri)) {
        // SAFETY: a prefetch accesses nothing, and processors without this one treat it as a no-op.
        unsafe { core::arch::asm!("prefetchw [{0}]", in(reg) word, options(nostack, readonly, preserves_flags)) }
    }
}

/// Starts to fetch the line of `word` for reading.
#[inline(always)]
pub fn prepare_to_read(word: &Word) {
    if cfg!(not(miri)) {
        // SAFETY: a prefetch accesses nothing.
        unsafe { core::arch::x86_64::_mm_prefetch((word as *const Word).cast(), core::arch::x86_64::_MM_HINT_T0) }
    }
}

/// The smaller of the two, without a branch. After a mispredicted check of a peer's `value`, this still bounds it.
#[inline(always)]
pub fn clamp(mut value: usize, most: usize) -> usize {
    if cfg!(miri) {
        return value.min(most);
    }
    // SAFETY: the instructions change `value` and the flags alone, and leave `value` at most `most`.
    unsafe {
        core::arch::asm!(
            "cmp {value}, {most}",
            "cmova {value}, {most}",
            value = inout(reg) value,
            most = in(reg) most,
            options(pure, nomem, nostack),
        );
        if value > most {
            core::hint::unreachable_unchecked();
        }
    }
    value
}
