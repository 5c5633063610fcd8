//! One end of a slot. It announces and accepts messages, and moves those that fit in the slot's own cache line.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::window::{self, CHUNK_BYTES};
use super::{Flag, Header, Kind, Side};
use crate::boundary::layout::{INLINE_BYTES, Slot};
use crate::boundary::{Inbox, Queue, WaitWord, Waiter, Word, prepare_to_read, prepare_to_write};
use crate::error::{Ending, Fallible, Violation};
use crate::sync::{delay, pause};
use crate::wire::Message;

/// Which end of a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The end that leased it.
    Caller = 0,
    /// The end that claimed its call.
    Callee = 1,
}

/// A word that a stalled transfer waits on, and the value that it had.
#[derive(Clone, Copy)]
pub struct Watch<'a>(pub(super) &'a Word, pub(super) u64);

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

/// One end of a slot, for one conversation. It never blocks.
#[derive(Clone)]
pub struct Link<'a> {
    pub(super) queue: &'a Queue<'a>,
    slot: &'a Slot,
    /// The last header sent or accepted.
    last: Cell<Header>,
    flags: Cell<u64>,
    /// The slot's place in its queue.
    pub index: usize,
    /// How many calls from the other end this one has answered.
    pub turns: Cell<u32>,
    role: Role,
}

/// A [`Link`] without its borrows, to be kept where they cannot go.
#[derive(Clone, Copy)]
pub struct SavedLink {
    last: Header,
    flags: u64,
    index: usize,
    turns: u32,
    role: Role,
}

impl SavedLink {
    /// The link again. `queue` is the one that it came from.
    pub fn restore<'a>(self, queue: &'a Queue<'a>) -> Link<'a> {
        let link = Link::new(queue, self.index, self.role, self.last);
        Link { flags: Cell::new(self.flags), turns: Cell::new(self.turns), ..link }
    }
}

impl<'a> Link<'a> {
    /// One end of slot `index`, where `last` is the latest header. A callee follows its caller's flags.
    #[inline(always)]
    pub fn new(queue: &'a Queue<'a>, index: usize, role: Role, last: Header) -> Self {
        let flags = if role == Role::Callee { last.0 & (Flag::Eager as u64 | Flag::ServesNoCalls as u64) } else { 0 };
        let slot = &queue.slots()[index];
        Self { queue, slot, last: Cell::new(last), flags: Cell::new(flags), index, turns: Cell::new(0), role }
    }

    /// Its state, for [`SavedLink::restore`].
    pub fn save(&self) -> SavedLink {
        let Self { index, role, .. } = *self;
        SavedLink { last: self.last(), flags: self.flags.get(), index, turns: self.turns.get(), role }
    }

    /// Whether `flag` is set for this end.
    #[inline(always)]
    pub fn is(&self, flag: Flag) -> bool {
        self.flags.get() & flag as u64 != 0
    }

    /// Sets or clears `flag`, and says whether it was set.
    #[inline(always)]
    pub fn set(&self, flag: Flag, on: bool) -> bool {
        let others = self.flags.get() & !(flag as u64);
        self.flags.replace(if on { others | flag as u64 } else { others }) != others
    }

    /// The last header sent or accepted.
    #[inline]
    pub fn last(&self) -> Header {
        self.last.get()
    }

    /// Which end this is.
    #[inline]
    pub fn role(&self) -> Role {
        self.role
    }

