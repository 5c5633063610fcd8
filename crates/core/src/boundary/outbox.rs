//! The private start of a message on its way out.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use super::Word;

/// Up to [`Outbox::CAPACITY`] bytes in place. Only what is written gets initialised, and then a word of zeros.
#[repr(C, align(8))]
pub struct Outbox {
    bytes: [MaybeUninit<u8>; Self::CAPACITY + 8],
    len: usize,
}

impl Default for Outbox {
    #[inline(always)]
    fn default() -> Self {
        // SAFETY: an array of `MaybeUninit` needs no initialisation.
        Self { bytes: unsafe { MaybeUninit::uninit().assume_init() }, len: 0 }
    }
}

impl Outbox {
    /// The most bytes that it holds.
    pub const CAPACITY: usize = 184;

    /// Appends `bytes`, which have to fit.
    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        let room = self.bytes[self.len..][..bytes.len() + 8].as_mut_ptr().cast::<u8>();
        // SAFETY: `room` has space for the bytes and the zeros, and cannot overlap a shared borrow.
        unsafe {
            room.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            room.add(bytes.len()).write_bytes(0, 8);
        }
        self.len += bytes.len();
    }

    /// The room that is left.
    #[inline(always)]
    pub fn spare(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.bytes[self.len..Self::CAPACITY]
    }

    /// Appends the first `len` bytes of [`Outbox::spare`].
    ///
    /// # Safety
    /// They have been written.
    #[inline(always)]
    pub unsafe fn advance(&mut self, len: usize) {
        self.len += len;
        self.push(&[]);
    }

    /// Keeps at most `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        self.push(&[]);
    }

    /// The bytes so far.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `push` initialised them.
        unsafe { core::slice::from_raw_parts(self.bytes.as_ptr().cast(), self.len) }
    }

    /// The bytes so far, to change.
    #[inline(always)]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: `push` initialised them.
        unsafe { core::slice::from_raw_parts_mut(self.bytes.as_mut_ptr().cast(), self.len) }
    }

    /// Writes the bytes so far, and zeros up to a whole word, as far as `target` goes.
    #[inline(always)]
    pub fn copy_to<const WORDS: usize>(&self, target: &[Word; WORDS]) {
        for (index, word) in target.iter().enumerate().take_while(|(index, _)| 8 * index < self.len) {
            // SAFETY: the word is aligned, and `push` initialised the bytes and eight more.
            word.store(unsafe { self.bytes.as_ptr().cast::<u64>().add(index).read() }, Relaxed);
        }
    }
}
