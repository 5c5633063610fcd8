//! The private copy of a message.

use alloc::vec::Vec;
use core::mem::{self, MaybeUninit};
use core::sync::atomic::Ordering::Relaxed;

use crossbeam_queue::ArrayQueue;

use super::{clamp, read_words, Word};
use crate::error::Failure;

const LINE_WORDS: usize = 8;

/// Holds one message: in place if it has at most `NEAR` words, else on the heap.
#[repr(C, align(64))]
pub struct Inbox<const NEAR: usize = 256> {
    near: [MaybeUninit<u64>; NEAR],
    /// Used for its capacity alone. While that is not zero, the message is here.
    far: Vec<u64>,
    /// Bytes of the message. The storage has room for them, rounded up to words.
    len: usize,
    /// Words initialised so far.
    filled: usize,
}

impl<const NEAR: usize> Default for Inbox<NEAR> {
    #[inline(always)]
    fn default() -> Self {
        // SAFETY: an array of `MaybeUninit` needs no initialisation.
        let near = unsafe { MaybeUninit::uninit().assume_init() };
        Self { near, far: Vec::new(), len: 0, filled: 0 }
    }
}

impl<const NEAR: usize> Inbox<NEAR> {
    /// Forgets the last message, and makes room for one of `len` bytes.
    #[inline(always)]
    pub fn open(&mut self, len: usize, spares: &Spares) -> Result<(), Failure> {
        self.recycle(spares);
        if len > NEAR * 8 {
            self.far = spares.take(len.div_ceil(8) + LINE_WORDS).ok_or(Failure::NoMemory { size: len as u64 })?;
        }
        self.len = len;
        Ok(())
    }

    /// Forgets the message, and offers its heap storage for reuse.
    #[inline(always)]
    pub fn recycle(&mut self, spares: &Spares) {
        (self.len, self.filled) = (0, 0);
        if self.far.capacity() != 0 {
            spares.give(mem::take(&mut self.far));
        }
    }

    /// Takes a whole message of `len` bytes from the start of `source`, if it fits there and in place. Copying all
    /// of `source` is faster than a loop, and no access depends on the peer's length.
    #[inline(always)]
    pub fn take_short<const WORDS: usize>(&mut self, source: &[Word; WORDS], len: usize) -> bool {
        if WORDS > NEAR || len > WORDS * 8 || self.far.capacity() != 0 {
            return false;
        }
        self.near.iter_mut().zip(source).for_each(|(private, shared)| _ = private.write(shared.load(Relaxed)));
        (self.len, self.filled) = (clamp(len, WORDS * 8), WORDS);
        true
    }

    /// Copies in the next words of the message.
    #[inline(always)]
    pub fn append(&mut self, source: &[Word]) {
        assert!(self.filled + source.len() <= self.len.div_ceil(8), "a copy stays within its message");
        // SAFETY: the storage holds `len` rounded up to words, and the assertion keeps the copy inside that.
        unsafe { read_words(source, self.start().add(self.filled)) };
        self.filled += source.len();
    }

    /// The bytes copied so far.
    #[inline(always)]
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the first `filled` words are initialised and private.
        unsafe { core::slice::from_raw_parts_mut(self.start().cast(), self.len.min(self.filled * 8)) }
    }

    /// Starts on a cache line, as the window does, which makes the copy a quarter faster.
    #[inline(always)]
    fn start(&mut self) -> *mut u64 {
        if self.far.capacity() == 0 {
            return self.near.as_mut_ptr().cast();
        }
        let start = self.far.as_mut_ptr();
        start.wrapping_add((start as usize / 8).wrapping_neg() % LINE_WORDS)
    }
}

/// A few heap buffers kept between calls, which spares medium messages their page faults.
pub struct Spares(ArrayQueue<Vec<u64>>);

impl Default for Spares {
    fn default() -> Self {
        Self(ArrayQueue::new(4))
    }
}

impl Spares {
    const LARGEST_WORDS: usize = (1 << 20) / 8 + 512;

    fn take(&self, words: usize) -> Option<Vec<u64>> {
        if let Some(spare) = self.0.pop().filter(|spare| spare.capacity() >= words) {
            return Some(spare);
        }
        let mut fresh = Vec::new();
        super::reserve(&mut fresh, words).ok().map(|()| fresh)
    }

    fn give(&self, buffer: Vec<u64>) {
        if buffer.capacity() <= Self::LARGEST_WORDS {
            self.0.force_push(buffer);
        }
    }
}
