//! Runs an ordinary call on its caller's own core, in a thread that sleeps there.
//!
//! Waking an idle core takes several times as long as switching threads, and the caller's core would only go idle
//! meanwhile. The caller yields and does not sleep, or the kernel would wake it on another core too.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::layout::FIRST_LOCAL_THREAD;
use enclave_calls_core::boundary::{Queue, WakeReason};
use enclave_calls_core::protocol::Link;
use nix::sched::sched_getcpu;

use super::placement::Placement;
use crate::os::{futex, threads};

/// For each of an enclave's local threads, the core that it was last put on.
pub struct LocalThreads(Box<[AtomicUsize]>);

impl LocalThreads {
    pub fn new(count: usize) -> Self {
        Self((0..count).map(|_| usize::MAX.into()).collect())
    }

    /// For when they have started.
    pub fn prepare(&self, placement: &Placement) {
        let ids = (0..self.0.len()).filter_map(|index| placement.id_of(FIRST_LOCAL_THREAD + index));
        ids.for_each(|id| threads::wake_promptly(id.as_raw()));
    }

    /// For when the user may have moved them.
    pub fn forget_cores(&self) {
        self.0.iter().for_each(|core| core.store(usize::MAX, Relaxed));
    }

    /// Lends this core to the call that has been posted, and says whether that has a thread now.
    pub fn run(&self, placement: &Placement, queue: &Queue<'_>, is_claimed: impl Fn() -> bool) -> bool {
        let Some(core) = (!self.0.is_empty()).then(sched_getcpu).and_then(Result::ok) else { return false };
        let word = |index| &queue.thread(FIRST_LOCAL_THREAD + index).wait;
        // With more cores than threads, each core has its own first choice of one to take over.
        let take_over = || {
            let mut in_turn = (core..core + self.0.len()).map(|turn| turn % self.0.len());
            let index = in_turn.find(|&index| word(index).is_asleep())?;
            self.0[index].store(core, Relaxed);
            placement.keep_on(FIRST_LOCAL_THREAD + index, core);
            Some(index)
        };
        let index = self.0.iter().position(|place| place.load(Relaxed) == core).or_else(take_over);
        // One that is awake is in another call, which may be long.
        let Some(sleeper) = index.and_then(|index| word(index).request(WakeReason::Calls)) else { return false };
        futex::wake_one(sleeper.address());
        is_claimed() || {
            std::thread::yield_now();
            is_claimed()
        }
    }

    /// Whether the call on `link` is with a local thread on this core. A caller that has slept may be on another.
    pub fn have(&self, link: &Link<'_>) -> bool {
        let index = (link.slot().claim.thread.load(Relaxed) as usize).wrapping_sub(FIRST_LOCAL_THREAD);
        self.0.get(index).is_some_and(|core| Ok(core.load(Relaxed)) == sched_getcpu())
    }
}
