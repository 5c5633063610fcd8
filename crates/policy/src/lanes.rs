//! A lane is the calls of one method, with requests of about one size, from one kind of caller. Each has a tuner.

use enclave_calls_core::boundary::layout::{Hint, WINDOW_WORDS};
use enclave_calls_core::interface::Route;

use crate::constants::*;
use crate::{Reason, Traits, Tuner};

/// Four sizes of request, each for callers that can enter and for callers that hand over.
pub const LANES_PER_METHOD: usize = 8;
/// The size class of messages that are longer than the window.
const STREAMED: usize = 3;
/// In a lane's plan, above the sampling period.
const SWITCHLESS: u16 = 0x100;
const MANY_OCALLS: u16 = 0x200;
const FIXED: u16 = 0x400;
const TIED: u16 = 0x800;
const SHORT: u16 = 0x1000;
const DENSE: u16 = 0x2000;

#[inline(always)]
fn size_class(size: usize) -> usize {
    if size <= SIZE_CLASSES[0] {
        0
    } else {
        1 + usize::from(size > SIZE_CLASSES[1]) + usize::from(size > WINDOW_WORDS * 8)
    }
}

/// The lane of a request of `size` bytes, to the method with this index.
#[inline(always)]
pub fn lane(method: usize, size: usize, hands_over: bool) -> usize {
    method * LANES_PER_METHOD + size_class(size) * 2 + usize::from(hands_over)
}

/// `transitions` are the costs of a round trip for a caller that enters, and for one that hands over.
pub fn traits(lane: usize, is_ocall: bool, transitions: [u64; 2]) -> Traits {
    let longest_gap = if is_ocall { REPLY_POLLING } else { DENSE_GAP };
    Traits { transition: transitions[lane % 2], longest_gap, is_ocall }
}

/// Until it is measured, a method is taken to be short, so it starts switchless where transitions are dear.
pub fn first_tuner(route: Route, can_poll: bool, transition: u64) -> Tuner {
    match route {
        Route::Auto if can_poll => Tuner::new(transition > CHEAP_TRANSITION, Reason::Unmeasured),
        Route::Auto => Tuner::new(false, Reason::NoWorker),
        route => Tuner::new(route == Route::Switchless, Reason::Explicit),
    }
}

/// All that a caller needs of a tuner, in one word.
pub fn plan(route: Route, tuner: &Tuner) -> u16 {
    let flag = |set: bool, flag| if set { flag } else { 0 };
    u16::from(tuner.period())
        | flag(tuner.switchless, SWITCHLESS)
        | flag(tuner.transitions >= MANY_TRANSITIONS, MANY_OCALLS)
        | flag(route != Route::Auto, FIXED)
        | flag(route == Route::CallerThread, TIED)
        | flag(tuner.is_short(), SHORT)
        | flag(tuner.rate > 1e9 / WORKER_POLLING as f64, DENSE)
}

/// Every caller reads a plan's cache line, so a small change of period is not worth a write.
pub fn differs(old: u16, new: u16) -> bool {
    old >> 8 != new >> 8 || (old as u8).checked_ilog2() != (new as u8).checked_ilog2()
}

/// What the enclave is told about an OCALL method.
pub fn hint(tuner: &Tuner) -> Hint {
    match tuner.switchless {
        true => Hint::Worker,
        false if tuner.reason == Reason::Explicit || tuner.duration > REPLY_POLLING as f64 => Hint::Sleep,
        false => Hint::Poll,
    }
}

/// Whether a task may lend its core to a method that last kept one for long at this time, or at zero if it never has.
pub fn is_trusted(overran_at: u64, now: u64) -> bool {
    overran_at == 0 || now.saturating_sub(overran_at) > 10 * LONGEST_PAUSE
}

/// The route of one call.
#[derive(Clone, Copy)]
pub struct Choice {
    /// Its lane.
    pub lane: usize,
    /// That lane's [`plan`] at the time.
    pub plan: u16,
}

impl Choice {
    /// Whether it is meant for a worker.
    #[inline(always)]
    pub fn is_switchless(self) -> bool {
        self.plan & SWITCHLESS != 0
    }

    /// Whether the user chose it.
    #[inline(always)]
    pub fn is_fixed(self) -> bool {
        self.plan & FIXED != 0
    }

    /// Whether the call has to run on its caller's thread.
    #[inline]
    pub fn is_tied(self) -> bool {
        self.plan & TIED != 0
    }

    /// See [`Tuner::is_short`].
    #[inline]
    pub fn is_short(self) -> bool {
        self.plan & SHORT != 0
    }

    /// Whether other tasks are likely to have calls of their own that could share a hand-off.
    #[inline(always)]
    pub fn is_batched(self) -> bool {
        self.plan & (SHORT | DENSE) == SHORT | DENSE
    }

    /// Whether calls come often enough to keep a worker awake.
    pub fn is_dense(self) -> bool {
        self.plan & DENSE != 0
    }

    /// One call in so many is timed.
    #[inline(always)]
    pub fn period(self) -> u8 {
        self.plan as u8
    }

    /// Whether the request, or a reply of this size, is longer than the window.
    #[inline]
    pub fn streams(self, reply: usize) -> bool {
        self.lane % LANES_PER_METHOD / 2 == STREAMED || size_class(reply) == STREAMED
    }

    /// Whether the call is worth waking a worker for, and waiting.
    #[inline]
    pub fn insists(self) -> bool {
        self.plan & (FIXED | MANY_OCALLS) != 0 || self.streams(0)
    }

    /// For an OCALL that its ECALL's caller serves, after `earlier` others: whether both go on by polling.
    /// A worker polls in any case, so its caller might as well.
    #[inline(always)]
    pub fn polls_after_ocall(self, earlier: u32, by_worker: bool) -> bool {
        match self.is_fixed() {
            true => self.is_switchless(),
            false => by_worker || (self.is_switchless() && earlier > FEW_OCALLS),
        }
    }
}