    /// The slot.
    #[inline]
    pub fn slot(&self) -> &'a Slot {
        self.slot
    }

    /// Whether the method that this end runs can make its own calls on this slot.
    #[inline(always)]
    pub fn takes_calls(&self) -> bool {
        self.flags.get() & (Flag::ServesNoCalls as u64 | Flag::Replied as u64) == 0
    }

    /// The word that this end waits at.
    #[inline]
    pub fn wait_word(&self) -> &'a WaitWord {
        &self.slot.waits.ends[self.role as usize]
    }

    /// Asks the other end to wake `waiter`, and says whether there is still reason to wait.
    pub fn arm(&self, waiter: Waiter, watch: Watch<'_>) -> bool {
        self.wait_word().arm(waiter);
        !watch.changed()
    }

    /// Sleeps until the watched word changes. `sleep` is a futex wait that can give up with an error.
    pub fn sleep_until(&self, watch: Watch<'_>, mut sleep: impl FnMut(&Word, u64) -> Fallible) -> Fallible {
        let mut outcome = Ok(());
        while outcome.is_ok() && self.arm(Waiter::Thread, watch) {
            outcome = sleep(&self.wait_word().0, Waiter::Thread as u64);
            if watch.changed() {
                break;
            }
        }
        self.wait_word().disarm();
        outcome
    }

    /// Wakes the other end, if it waits.
    #[inline(always)]
    pub fn wake_peer(&self, side: &impl Side) {
        #[cold]
        fn wake(side: &impl Side, waiter: Waiter, word: &Word) {
            side.wake(if waiter == Waiter::Reactor { side.region().control().reactor.add() } else { word });
        }
        let word = &self.slot.waits.ends[1 - self.role as usize];
        match word.take() {
            Waiter::Nobody => {}
            waiter => wake(side, waiter, &word.0),
        }
    }

    /// Watches for the next message.
    #[inline]
    pub fn watch(&self) -> Watch<'a> {
        Watch(&self.slot.header, self.last().0)
    }

    /// Polls at most `retries` times, and says whether the other end has moved.
    #[inline(always)]
    pub fn poll(&self, watch: Watch<'_>, retries: u32) -> bool {
        watch.poll(self.poll_delay(), retries)
    }

    /// Cycles to wait before the first poll. During a message of several chunks the other end reads the line all
    /// the time, so there is no delay, and the line is left shared.
    #[inline(always)]
    pub(super) fn poll_delay(&self) -> u32 {
        const LONGEST: u64 = 4096;
        if self.last().size() > CHUNK_BYTES {
            0
        } else {
            let delays = &self.queue.head.poll_delays[usize::from(self.is(Flag::Windowed))];
            delays[self.role as usize].load(Relaxed).min(LONGEST) as u32
        }
    }

    /// Announces a checked message, and returns how many of its bytes are out. [`Link::push`] sends the rest.
    #[inline(always)]
    pub fn start(&self, kind: Kind, method: u16, tag: u64, message: &Message<'_>) -> usize {
        let len = message.len();
        self.last.set(self.last().next(kind, method, len, self.flags.get() & Header::FLAGS | tag));
        if len > INLINE_BYTES {
            self.set(Flag::Windowed, true);
            // The slow path takes a copy. If it borrowed this link, the fast path could not keep it in registers.
            return self.clone().start_in_window(message);
        }
        message.copy_short_to(&self.slot.inline.0);
        self.announce();
        len
    }

    #[inline(always)]
    pub(super) fn announce(&self) {
        // Release pairs with the Acquire in `accept`, in `take_reply` and in `serving::claim`.
        self.slot.header.store(self.last().0, Release);
    }

    /// The header of the next message, if it has come.
    #[inline(always)]
    pub fn accept(&self, side: &impl Side) -> Fallible<Option<Header>> {
        // Acquire pairs with the Release in `announce`.
        let header = Header(self.slot.header.load(Acquire));
        if header == self.last() {
            return Ok(None);
        }
        if !header.follows(self.last()) {
            return Err(side.end(Ending::Protocol(Violation::OutOfTurn)));
        }
        window::prefetch(self.queue, self.index, header.size(), prepare_to_read);
        self.set_accepted(header);
        Ok(Some(header))
    }

    /// Accepts and copies the next message in one step, if it is the reply to `method` and fits in the slot's line.
    #[inline(always)]
    pub fn take_reply<const N: usize>(&self, method: u16, inbox: &mut Inbox<N>) -> bool {
        // Acquire pairs with the Release in `announce`.
        let header = Header(self.slot.header.load(Acquire));
        let is_taken =
            header.is_reply_after(self.last(), method) && inbox.take_short(&self.slot.inline.0, header.size());
        if is_taken {
            self.set_accepted(header);
        }
        is_taken
    }

    /// Copies the last accepted message in one step, if it is short and all there.
    #[inline(always)]
    pub fn take_whole<const N: usize>(&self, side: &impl Side, inbox: &mut Inbox<N>) -> bool {
        inbox.take_short(&self.slot.inline.0, self.last().size()) || self.take_from_window(inbox, side.message_limit())
    }

    #[inline(always)]
    fn set_accepted(&self, header: Header) {
        self.last.set(header);
        if self.role == Role::Callee {
            self.set(Flag::Eager, header.has(Flag::Eager));
        }
    }
}

impl Watch<'_> {
    /// Waits for `cycles`, polls at most `retries` times, and says whether the other end has moved.
    #[inline(always)]
    pub(super) fn poll(self, cycles: u32, retries: u32) -> bool {
        /// For so many polls, a thread asks for the line exclusively. Later, a saving of one transfer no longer
        /// matters, and other threads may be polling the same line.
        const GREEDY_POLLS: u32 = 64;
        let greedy_polls = if cycles > 0 { GREEDY_POLLS } else { 0 };
        // A poll before the other end has answered would take the line away just as it is about to write.
        delay(cycles);
        for poll in 0..retries {
            if poll < greedy_polls {
                prepare_to_write(self.0);
            }
            if self.changed() {
                return true;
            }
            pause();
        }
        false
    }
}
