//! The untrusted code around an enclave, in the process that holds it: the host itself, or a jail.

mod in_process;
mod permits;
pub mod pool;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;

use enclave_calls_core::boundary::{Region, Word};
use enclave_calls_core::error::Ending;
use enclave_calls_core::frame::{self, Activity};
use enclave_calls_core::protocol::layout::{Direction, Phase, MAX_THREADS};
use enclave_calls_core::trusted::{entry, exit};
pub use in_process::{panic_ending, InProcess};
use permits::{Permit, Permits};
use pool::{Crew, Pool};

use crate::os::futex;

pub const DEFAULT_THREADS: usize = 16;
/// The owner of the frames that [`leave`] looks for.
pub const ENTERING: usize = 0;

/// A backend's transition into the enclave.
pub trait Door: Send + Sync {
    /// Carries out an operation of [`entry`] on this thread.
    fn enter(&self, operation: u64) -> Result<(), Ending>;

    /// How many threads can be inside at once, if there is a limit that it knows.
    fn capacity(&self) -> Option<usize> {
        None
    }
}

/// The host's part of the one real OCALL, on every backend.
pub fn leave(operation: u64, word: *const u64) {
    let word = word.cast::<Word>();
    match operation & 0xff {
        exit::SLEEP => futex::wait(word, operation >> 32, None),
        exit::WAKE => futex::wake_one(word),
        exit::WAKE_ALL => futex::wake_all(word),
        _ => {
            frame::find(ENTERING, |activity| {
                let Activity::Entering(advance) = activity else { return None };
                advance();
                Some(())
            });
        }
    }
}

/// How many threads the user asked for.
#[derive(Clone, Copy)]
pub struct Staffing {
    pub threads: Option<usize>,
    pub workers: usize,
    /// If not, `workers` is a default that gives way to a small enclave.
    pub workers_are_explicit: bool,
    pub stack_size: usize,
}

/// An enclave with its threads.
pub struct Inside {
    door: Box<dyn Door>,
    region: Region,
    permits: Option<Permits>,
    threads: usize,
    workers: usize,
    stack_size: usize,
    on_ending: Box<dyn Fn(Ending) + Send + Sync>,
}

impl Inside {
    /// `on_ending` hears when the enclave has ended.
    pub fn new(
        door: Box<dyn Door>,
        region: Region,
        staffing: Staffing,
        on_ending: impl Fn(Ending) + Send + Sync + 'static,
    ) -> Result<Arc<Self>, String> {
        let capacity = door.capacity();
        let threads = staffing.threads.or(capacity.map(|most| most.min(MAX_THREADS))).unwrap_or(DEFAULT_THREADS);
        if let Some(capacity) = capacity.filter(|&capacity| threads > capacity) {
            return Err(format!("{threads} threads are configured, but the image has {capacity}; raise its `threads`"));
        }
        let workers =
            if staffing.workers_are_explicit { staffing.workers } else { staffing.workers.min(threads.div_ceil(2)) };
        if workers > threads {
            return Err(format!("{workers} workers are configured, but the enclave has {threads} threads"));
        }
        let settings = &region.control().settings;
        settings.threads.store(threads as u64, Relaxed);
        settings.workers.store(workers as u64, Relaxed);
        let (permits, on_ending) = (capacity.map(|_| Permits::new(threads)), Box::new(on_ending));
        Ok(Arc::new(Self { door, region, permits, threads, workers, stack_size: staffing.stack_size, on_ending }))
    }

    /// Starts the threads. They enter only after `before_serving` has succeeded.
    pub fn start(self: &Arc<Self>, before_serving: impl FnOnce() -> Result<(), String>) -> Result<Pool, String> {
        Pool::start(self.clone(), self.workers, self.threads, self.stack_size, before_serving)
    }

    /// Waits until the threads have left for good, and then has the enclave drop its state.
    pub fn finish(&self, pool: Pool) {
        pool.join();
        if !self.region.control().reached(Phase::Ended) {
            self.enter(entry::CLOSE);
        }
    }

    /// The right to enter, if a thread is free now.
    pub fn try_permit(&self) -> Option<Option<Permit<'_>>> {
        self.permits.as_ref().map_or(Some(None), |permits| permits.try_take().map(Some))
    }

    /// The right to enter. A worker that holds the thread is asked to make room.
    pub fn permit(&self) -> Option<Permit<'_>> {
        self.permits.as_ref().map(|permits| permits.take(&self.region.queue(Direction::Ecall).head.make_room))
    }

    /// Enters, with a permit or from inside an OCALL.
    #[inline]
    pub fn enter(&self, operation: u64) {
        let fault = self.door.enter(operation).err();
        if let Some(cause) = self.region.control().read_epitaph().or(fault) {
            (self.on_ending)(cause);
        }
    }
}

impl Crew for Inside {
    const DIRECTION: Direction = Direction::Ecall;

    fn region(&self) -> &Region {
        &self.region
    }

    fn is_over(&self) -> bool {
        self.region.control().reached(Phase::Closing)
    }

    fn work(&self, thread: usize, reasons: u64) {
        if let Some(_permit) = self.try_permit() {
            self.enter(entry::WORK | (thread as u64 | reasons << 16) << 8);
        }
    }

    fn relieve(&self, thread: usize) {
        let _permit = self.permit();
        self.enter(entry::RELIEVE | (thread as u64) << 8);
    }
}
