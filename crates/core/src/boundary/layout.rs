//! What lies where in shared memory. Every field is made of [`Word`]s, zero at first, and never trusted.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{EventCount, WaitWord, Word, WorkerWord};

/// Changes with the layout, the protocol or the wire format.
pub const VERSION: u64 = u64::from_le_bytes(*b"encalls7");
/// The most slots in one direction.
pub const MAX_SLOTS: usize = 4096;
/// The most methods in one trait.
pub const MAX_METHODS: usize = if cfg!(loom) { 2 } else { 4000 };
/// The most workers on one side.
pub const MAX_WORKERS: usize = if cfg!(loom) { 1 } else { 32 };
/// The most threads that run one side's methods.
pub const MAX_THREADS: usize = if cfg!(loom) { 1 } else { 224 };
/// The most local threads: those that sleep on a caller's core, to run its call there.
pub const MAX_LOCAL_THREADS: usize = if cfg!(loom) { 0 } else { 8 };
/// The number of the first one.
pub const FIRST_LOCAL_THREAD: usize = MAX_WORKERS + MAX_THREADS;
/// The most objects that a side can be asked to keep.
pub const MAX_OBJECTS: usize = 1 << 24;
/// The words that threads sleep on while they wait for a lock.
pub const LOCK_WORDS: usize = if cfg!(loom) { 2 } else { 64 };
/// What the message limit may be. A failure report always fits, and so does a length in a graph's piece.
pub const MESSAGE_LIMITS: core::ops::RangeInclusive<usize> = 1024..=(1 << 30) - 1;
/// Payload words in the header's cache line.
pub const INLINE_WORDS: usize = if cfg!(loom) { 1 } else { 7 };
/// The same in bytes.
pub const INLINE_BYTES: usize = INLINE_WORDS * 8;
/// Words in a slot's window, the ring that longer messages pass through.
pub const WINDOW_WORDS: usize = if cfg!(loom) { 2 } else { 256 * 1024 / 8 };
/// Words for the cause of an enclave's end.
pub const EXIT_REPORT_WORDS: usize = if cfg!(loom) { 8 } else { 128 };
/// More than Linux has.
pub const SYSCALL_NUMBERS: usize = if cfg!(loom) { 1 } else { 512 };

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
    /// The latest header. A small call moves this cache line and no other.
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
        // Acquire pairs with the Release in `release`.
        self.held.replace_if(0, 1, Acquire)
    }

    /// Gives [`Slot::held`] back.
    pub fn release(&self) {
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
    /// The caller's, and the callee's.
    pub ends: [WaitWord; 2],
    /// Bytes of the current message that have left the window.
    pub read: Word,
}

/// What a serving thread is doing, for statistics.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ThreadActivity {
    Asleep = 0,
    Spinning = 1,
    Busy = 2,
}

/// One serving thread. Workers come first, then fallback threads, then local threads.
#[derive(Default)]
#[repr(C, align(128))]
pub struct ThreadState {
    /// What a worker or a local thread sleeps on.
    pub wait: WorkerWord,
    /// A [`ThreadActivity`].
    pub activity: Word,
    /// The kernel's id for the thread.
    pub id: Word,
}

impl ThreadState {
    /// Notes what the thread does from now on.
    #[inline(always)]
    pub fn set(&self, activity: ThreadActivity) {
        self.activity.store(activity as u64, Relaxed);
    }

    /// What the thread says that it is doing.
    pub fn get(&self) -> ThreadActivity {
        match self.activity.load(Relaxed) {
            1 => ThreadActivity::Spinning,
            2 => ThreadActivity::Busy,
            _ => ThreadActivity::Asleep,
        }
    }
}

/// The threads that serve one direction.
#[derive(Default)]
#[repr(C)]
pub struct QueueHead {
    /// How many slots there are.
    pub slot_count: Word,
    /// How many slots have ever been used. No others need polling.
    pub reach: Word,
    /// One bit for each worker that is polling. A worker stops if the host clears its bit.
    pub polling: Word,
    /// Cycles between sending a message and the first poll for its answer. With none, polls only read the line.
    /// One for the caller and one for the callee, and then the same for calls that use the window.
    pub poll_delays: [[Word; 2]; 2],
    /// How many threads wait to enter the enclave. Those inside leave after their current call.
    pub make_room: Word,
    /// The events that fallback threads sleep on.
    pub fallback: Apart<EventCount>,
    /// Fallback threads that are about to look at the slots anyway.
    pub returning: Apart<Word>,
    /// The slot where fallback threads look first, so that no waiting call is passed over for ever.
    pub next_slot: Apart<Word>,
    /// The threads.
    pub threads: Array<ThreadState, { FIRST_LOCAL_THREAD + MAX_LOCAL_THREADS }>,
}

/// Tells a running graph whether other calls need its slot or its thread.
#[derive(Default)]
#[repr(C)]
pub struct Demand {
    /// How many callers wait for a slot.
    pub for_slots: Word,
    /// How many callers wait to enter on their own thread.
    pub for_entry: Word,
    /// Not zero while every enclave thread is in use.
    pub saturated: Word,
    /// Advances every few milliseconds while a graph that has paused is unfinished. An enclave has no other clock.
    pub ticks: Word,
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
    /// The most objects that the other side may hold handles to.
    pub object_limit: Word,
    /// The most detailed `log::LevelFilter` that the host wants.
    pub log_level: Word,
    /// Whether the launch asks for the development stand-in. No SGX build reads it.
    pub stand_in: Word,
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

/// The system calls that a jail has refused, as it reports them.
#[derive(Default)]
#[repr(C)]
pub struct Refusals {
    /// How many of the counts are not zero.
    pub kinds: Word,
    /// By the call's number. The last one also counts all higher numbers.
    pub counts: Array<Word, SYSCALL_NUMBERS>,
}

/// Everything that belongs to no slot.
#[derive(Default)]
#[repr(C)]
pub struct Control {
    /// The host's choices.
    pub settings: Apart<Settings>,
    /// Who waits for what graphs hold.
    pub demand: Apart<Demand>,
    /// Events for the host's reactor.
    pub reactor: Apart<EventCount>,
    /// Events for a jail: long messages have paused, so it can give their memory back.
    pub pauses: Apart<EventCount>,
    /// Events for enclave threads that wait for a task, or for a call of their graph.
    pub task_events: Apart<EventCount>,
    /// Events for enclave threads that wait for a lock. Which one a thread takes says nothing of the lock.
    pub lock_events: Apart<Array<EventCount, LOCK_WORDS>>,
    /// Tasks that workers ran before anyone asked.
    pub tasks_preexecuted: Apart<Word>,
    /// One for each [`Direction`].
    pub queues: [QueueHead; 2],
    /// Why the enclave ended, if it could say: a length, then an encoded `Ending`.
    pub exit_report: Array<Word, EXIT_REPORT_WORDS>,
    /// A [`Hint`] for each OCALL method.
    pub ocall_hints: Array<Word, MAX_METHODS>,
    /// For statistics.
    pub refusals: Refusals,
}

impl Control {
    /// Whether the enclave has come as far as `phase`.
    #[inline]
    pub fn reached(&self, phase: Phase) -> bool {
        self.settings.phase.load(Acquire) >= phase as u64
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
