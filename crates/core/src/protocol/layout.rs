//! What lies where in shared memory. Every field is a [`Word`], zero at first, and never trusted.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::boundary::{self, Inbox, Word};
use crate::error::Ending;
use crate::wire::{self, Message};

/// Changes with the layout, the protocol or the wire format.
pub const VERSION: u64 = u64::from_le_bytes(*b"encalls2");
/// The most slots in one direction.
pub const MAX_SLOTS: usize = 4096;
/// The most methods in one trait.
pub const MAX_METHODS: usize = if cfg!(loom) { 2 } else { 4000 };
/// The most workers on one side.
pub const MAX_WORKERS: usize = if cfg!(loom) { 1 } else { 32 };
/// The most threads that run one side's methods.
pub const MAX_THREADS: usize = if cfg!(loom) { 1 } else { 224 };
/// What the message limit may be. A failure report always fits, and so does a length in a graph's piece.
pub const MESSAGE_LIMITS: core::ops::RangeInclusive<usize> = 1024..=(1 << 30) - 1;
/// Payload words in the header's cache line.
pub const INLINE_WORDS: usize = if cfg!(loom) { 1 } else { 7 };
/// The same in bytes.
pub const INLINE_BYTES: usize = INLINE_WORDS * 8;
/// Words in a slot's window, the ring that longer messages pass through.
pub const WINDOW_WORDS: usize = if cfg!(loom) { 2 } else { 256 * 1024 / 8 };
const EPITAPH_WORDS: usize = if cfg!(loom) { 8 } else { 128 };

/// Which way a call goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Into the enclave.
    Ecall = 0,
    /// Out to the host.
    Ocall = 1,
}

/// Keeps a value on its own pair of cache lines, which processors fetch together.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

impl<T> core::ops::Deref for Apart<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// A run of words.
#[repr(C)]
pub struct Array<T, const N: usize>(pub [T; N]);

impl<T: Default, const N: usize> Default for Array<T, N> {
    fn default() -> Self {
        Self(core::array::from_fn(|_| T::default()))
    }
}

/// One conversation between a caller and the thread that serves it.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Slot {
    /// The latest [`Header`](super::Header). A small call moves this cache line and no other.
    pub header: Word,
    /// A short payload. For a longer one, the first word counts the bytes written to the window.
    pub inline: Array<Word, INLINE_WORDS>,
    /// Not zero while the enclave calls through this OCALL slot, or the host gives its window back to the kernel.
    pub held: Word,
    /// Stays in the worker's cache, so that claiming a call moves no line.
    pub claim: Apart<ClaimWords>,
    /// Written only around a sleep, or for a message longer than the window.
    pub waits: Apart<WaitWords>,
}

impl Slot {
    /// Takes [`Slot::held`], if nobody has it.
    pub fn hold(&self) -> bool {
        // Acquire pairs with the Release in `let_go`.
        self.held.compare_exchange(0, 1, Acquire, Relaxed).is_ok()
    }

    /// Gives [`Slot::held`] back.
    pub fn let_go(&self) {
        self.held.store(0, Release);
    }
}

/// Who has a slot's call.
#[derive(Default)]
#[repr(C)]
pub struct ClaimWords {
    /// Counts the calls that were claimed or withdrawn. Whoever advances it owns the call.
    pub ticket: Word,
    /// The number of the thread that claimed it. A hint for placing that thread.
    pub thread: Word,
}

/// How the two ends of a slot wait for each other.
#[derive(Default)]
#[repr(C)]
pub struct WaitWords {
    /// One for each [`Role`](super::Role).
    pub bells: [Word; 2],
    /// Bytes of the current message that have left the window.
    pub read: Word,
}

/// One serving thread. Workers come first, then relief threads.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Post {
    /// What a worker sleeps on.
    pub bell: Word,
    /// One of the constants below, for statistics.
    pub state: Word,
    /// The kernel's id for the thread.
    pub thread_id: Word,
}

#[allow(missing_docs)]
impl Post {
    pub const ASLEEP: u64 = 0;
    pub const SPINNING: u64 = 1;
    pub const BUSY: u64 = 2;
}

/// The threads that serve one direction.
#[derive(Default)]
#[repr(C)]
pub struct QueueHead {
    /// How many slots there are.
    pub slot_count: Word,
    /// How many slots have ever been used. No others need polling.
    pub reach: Word,
    /// How many workers are polling.
    pub polling: Word,
    /// Cycles between sending a message and the first poll for its answer. With none, polls only read the line.
    /// One for each [`Role`](super::Role), and then the same for calls that use the window.
    pub hush: [[Word; 2]; 2],
    /// Not zero while a caller waits for a thread that a worker holds.
    pub make_room: Word,
    /// The events that relief threads sleep on.
    pub relief: Apart<Word>,
    /// Relief threads that are about to look at the slots anyway.
    pub returning: Apart<Word>,
    /// Events for a jail: long messages have paused, so it can give their memory back.
    pub pauses: Apart<Word>,
    /// The threads.
    pub posts: Array<Post, { MAX_WORKERS + MAX_THREADS }>,
}

