//! The enclave's side: what happens when a thread enters, and how enclave code calls out.

mod factory;
mod graph;
#[cfg(feature = "log")]
mod logging;
mod ocall;
pub mod processor;
mod program;
mod runtime;
mod session;

use alloc::sync::Arc;
use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
pub use factory::{Ecalls, Ocalls, ServiceFactory, serve_plain_constructor};
pub use ocall::{Host, keeping, wants_stand_in};
use program::Program;
use runtime::Runtime;
use session::Session;
use spin::RwLock;

use crate::boundary::Region;
use crate::boundary::layout::{Direction, Phase, VERSION};
use crate::error::{Ending, Violation};
use crate::locks::Parking;
use crate::protocol::frame::{self, Activity};
use crate::protocol::{self, Link, Side, serving};
use crate::tasks::Threads;

/// Text in each image whose ECALL 0 is this library's. The host loads no other.
pub const IMAGE_MARK: &[u8] = b"ECALL 0 of this image is enclave_calls_enter";

/// The operations of the one real ECALL. The low byte names one, and the other bytes are its argument.
pub mod entry {
    /// Attaches to the region at the ECALL's pointer.
    pub const OPEN: u64 = 0;
    /// Writes the number of enclave threads at the ECALL's pointer, or 0 if that is not known.
    pub const COUNT_THREADS: u64 = 1;
    /// Serves the call in the slot that the argument names.
    pub const SERVE: u64 = 2;
    /// Serves a call nested in the OCALL that this thread is in.
    pub const RESUME: u64 = 3;
    /// Serves waiting calls until there are none. The argument is the thread's number.
    pub const SERVE_WAITING: u64 = 4;
    /// Polls for calls and runs tasks. The argument is the thread's number, plus [`FOR_CALLS`].
    pub const WORK: u64 = 5;
    /// In the argument of [`WORK`]: calls are coming.
    pub const FOR_CALLS: u64 = 1 << 16;
    /// Drops the enclave's state.
    pub const CLOSE: u64 = 6;
}

/// The operations of the one real OCALL, whose pointer is a word of the region.
pub mod exit {
    /// Sleeps while the word's low half equals the operation's high half.
    pub const SLEEP: u64 = 0;
    /// Wakes one sleeper.
    pub const WAKE: u64 = 1;
    /// Wakes every sleeper.
    pub const WAKE_ALL: u64 = 2;
    /// Lets the host do its part of the ordinary call that this thread is in.
    pub const YIELD: u64 = 3;
}

/// What an enclave needs from what runs it.
#[derive(Clone, Copy)]
pub struct Platform {
    /// Makes the one real OCALL: an operation of [`exit`], on the word at an address.
    pub exit: fn(operation: u64, word: usize),
    /// Says whether another thread has crashed the enclave, where that does not stop this one.
    pub has_crashed: Option<fn() -> bool>,
    /// No graph starts while there is a paused one for each thread, and those hold so many bytes.
    pub paused_limit: usize,
    /// Where panics unwind: what keeps a method from catching that of a nested call or a task.
    pub contain: Option<Contain>,
}

/// Runs `body`. If that panics, it ends the enclave, by itself or through `end`, before any caller can catch the panic.
pub type Contain = fn(body: &mut dyn FnMut(), end: &dyn Fn(Ending));

const SHARDS: usize = 16;

/// An enclave. The host may enter it with any operation, on any thread, at any time.
pub struct Trusted {
    runtime: Arc<Runtime>,
    /// The same, for locks to find.
    parking: Arc<dyn Parking>,
    /// A thread holds one of these while it is inside, so the program is never dropped under it, and threads
    /// do not share a reference count.
    program: [CachePadded<RwLock<Option<Arc<Program>>>>; SHARDS],
}

