//! The private copy of a message.

use core::mem::{self, MaybeUninit};
use core::sync::atomic::Ordering::Relaxed;

use super::copy::read_words;
use super::{PooledBuffer, Word, clamp};
use crate::error::Failure;

const LINE: usize = 64;
/// The words in place for a thread, which has room on its stack.
pub const LARGE_INBOX: usize = 256;
/// The same for a future, which is as large as what it holds. There may be very many.
pub const SMALL_INBOX: usize = 8;

/// Holds one message: in place if it has at most `NEAR` words, else on the heap.
#[repr(C, align(64))]
pub struct Inbox<const NEAR: usize = LARGE_INBOX> {
    near: [MaybeUninit<u64>; NEAR],
    /// Used for its capacity alone. While that is not zero, the message is here.
    far: PooledBuffer,
    /// Bytes of the message. The storage has room for them, rounded up to words.
    len: usize,
    /// Bytes copied in so far. They are whole words, or else all of the message.
    filled: usize,
}

/// A future's inbox.
pub type SmallInbox = Inbox<SMALL_INBOX>;

impl<const NEAR: usize> Default for Inbox<NEAR> {
    #[inline(always)]
    fn default() -> Self {
        // SAFETY: an array of `MaybeUninit` needs no initialisation.
        let near = unsafe { MaybeUninit::uninit().assume_init() };
        Self { near, far: PooledBuffer::default(), len: 0, filled: 0 }
    }
}

impl<const NEAR: usize> Inbox<NEAR> {
    /// Forgets the last message, and makes room for one of `len` bytes.
    #[inline(always)]
    pub fn open(&mut self, len: usize) -> Result<(), Failure> {
        (self.len, self.filled, self.far) = Default::default();
        if len > NEAR * 8 {
            // Room to start on a line, and to end on a word. No allocation can be as large as a saturated sum.
            let room = len.saturating_add(2 * LINE);
            self.far.grow(room, room).map_err(|_| Failure::NoMemory { size: len as u64 })?;
        }
        self.len = len;
        Ok(())
    }

    /// Takes a whole message of `len` bytes from the start of `source`, if it fits there and in place. Copying all
    /// of `source` is faster than a loop, and no access depends on the peer's length.
    #[inline(always)]
    pub fn take_short<const WORDS: usize>(&mut self, source: &[Word; WORDS], len: usize) -> bool {
        if WORDS > NEAR || len > WORDS * 8 || self.far.capacity() != 0 {
            return false;
        }
        self.near.iter_mut().zip(source).for_each(|(private, shared)| _ = private.write(shared.load(Relaxed)));
        self.len = clamp(len, WORDS * 8);
        self.filled = self.len;
        true
    }

    /// Copies in the next words of the message.
    #[inline(always)]
    pub fn append(&mut self, source: &[Word]) {
        let end = self.filled + 8 * source.len();
        assert!(self.filled % 8 == 0 && end < self.len + 8, "a copy stays within its message");
        // SAFETY: the storage holds `len` rounded up to words, and so all up to `end`.
        unsafe { read_words(source, self.start().add(self.filled).cast()) };
        self.filled = end.min(self.len);
    }

    /// The bytes copied so far.
    #[inline(always)]
    pub fn bytes(&mut self) -> &mut [u8] {
        let start = self.start();
        // SAFETY: the first `filled` bytes are initialised and private.
        unsafe { core::slice::from_raw_parts_mut(start, self.filled) }
    }

    /// The bytes copied so far, as a buffer of their own and the place in it where they start.
    pub fn take(&mut self) -> Result<(PooledBuffer, usize), Failure> {
        let mut buffer = PooledBuffer::default();
        if self.far.capacity() == 0 {
            return buffer.append(self.bytes()).map(|()| (buffer, 0));
        }
        mem::swap(&mut buffer, &mut self.far);
        let (start, (_, filled)) = (to_line(buffer.as_ptr()), (mem::take(&mut self.len), mem::take(&mut self.filled)));
        buffer.resize(start, 0);
        // SAFETY: the message's bytes follow those zeros, within the capacity.
        unsafe { buffer.set_len(start + filled) };
        Ok((buffer, start))
    }

    #[inline(always)]
    fn start(&mut self) -> *mut u8 {
        // A call keeps this a branch, which unlike a conditional move does not hold up the first read.
        #[inline(never)]
        fn aligned(far: *mut u8) -> *mut u8 {
            far.wrapping_add(to_line(far))
        }
        if self.far.capacity() == 0 { self.near.as_mut_ptr().cast() } else { aligned(self.far.as_mut_ptr()) }
    }
}

/// A message starts on a cache line, as the window does, which makes the copy a quarter faster.
#[inline(always)]
fn to_line(start: *const u8) -> usize {
    (start as usize).wrapping_neg() % LINE
}
