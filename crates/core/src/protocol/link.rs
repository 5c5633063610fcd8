//! One end of a slot: sends and receives messages of any length, a step at a time and without blocking.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::layout::{QueueHead, Slot, INLINE_WORDS, WINDOW_WORDS};
use super::{bell, Header, Kind, Side};
use crate::boundary::{self, Inbox, Word};
use crate::error::{CallError, Ending, Violation};
use crate::sync::pause;
use crate::wire::Message;

const INLINE_BYTES: usize = INLINE_WORDS * 8;
const WINDOW_BYTES: usize = WINDOW_WORDS * 8;
/// The receiver starts on one chunk while the sender writes the next.
const CHUNK_BYTES: usize = if cfg!(loom) { 8 } else { 8 * 1024 };
const PREFETCHED_BYTES: usize = 2048;
/// For so many polls after its own message, a thread asks for the line exclusively. Later, a saving of one
/// transfer no longer matters, and other threads may be polling the same line.
pub const GREEDY_POLLS: u32 = 64;
/// In place of the bytes written: the sender has given up.
const ABORTED: u64 = u64::MAX;

/// Which end of a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The end that leased it.
    Caller = 0,
    /// The end that claimed its call.
    Callee = 1,
}

/// How a conversation is carried.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    /// Both ends are one thread, in an ordinary SGX or in-process call. Waiting means handing over.
    pub direct: bool,
    /// Calls from the method have to take another slot, as when the caller serves no OCALLs.
    pub detached: bool,
    /// A worker is serving.
    pub by_worker: bool,
}

/// A word that a stalled transfer waits on, and the value that it had.
#[derive(Clone, Copy)]
pub struct Watch<'a>(&'a Word, u64);

impl Watch<'_> {
    /// Whether the other end has moved.
    #[inline]
    pub fn changed(self) -> bool {
        self.0.load(Relaxed) != self.1
    }
}

/// How far a step got.
pub enum Flow<'a> {
    /// To the end.
    Done,
    /// As far as it can until this word changes.
    Stalled(Watch<'a>),
}

/// One end of a slot, for one conversation.
pub struct Link<'a> {
    slot: &'a Slot,
    window: &'a [Word],
    pub(super) head: &'a QueueHead,
    role: Role,
    /// The last header sent or accepted.
    last: Cell<Header>,
    /// The slot's place in its queue.
    pub index: usize,
    /// How the conversation is carried.
    pub mode: Cell<Mode>,
    /// Whether to poll before sleeping. A callee follows its caller.
    pub eager: Cell<bool>,
    /// Whether a message has used the window, whose pages are then resident.
    pub windowed: Cell<bool>,
    /// How many calls from the other end this one has answered.
    pub turns: Cell<u32>,
}

impl<'a> Link<'a> {
    #[inline(always)]
    pub(super) fn new(
        head: &'a QueueHead,
        slot: &'a Slot,
        window: &'a [Word],
        index: usize,
        role: Role,
        last: Header,
    ) -> Self {
        let callee_with = |flag| role == Role::Callee && last.has(flag);
        let mode = Cell::new(Mode { detached: callee_with(Header::DETACHED), ..Mode::default() });
        let (eager, windowed) = (Cell::new(callee_with(Header::EAGER)), Cell::new(false));
        Self { head, slot, window, role, last: Cell::new(last), index, mode, eager, windowed, turns: Cell::new(0) }
    }

    /// The last header sent or accepted.
    #[inline]
    pub fn last(&self) -> Header {
        self.last.get()
    }

    /// Which end this is.
    pub fn role(&self) -> Role {
        self.role
    }