impl QueueHead {
    /// The bounded value of [`QueueHead::hush`].
    #[inline]
    pub fn hush(&self, windowed: bool, role: super::Role) -> u32 {
        self.hush[usize::from(windowed)][role as usize].load(Relaxed).min(4096) as u32
    }
}

/// The host's choices. They affect speed and limits, never results.
#[derive(Default)]
#[repr(C)]
pub struct Settings {
    /// [`VERSION`].
    pub version: Word,
    /// A [`Phase`].
    pub phase: Word,
    /// The most bytes in a message.
    pub message_limit: Word,
    /// The most pending tasks.
    pub task_limit: Word,
    /// How many enclave workers there are.
    pub workers: Word,
    /// How many threads can be in the enclave at once.
    pub threads: Word,
    /// Polls before a caller falls back.
    pub pickup_retries: Word,
    /// Polls before a thread in a call sleeps.
    pub reply_retries: Word,
    /// Polls before an idle worker sleeps.
    pub worker_retries: Word,
}

/// Where an enclave is in its life.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Phase {
    /// Serving calls.
    Running = 0,
    /// Its threads are to leave, after which it drops its state. OCALLs still work.
    Closing = 1,
    /// Nobody will answer any more.
    Ended = 2,
}

/// How the host would like an OCALL method to travel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hint {
    /// Poll for the reply if the host thread is polling too.
    Poll = 0,
    /// Sleep: the method is long, or set to the ordinary route.
    Sleep = 1,
    /// As `Poll`, and prefer a polling host worker to a transition.
    Worker = 2,
}

/// Everything that belongs to no slot.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    /// The host's choices.
    pub settings: Apart<Settings>,
    /// Events for the host thread that wakes futures.
    pub completions: Apart<Word>,
    /// Events for enclave threads that wait for a task.
    pub task_events: Apart<Word>,
    /// Tasks that workers ran before anyone asked.
    pub tasks_preexecuted: Apart<Word>,
    /// One for each [`Direction`].
    pub queues: [QueueHead; 2],
    /// Why the enclave ended, if it could say: a length, then an encoded [`Ending`].
    pub epitaph: Array<Word, EPITAPH_WORDS>,
    /// A [`Hint`] for each OCALL method.
    pub ocall_hints: Array<Word, MAX_METHODS>,
}

impl Control {
    /// Whether the enclave has come as far as `phase`.
    #[inline]
    pub fn reached(&self, phase: Phase) -> bool {
        self.settings.phase.load(Acquire) >= phase as u64
    }

    /// Leaves the cause of death for the host. The caller makes sure that only the first cause is written.
    /// A cause with under 180 bytes of text needs no heap.
    pub fn write_epitaph(&self, cause: &Ending) {
        let mut message = Message::new((EPITAPH_WORDS - 1) * 8);
        message.put_copy(cause);
        if message.check().is_ok() {
            message.copy_to(&self.epitaph.0[1..], 0, message.len());
        }
        self.epitaph.0[0].store(message.len() as u64, Release);
    }

    /// The cause of death that the enclave left, if any.
    pub fn read_epitaph(&self) -> Option<Ending> {
        let (len, words) = self.epitaph.0.split_first()?;
        // Acquire pairs with the Release in `write_epitaph`.
        let len = boundary::clamp(len.load(Acquire) as usize, words.len() * 8);
        if len == 0 {
            return None;
        }
        let mut inbox = Inbox::<EPITAPH_WORDS>::default();
        inbox.open(len).ok()?;
        inbox.append(&words[..len.div_ceil(8)]);
        // Only the host can know these two.
        let cause =
            wire::decode(inbox.bytes(), len).ok().filter(|cause| !matches!(cause, Ending::ShutDown | Ending::Forked));
        Some(cause.unwrap_or(Ending::Protocol(crate::error::Violation::BadReport)))
    }

    /// How `method` should travel.
    #[inline]
    pub fn ocall_hint(&self, method: u16) -> Hint {
        match self.ocall_hints.0.get(usize::from(method)).map(|hint| hint.load(Relaxed)) {
            Some(1) => Hint::Sleep,
            Some(2) => Hint::Worker,
            _ => Hint::Poll,
        }
    }
}