impl Trusted {
    /// An enclave that has yet to be greeted.
    pub fn new(region: Region, platform: Platform, factory: ServiceFactory) -> Self {
        let program = Arc::new(Program::new(factory));
        let runtime = Runtime::new(region, platform, Arc::downgrade(&program));
        if runtime.region().control().settings.version.load(Relaxed) != VERSION {
            runtime.end(Ending::Setup("the enclave was built with another version of enclave-calls".into()));
        }
        Self {
            parking: runtime.clone(),
            runtime,
            program: core::array::from_fn(|_| RwLock::new(Some(program.clone())).into()),
        }
    }

    /// Refuses all further entries, and tells the host why.
    pub fn end(&self, cause: Ending) {
        self.runtime.end(cause);
    }

    /// Carries out an operation of [`entry`].
    pub fn enter(&self, operation: u64) {
        // The host can enter again from any exit, not only from an OCALL, and each entry takes stack.
        let owner = self.runtime.identity() + 1;
        let mut entries = 0;
        frame::find(owner, |_| {
            entries += 1;
            None::<()>
        });
        if entries > 2 * protocol::NESTING_LIMIT {
            self.end(Ending::Protocol(Violation::OutOfTurn));
        } else if !self.runtime.is_poisoned() {
            frame::within(owner, Activity::Context(&self.parking), || {
                self.carry_out(operation & 0xff, (operation >> 8) as usize)
            });
            self.runtime.report_crash();
        }
    }

    fn carry_out(&self, operation: u64, argument: usize) {
        let runtime = &*self.runtime;
        if operation == entry::CLOSE {
            return self.close();
        }
        let Some(program) = self.program[argument % SHARDS].try_read() else { return };
        let session = Session { runtime, program: program.as_ref() };
        let queue = runtime.region().queue(Direction::Ecall);
        let serve = |link: &Link<'_>| protocol::serve(&session, link).is_ok();
        match operation {
            entry::SERVE => drop(serving::entered(queue, argument).map(|link| serve(&link))),
            entry::RESUME => drop(frame::serving(runtime.identity(), |link, _| session.resume(link))),
            entry::SERVE_WAITING => loop {
                // Calls come first, also between any two nodes of a graph.
                serving::serve_waiting(runtime, queue, argument, serve);
                if !runtime.graphs.help(runtime) {
                    break;
                }
            },
            entry::WORK => Self::work(&session, argument & 0xffff, argument as u64 & entry::FOR_CALLS != 0),
            _ => {}
        }
    }

    /// A worker that was woken for tasks alone does not stay to poll, unless calls turn up.
    fn work(session: &Session<'_>, thread: usize, for_calls: bool) {
        let runtime = session.runtime;
        let (control, queue) = (runtime.region().control(), runtime.region().queue(Direction::Ecall));
        let (stay, is_over) = (Cell::new(for_calls), || control.reached(Phase::Closing) || runtime.is_poisoned());
        let serve = |link: &Link<'_>| {
            stay.set(true);
            protocol::serve(session, link).is_ok() && !runtime.is_poisoned()
        };
        serving::poll_for_calls(queue, thread, serve, |misses| {
            if is_over() {
                return false;
            }
            if !runtime.scheduler.has_ready() {
                return stay.get() && misses < runtime.retries(&control.settings.worker_retries);
            }
            serving::without_polling(queue, thread, || {
                if runtime.scheduler.run_ready(runtime) {
                    control.tasks_preexecuted.fetch_add(1, Relaxed);
                }
            });
            true
        });
        if runtime.scheduler.has_ready() && !is_over() {
            // It has made room for a call, and comes back when a thread is free.
            runtime.work_is_ready();
        }
    }

    /// A shard that a thread still holds keeps the program alive.
    fn close(&self) {
        self.runtime.close();
        for shard in &self.program {
            let program = shard.try_write().and_then(|mut shard| shard.take());
            drop(program);
        }
    }
}

impl Drop for Trusted {
    /// Pending tasks and graphs hold the runtime, which holds them.
    fn drop(&mut self) {
        self.runtime.close();
    }
}
