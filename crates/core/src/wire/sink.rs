//! Appends many small pieces to a [`Message`], each with one comparison.

#![allow(unsafe_code)]

use core::marker::PhantomData;

use super::bulk;
use super::error::{Done, WireError};
use super::message::Message;

/// The most bytes between two questions to a message's pace.
const STEP: usize = 64 << 10;

/// The end of a message, which has the bytes once this is dropped.
pub struct Sink<'s> {
    room: Room<'s>,
    /// Where the bytes start that the message does not count yet, and how many it does count.
    start: *mut u8,
    counted: usize,
    /// A pointer, because moving a reference would end the room's right to point into the message.
    message: *mut Message<'static>,
}

/// Invariant: `at..end` lies in the message's spare room, and all from the sink's `start` to `at` is written.
pub struct Room<'s> {
    at: *mut u8,
    end: *mut u8,
    /// Invariant, so that a room cannot take another's place.
    message: PhantomData<*mut &'s ()>,
}

/// A count that is filled in once its elements have been written.
pub struct Count {
    position: usize,
    pub value: u32,
}

impl<'s> Room<'s> {
    /// Says whether the bytes fitted.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        let fits = self.end as usize - self.at as usize >= bytes.len();
        if fits {
            // SAFETY: the room holds the bytes, and cannot overlap a shared borrow.
            unsafe {
                copy(bytes, self.at);
                self.at = self.at.add(bytes.len());
            }
        }
        fits
    }

    /// Runs `body`, and keeps what it has written only if it returns true. Returns how many bytes that was.
    #[inline]
    pub fn attempt(&mut self, body: impl for<'r> FnOnce(&mut Room<'r>) -> bool) -> (bool, usize) {
        let mut copy = Room { at: self.at, end: self.end, message: PhantomData };
        let (is_kept, len) = (body(&mut copy), copy.at as usize - self.at as usize);
        if is_kept {
            self.at = copy.at;
        }
        (is_kept, len)
    }
}

/// Most strings are short, and two moves that overlap take a fraction of the time of a call of `memcpy`.
///
/// # Safety
/// `target` has room for the bytes, and does not overlap them.
#[inline]
unsafe fn copy(bytes: &[u8], target: *mut u8) {
    let (source, len) = (bytes.as_ptr(), bytes.len());
    // SAFETY: each move lies within the first `len` bytes of both.
    let both_ends = |width: usize| unsafe {
        target.copy_from_nonoverlapping(source, width);
        target.add(len - width).copy_from_nonoverlapping(source.add(len - width), width);
    };
    match len {
        4..=7 => both_ends(4),
        8..=15 => both_ends(8),
        16..=32 => both_ends(16),
        // SAFETY: the caller vouches for it.
        _ => unsafe { bulk::copy(bytes, target) },
    }
}

impl<'s> Sink<'s> {
    #[inline]
    pub fn new(message: &'s mut Message<'_>) -> Self {
        // The cast hides the life of the message's loans. A sink neither adds nor reads one.
        let (message, null) = ((message as *mut Message<'_>).cast(), core::ptr::null_mut());
        let mut sink =
            Self { room: Room { at: null, end: null, message: PhantomData }, start: null, counted: 0, message };
        sink.open();
        sink
    }

    /// Lends out the room that is left before the message has to grow. A loop can keep that in registers.
    #[inline]
    pub fn attempt(&mut self, body: impl for<'r> FnOnce(&mut Room<'r>) -> bool) -> (bool, usize) {
        self.room.attempt(body)
    }

    /// It fails only if the message's pace stops it. Any other problem waits in the message.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Done {
        if self.room.write(bytes) {
            return Ok(());
        }
        self.write_slowly(bytes)
    }

    /// Writes `count`, and then `bytes`. A count that does not fit belongs to a message over any limit.
    #[inline]
    pub fn write_counted(&mut self, count: usize, bytes: &[u8]) -> Done {
        self.write(&(count as u32).to_le_bytes())?;
        self.write(bytes)
    }

    /// How many bytes the message has copied.
    #[inline]
    pub fn position(&self) -> usize {
        self.counted + (self.room.at as usize - self.start as usize)
    }

    /// Leaves room for a count.
    #[inline]
    pub fn open_count(&mut self) -> Result<Count, WireError> {
        let position = self.position();
        self.write(&[0; 4]).map(|()| Count { position, value: 0 })
    }

    #[inline]
    pub fn close_count(&mut self, Count { position, value }: Count) {
        let bytes = value.to_le_bytes();
        match position.checked_sub(self.counted).filter(|_| position + 4 <= self.position()) {
            // SAFETY: the four bytes lie between `start` and `at`.
            Some(offset) => unsafe { self.start.add(offset).cast::<[u8; 4]>().write(bytes) },
            None => self.patch(position, &bytes),
        }
    }

    /// Overwrites bytes that were written at `position`.
    pub fn patch(&mut self, position: usize, bytes: &[u8]) {
        self.reopen(&|message| message.patch(position, bytes));
    }

    /// Drops all from `position` on. Says whether the message is whole, and so worth going on with.
    pub fn rewind(&mut self, position: usize) -> bool {
        self.reopen(&|message| message.rewind(position))
    }

    #[inline]
    fn open(&mut self) {
        // SAFETY: this sink has borrowed the message, and no room is open.
        let message = unsafe { &mut *self.message };
        let most = step(message);
        self.counted = message.position();
        let spare = message.spare();
        let len = spare.len().min(most);
        self.start = spare.as_mut_ptr().cast();
        (self.room.at, self.room.end) = (self.start, self.start.wrapping_add(len));
    }

    #[inline]
    fn close(&mut self) -> &mut Message<'static> {
        let written = self.room.at as usize - self.start as usize;
        (self.room.at, self.room.end) = (self.start, self.start);
        // SAFETY: so much of the room has been written, and the room is now empty.
        unsafe {
            (*self.message).advance(written);
            &mut *self.message
        }
    }

    #[cold]
    fn reopen<R>(&mut self, change: &dyn Fn(&mut Message<'_>) -> R) -> R {
        let outcome = change(self.close());
        self.open();
        outcome
    }

    #[cold]
    #[inline(never)]
    fn write_slowly(&mut self, bytes: &[u8]) -> Done {
        let goes_on = self.reopen(&|message| bytes.chunks(step(message)).all(|bytes| message.write_paced(bytes)));
        goes_on.then_some(()).ok_or_else(|| WireError::new("it was stopped"))
    }
}

#[inline]
fn step(message: &Message<'_>) -> usize {
    message.pace.map_or(usize::MAX, |_| STEP)
}

impl Drop for Sink<'_> {
    #[inline]
    fn drop(&mut self) {
        self.close();
    }
}