    /// The slot.
    #[inline]
    pub fn slot(&self) -> &'a Slot {
        self.slot
    }

    /// The bell that this end waits at.
    #[inline]
    pub fn bell(&self) -> &'a Word {
        &self.slot.waits.bells[self.role as usize]
    }

    /// Wakes the other end, if it sleeps.
    #[inline(always)]
    pub fn ring(&self, side: &impl Side) {
        bell::ring(side, &self.slot.waits.bells[1 - self.role as usize]);
    }

    /// [`Link::ring`] after a call's last message, by a thread that will look for another call next.
    #[inline(always)]
    pub fn ring_and_return(&self, side: &impl Side) {
        let mode = self.mode.get();
        if mode.by_worker || mode.direct {
            return self.ring(side);
        }
        bell::while_returning(&self.head.returning, || self.ring(side));
    }

    /// Polls at most `retries` times, and says whether the other end has moved.
    #[inline(always)]
    pub fn poll(&self, watch: Watch<'_>, retries: u32) -> bool {
        // An answer to a long message is not due for a while, and the other end reads the line meanwhile.
        let hush = if self.windowed.get() { 0 } else { self.head.hush() };
        let greedy_polls = if hush > 0 { GREEDY_POLLS } else { 0 };
        // A poll before the other end has answered would take the line away just as it is about to write.
        (0..hush).for_each(|_| pause());
        for poll in 0..retries {
            if poll < greedy_polls {
                boundary::prepare_to_write(watch.0);
            }
            if watch.changed() {
                return true;
            }
            pause();
        }
        false
    }

    /// Watches for the next message.
    #[inline]
    pub fn watch(&self) -> Watch<'a> {
        Watch(&self.slot.header, self.last().0)
    }

    /// Announces a checked message, and returns how many of its bytes are out. [`Link::push`] sends the rest.
    #[inline(always)]
    pub fn start(&self, kind: Kind, method: u16, tag: u64, message: &Message<'_>) -> usize {
        let (mode, len) = (self.mode.get(), message.len());
        let flag = |set: bool, flag: u64| if set { flag } else { 0 };
        let flags = flag(self.eager.get(), Header::EAGER)
            | flag(mode.detached, Header::DETACHED)
            | flag(mode.by_worker, Header::BY_WORKER);
        let header = self.last().next(kind, method, len, flags | tag);
        self.last.set(header);
        let sent = if len <= INLINE_BYTES {
            message.copy_to(&self.slot.inline.0, 0, len);
            len
        } else {
            self.start_window(message)
        };
        // Release pairs with the Acquire in `accept` and in `Queue::claim`.
        self.slot.header.store(header.0, Release);
        sent
    }

    #[inline(never)]
    fn start_window(&self, message: &Message<'_>) -> usize {
        let first = message.len().min(CHUNK_BYTES);
        self.prefetch(first, boundary::prepare_to_write);
        self.windowed.set(true);
        if message.len() > WINDOW_BYTES {
            self.slot.waits.read.store(0, Relaxed);
        }
        message.copy_to(self.window, 0, first);
        self.written().store(first as u64, Relaxed);
        first
    }

    /// Starts to fetch the first lines of a message of `len` bytes, if it goes through the window. They then come
    /// together, and while this thread does other things.
    #[inline(always)]
    pub fn prefetch(&self, len: usize, prepare: impl Fn(&Word)) {
        if len > INLINE_BYTES {
            self.window.iter().step_by(8).take(len.min(PREFETCHED_BYTES).div_ceil(64)).for_each(prepare);
        }
    }

    /// Sends as much more as the window has room for. `message` holds the bytes from `skipped` on.
    pub fn push(
        &self,
        side: &impl Side,
        message: &Message<'_>,
        skipped: usize,
        sent: &mut usize,
    ) -> Result<Flow<'a>, CallError> {
        let (len, cursor) = (skipped + message.len(), &self.slot.waits.read);
        // Acquire pairs with the Release in `pull`, so the window is not overwritten while it is being read.
        let read = if len > WINDOW_BYTES { cursor.load(Acquire) as usize } else { 0 };
        if read == len {
            // The receiver has no use for the rest.
            *sent = len;
            self.written().store(len as u64, Release);
        } else if read > *sent || read % 8 != 0 {
            return Err(side.end(Ending::Protocol(Violation::BadCursor)));
        }
        let end = boundary::clamp(read.wrapping_add(WINDOW_BYTES), len);
        while *sent < end {
            let offset = *sent % WINDOW_BYTES;
            let until = end.min(*sent + CHUNK_BYTES.min(WINDOW_BYTES - offset));
            message.copy_to(&self.window[offset / 8..], *sent - skipped, until - skipped);
            *sent = until;
            // Release pairs with the Acquire in `pull`.
            self.written().store(until as u64, Release);
        }
        self.ring(side);
        Ok(if *sent == len { Flow::Done } else { Flow::Stalled(Watch(cursor, read as u64)) })
    }

    /// Gives up on a message that is partly sent. The receiver answers with a failure.
    pub fn abort(&self, side: &impl Side) {
        self.written().store(ABORTED, Release);
        self.ring(side);
    }

    /// The header of the next message, if it has come.
    #[inline]
    pub fn accept(&self, side: &impl Side) -> Result<Option<Header>, CallError> {
        // Acquire pairs with the Release in `start`.
        let header = Header(self.slot.header.load(Acquire));
        if header == self.last() {
            return Ok(None);
        }
        if !header.follows(self.last()) {
            return Err(side.end(Ending::Protocol(Violation::OutOfTurn)));
        }
        self.prefetch(header.size(), boundary::prepare_to_read);
        self.set_accepted(header);
        Ok(Some(header))
    }

    /// Accepts and copies the next message in one step, if it is the reply to `method` and fits in the slot's line.
    #[inline(always)]
    pub fn take_short_reply<const N: usize>(&self, method: u16, inbox: &mut Inbox<N>) -> bool {
        // Acquire pairs with the Release in `start`.
        let header = Header(self.slot.header.load(Acquire));
        let is_taken =
            header.is_reply_after(self.last(), method) && inbox.take_short(&self.slot.inline.0, header.size());
        if is_taken {
            self.set_accepted(header);
        }
        is_taken
    }

    /// Copies the last accepted message in one step, if it fits in the slot's line.
    #[inline(always)]
    pub fn take_short<const N: usize>(&self, inbox: &mut Inbox<N>) -> bool {
        inbox.take_short(&self.slot.inline.0, self.last().size())
    }

    #[inline(always)]
    fn set_accepted(&self, header: Header) {
        self.last.set(header);
        if self.role == Role::Callee {
            self.eager.set(header.has(Header::EAGER));
        }
    }

    /// Copies what has arrived of the last accepted message into `inbox`, or skips it if there is none.
    /// If the sender gives up, this is done with `read` short of the length.
    #[inline]
    pub fn pull<const N: usize>(
        &self,
        side: &impl Side,
        inbox: Option<&mut Inbox<N>>,
        read: &mut usize,
    ) -> Result<Flow<'a>, CallError> {
        let len = self.last().size();
        if len > INLINE_BYTES {
            return self.pull_window(side, inbox, read);
        }
        if let Some(inbox) = inbox {
            inbox.append(&self.slot.inline.0[..boundary::clamp(len.div_ceil(8), INLINE_WORDS)]);
        }
        *read = len;
        Ok(Flow::Done)
    }

    fn pull_window<const N: usize>(
        &self,
        side: &impl Side,
        mut inbox: Option<&mut Inbox<N>>,
        read: &mut usize,
    ) -> Result<Flow<'a>, CallError> {
        let len = self.last().size();
        self.windowed.set(true);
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
                    inbox.append(&self.window[offset / 8..][..count.div_ceil(8)]);
                    *read + count
                }
                None => written,
            };
            if len > WINDOW_BYTES && written < len {
                // Release pairs with the Acquire in `push`.
                self.slot.waits.read.store(if inbox.is_some() { *read } else { len } as u64, Release);
            }
        }
        if written == len {
            return Ok(Flow::Done);
        }
        if len > WINDOW_BYTES {
            self.ring(side);
        }
        Ok(Flow::Stalled(Watch(self.written(), seen)))
    }

    #[inline]
    fn written(&self) -> &'a Word {
        &self.slot.inline.0[0]
    }
}
