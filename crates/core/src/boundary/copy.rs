//! Copies between private bytes and shared words.

use core::sync::atomic::Ordering::Relaxed;

use super::Word;

/// Below this many words, a loop is faster than starting `rep movsq`.
#[cfg(not(any(loom, miri)))]
const STRING_MOVE_WORDS: usize = 48;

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
    #[cfg(not(any(loom, miri)))]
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
pub(super) unsafe fn read_words(source: &[Word], target: *mut u64) {
    #[cfg(not(any(loom, miri)))]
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
#[cfg(not(any(loom, miri)))]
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
