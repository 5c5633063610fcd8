//! Messages that are too long for the slot's line. They stream through its window, a step at a time.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Flag, Flow, Link, Side, Watch};
use crate::boundary::layout::{INLINE_BYTES, INLINE_WORDS, WINDOW_WORDS};
use crate::boundary::{self, Inbox, Queue, Word, clamp};
use crate::error::{Ending, Fallible, Violation};
use crate::wire::Message;

const WINDOW_BYTES: usize = WINDOW_WORDS * 8;
/// The receiver starts on one chunk while the sender writes the next.
pub(super) const CHUNK_BYTES: usize = if cfg!(loom) { 8 } else { 8 * 1024 };
const PREFETCHED_BYTES: usize = CHUNK_BYTES / 4;
/// In place of the bytes written: the sender has given up.
const ABORTED: u64 = u64::MAX;

/// Starts to fetch the first lines of a message of `len` bytes, if it goes through the window. They then come
/// together, and while this thread does other things.
#[inline(always)]
pub(super) fn prefetch(queue: &Queue<'_>, index: usize, len: usize, prepare: impl Fn(&Word)) {
    if len > INLINE_BYTES {
        queue.window(index)[..len.min(PREFETCHED_BYTES).div_ceil(8)].iter().step_by(8).for_each(prepare);
    }
}

impl<'a> Link<'a> {
    #[inline(always)]
    fn window(&self) -> &'a [Word] {
        self.queue.window(self.index)
    }

    /// Starts to fetch the lines for a message of `len` bytes that this end is about to write. After a reply,
    /// the next request is likely to be like the last, and the other end is done with these lines.
    #[inline(always)]
    pub fn prepare(&self, len: usize) {
        prefetch(self.queue, self.index, len, boundary::prepare_to_write);
    }

    /// Counts the bytes that have gone into the window.
    #[inline(always)]
    fn written(&self) -> &'a Word {
        &self.slot().inline.0[0]
    }

    /// Writes the first chunk, announces the message, and returns how many bytes are out.
    #[inline(never)]
    pub(super) fn start_in_window(&self, message: &Message<'_>) -> usize {
        let (first, window) = (message.len().min(CHUNK_BYTES), self.window());
        self.prepare(first);
        if message.len() > WINDOW_BYTES {
            self.slot().waits.read.store(0, Relaxed);
        }
        message.copy_to(window, 0, first);
        self.written().store(first as u64, Relaxed);
        self.announce();
        first
    }

    /// Sends as much more as the window has room for. `message` holds the bytes from `skipped` on.
    pub fn push(
        &self,
        side: &impl Side,
        message: &Message<'_>,
        skipped: usize,
        sent: &mut usize,
    ) -> Fallible<Flow<'a>> {
        let (len, cursor) = (skipped + message.len(), &self.slot().waits.read);
        // Acquire pairs with the Release in `pull`, so the window is not overwritten while it is being read.
        let read = if len > WINDOW_BYTES { cursor.load(Acquire) as usize } else { 0 };
        if read == len {
            // The receiver has no use for the rest.
            *sent = len;
            self.written().store(len as u64, Release);
        } else if read > *sent || read % 8 != 0 {
            return Err(side.end(Ending::Protocol(Violation::BadCursor)));
        }
        let (end, window) = (clamp(read.wrapping_add(WINDOW_BYTES), len), self.window());
        while *sent < end {
            let offset = *sent % WINDOW_BYTES;
            let until = end.min(*sent + CHUNK_BYTES.min(WINDOW_BYTES - offset));
            message.copy_to(&window[offset / 8..], *sent - skipped, until - skipped);
            *sent = until;
            // Release pairs with the Acquire in `pull`.
            self.written().store(until as u64, Release);
        }
        self.wake_peer(side);
        Ok(if *sent == len { Flow::Done } else { Flow::Stalled(Watch(cursor, read as u64)) })
    }

    /// Gives up on a message that is partly sent. The receiver answers with a failure.
    pub fn abort(&self, side: &impl Side) {
        self.written().store(ABORTED, Release);
        self.wake_peer(side);
    }

    /// Copies the last accepted message in one step, if it is a single chunk, within `limit`, and fits in place.
    /// The mask that bounds its length by that then does for a fence.
    #[inline(never)]
    pub(super) fn take_from_window<const N: usize>(&self, inbox: &mut Inbox<N>, limit: usize) -> bool {
        let (size, window) = (self.last().size(), self.window());
        let len = clamp(size, CHUNK_BYTES.min(N * 8));
        if size <= INLINE_BYTES {
            return false;
        }
        // The header's Acquire covers the first chunk.
        let is_whole = size == len && len <= limit && self.written().load(Relaxed) == len as u64;
        let is_taken = is_whole && inbox.open(len).is_ok();
        if is_taken {
            self.set(Flag::Windowed, true);
            inbox.append(&window[..len.div_ceil(8)]);
        }
        is_taken
    }

    /// Copies what has arrived of the last accepted message into `inbox`, or skips it if there is none.
    /// If the sender gives up, this is done with `read` short of the length.
    pub fn pull<const N: usize>(
        &self,
        side: &impl Side,
        mut inbox: Option<&mut Inbox<N>>,
        read: &mut usize,
    ) -> Fallible<Flow<'a>> {
        let len = self.last().size();
        if len <= INLINE_BYTES {
            if let Some(inbox) = inbox {
                inbox.append(&self.slot().inline.0[..clamp(len.div_ceil(8), INLINE_WORDS)]);
            }
            *read = len;
            return Ok(Flow::Done);
        }
        self.set(Flag::Windowed, true);
        // Acquire pairs with the Release in `push`.
        let seen = self.written().load(Acquire);
        if seen == ABORTED {
            return Ok(Flow::Done);
        }
        let written = seen as usize;
        let fits = inbox.is_none() || written.wrapping_sub(*read) <= WINDOW_BYTES;
        if written > len || !fits || (written % 8 != 0 && written != len) {
            return Err(side.end(Ending::Protocol(Violation::BadCursor)));
        }
        boundary::speculation_fence();
        while *read < written {
            let offset = *read % WINDOW_BYTES;
            let count = (written - *read).min(WINDOW_BYTES - offset).min(8 * CHUNK_BYTES);
            *read = match &mut inbox {
                Some(inbox) => {
                    inbox.append(&self.window()[offset / 8..][..count.div_ceil(8)]);
                    *read + count
                }
                None => written,
            };
            if len > WINDOW_BYTES && written < len {
                // Release pairs with the Acquire in `push`.
                self.slot().waits.read.store(if inbox.is_some() { *read } else { len } as u64, Release);
            }
        }
        if written == len {
            return Ok(Flow::Done);
        }
        if len > WINDOW_BYTES {
            self.wake_peer(side);
        }
        Ok(Flow::Stalled(Watch(self.written(), seen)))
    }
}
