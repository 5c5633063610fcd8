//! The only code that touches shared memory. It keeps these rules for everything else:
//!
//! - Shared memory is an array of [`Word`]s, so every access is aligned and 8 bytes wide (INTEL-SA-00615, -00657).
//! - Bytes come in by one copy into a private [`Inbox`]. No `&[u8]` into shared memory exists.
//! - Bytes go out padded with zeros.
//! - A [`Region`] is checked once, and its size stays private.

#![allow(unsafe_code)]

mod inbox;
mod outbox;
mod region;
mod spare;

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

pub use inbox::Inbox;
pub use outbox::Outbox;
pub use region::{Geometry, Region};
pub use spare::Spare;

use crate::error::Failure;

/// Eight bytes that the other side can change at any moment.
pub type Word = crate::sync::AtomicU64;

/// Below this many words, a loop is faster than starting `rep movsq`.
#[cfg(not(loom))]
const STRING_MOVE_WORDS: usize = 48;

/// Stops speculation between the check of a peer's index or length and its use.
#[inline(always)]
pub fn speculation_fence() {
    // SAFETY: LFENCE is part of x86-64 and has no effect but ordering.
    unsafe { core::arch::x86_64::_mm_lfence() }
}

/// Starts to fetch the line of `word` for writing. A poller that will answer in the same line then needs
/// one transfer between the cores, not one to read and another to write, which halves a round trip.
#[inline(always)]
pub fn prepare_to_write(word: &Word) {
    // SAFETY: a prefetch accesses nothing, and processors without this one treat it as a no-op.
    unsafe { core::arch::asm!("prefetchw [{0}]", in(reg) word, options(nostack, readonly, preserves_flags)) }
}

/// Starts to fetch the line of `word` for reading.
#[inline(always)]
pub fn prepare_to_read(word: &Word) {
    // SAFETY: a prefetch accesses nothing.
    unsafe { core::arch::x86_64::_mm_prefetch((word as *const Word).cast(), core::arch::x86_64::_MM_HINT_T0) }
}

/// The smaller of the two, without a branch. After a mispredicted check of a peer's `value`, this still bounds it.
#[inline(always)]
pub fn clamp(mut value: usize, most: usize) -> usize {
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

/// Makes room for exactly `more` items whose number the other side chose. Where there is a kernel to ask, a large
/// buffer gets huge pages: faulting it in page by page would take several times as long as filling it.
pub fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<(), Failure> {
    let size = (buffer.len() + more).saturating_mul(core::mem::size_of::<T>());
    buffer.try_reserve_exact(more).map_err(|_| Failure::NoMemory { size: size as u64 })?;
    #[cfg(all(feature = "std", target_os = "linux"))]
    if size >= 4 << 20 {
        const HUGE_PAGE: usize = 2 << 20;
        const MADV_HUGEPAGE: i32 = 14;
        extern "C" {
            fn madvise(address: usize, len: usize, advice: i32) -> i32;
        }
        let start = (buffer.as_ptr() as usize).next_multiple_of(HUGE_PAGE);
        // SAFETY: the range is inside the buffer, and this advice changes no content.
        unsafe { madvise(start, (buffer.as_ptr() as usize + size - start) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE) };
    }
    Ok(())
}

/// Writes runs of bytes end to end, in whole words.
pub struct Writer<'a> {
    target: &'a [Word],
    /// The bytes of the word that is not yet full.
    carry: u64,
    carried: usize,
}

impl<'a> Writer<'a> {
    /// Starts at the front of `target`.
    #[inline(always)]
    pub fn new(target: &'a [Word]) -> Self {
        Self { target, carry: 0, carried: 0 }
    }

    /// Adds `bytes`.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) {
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let (head, rest) = bytes.split_at(bytes.len().min(self.carried.wrapping_neg() % 8));
        let (carry, carried) = (self.carry | number(head) << (8 * self.carried), self.carried + head.len());
        if carried % 8 != 0 {
            return (self.carry, self.carried) = (carry, carried);
        }
        let (whole, tail) = rest.split_at(rest.len() / 8 * 8);
        let (first, after) = self.target.split_at(carried / 8);
        first.iter().for_each(|word| word.store(carry, Relaxed));
        write_words(after, whole);
        *self = Self { target: &after[whole.len() / 8..], carry: number(tail), carried: tail.len() };
    }

    /// Fills the last word with zeros.
    #[inline(always)]
    pub fn finish(self) {
        if self.carried > 0 {
            self.target[0].store(self.carry, Relaxed);
        }
    }
}

/// Writes the whole words of `source` at the start of `target`.
#[inline(always)]
fn write_words(target: &[Word], source: &[u8]) {
    let target = &target[..source.len() / 8];
    #[cfg(not(loom))]
    if target.len() >= STRING_MOVE_WORDS {
        // SAFETY: both ranges hold `target.len()` words, and atomics may be written through a shared reference.
        return unsafe { move_words(source.as_ptr().cast(), target.as_ptr().cast_mut().cast(), target.len()) };
    }
    for (word, bytes) in target.iter().zip(source.chunks_exact(8)) {
        word.store(u64::from_le_bytes(bytes.try_into().expect("chunks are 8 bytes")), Relaxed);
    }
}

/// Copies `source` to private memory.
///
/// # Safety
/// `target` is aligned and has room for `source.len()` words.
#[inline]
unsafe fn read_words(source: &[Word], target: *mut u64) {
    #[cfg(not(loom))]
    if source.len() >= STRING_MOVE_WORDS {
        // SAFETY: `source` is a live slice, and the caller vouches for `target`.
        return unsafe { move_words(source.as_ptr().cast(), target, source.len()) };
    }
    for (index, word) in source.iter().enumerate() {
        // SAFETY: `index` is below `source.len()`.
        unsafe { target.add(index).write(word.load(Relaxed)) }
    }
}

/// A copy that the compiler can neither repeat, narrow nor turn into `memcpy`.
///
/// # Safety
/// `source` is readable and `target` writable for `count` words, and they do not overlap.
#[cfg(not(loom))]
#[inline]
unsafe fn move_words(source: *const u64, target: *mut u64, count: usize) {
    // SAFETY: the caller vouches for both ranges, and Rust keeps the direction flag clear. A later store
    // is not reordered with a string operation (Intel SDM volume 3, "Memory-Ordering Model for String Operations").
    unsafe {
        core::arch::asm!(
            "rep movsq",
            inout("rsi") source => _,
            inout("rdi") target => _,
            inout("rcx") count => _,
            options(nostack, preserves_flags),
        );
    }
}
