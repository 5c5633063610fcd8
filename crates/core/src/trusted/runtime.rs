//! The state that all enclave threads share, and the enclave as a [`Side`] of the protocol.

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use crossbeam_utils::CachePadded;
use spin::mutex::SpinMutex;

use super::{exit, graph, reserved, Exit, Program};
use crate::boundary::{self, Region, Word};
use crate::error::{CallError, Ending, Fallible, Violation};
use crate::frame::{self, Activity};
use crate::interface::{no_such_method, Call};
use crate::protocol::layout::{Direction, Phase, MAX_WORKERS, MESSAGE_LIMITS};
use crate::protocol::{self, bell, Flag, Kind, Leases, Link, Side, Watch};
use crate::tasks::{Scheduler, Threads, Urgency};
use crate::wire::Message;

/// The most polls that the host can ask for: some tens of milliseconds.
const MOST_RETRIES: usize = 1 << 20;

pub struct Runtime {
    region: Region,
    exit: Exit,
    message_limit: usize,
    poisoned: AtomicBool,
    program: Weak<Program>,
    this: Weak<Self>,
    pub ocall_leases: Leases,
    pub scheduler: Scheduler,
    pub(super) graph_buffers: CachePadded<SpinMutex<graph::Buffers>>,
}

impl Runtime {
    pub(super) fn new(region: Region, exit: Exit, program: Weak<Program>) -> Arc<Self> {
        let settings = &region.control().settings;
        let [message_limit, task_limit] =
            [&settings.message_limit, &settings.task_limit].map(|word| word.load(Relaxed));
        Arc::new_cyclic(|this| Self {
            message_limit: (message_limit as usize).clamp(*MESSAGE_LIMITS.start(), *MESSAGE_LIMITS.end()),
            scheduler: Scheduler::new(task_limit as usize),
            ocall_leases: Leases::new(region.queue(Direction::Ocall)),
            poisoned: AtomicBool::new(false),
            graph_buffers: Default::default(),
            this: this.clone(),
            region,
            exit,
            program,
        })
    }

    pub fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a runtime is only ever in its Arc")
    }

    #[inline]
    pub fn is_poisoned(&self) -> bool {
        self.poisoned.load(Relaxed)
    }

    #[inline]
    pub fn retries(&self, setting: &Word) -> u32 {
        (setting.load(Relaxed) as usize).min(MOST_RETRIES) as u32
    }

    fn leave(&self, operation: u64, word: &Word) {
        (self.exit)(operation, (word as *const Word).cast());
    }

    fn sleep(&self, word: &Word, value: u64) -> Fallible {
        self.check().map(|()| self.leave(exit::SLEEP | value << 32, word))
    }

    /// Whether this thread may run tasks while it waits.
    fn is_helping(&self) -> bool {
        frame::find(self.identity(), |activity| Some(matches!(activity, Activity::Helping))).unwrap_or(false)
    }
}

/// The enclave as a side, for code that may not hold the program.
impl Side for Runtime {
    #[inline]
    fn region(&self) -> &Region {
        &self.region
    }

    #[inline]
    fn message_limit(&self) -> usize {
        self.message_limit
    }

    #[inline(always)]
    fn check(&self) -> Fallible {
        if self.is_poisoned() || self.region.control().reached(Phase::Ended) {
            return Err(Ending::ShutDown.after_starting());
        }
        Ok(())
    }

    fn dispatch(&self, link: &Link<'_>, call: Call<'_>) -> Fallible {
        Session { runtime: self, program: self.program.upgrade().as_ref() }.dispatch(link, call)
    }

    #[inline(always)]
    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Fallible {
        self.check()?;
        if link.is(Flag::Direct) {
            self.leave(exit::YIELD, link.bell());
            return Ok(());
        }
        if self.scheduler.has_ready() && self.is_helping() {
            // The slot is in mid-call, so the task's own OCALLs have to go elsewhere.
            let was_detached = link.set(Flag::Detached, true);
            let has_run = self.scheduler.run_task(self);
            link.set(Flag::Detached, was_detached);
            if has_run {
                return Ok(());
            }
        }
        if link.is(Flag::Eager) && link.poll(watch, self.retries(&self.region.control().settings.reply_retries)) {
            return Ok(());
        }
        bell::sleep_until(link.bell(), watch, |word, value| self.sleep(word, value))
    }

    fn wake(&self, word: &Word) {
        self.leave(exit::WAKE, word);
    }

    #[cold]
    fn end(&self, cause: Ending) -> Box<CallError> {
        if !self.poisoned.swap(true, SeqCst) {
            let control = self.region.control();
            control.write_epitaph(&cause);
            bell::announce(self, &control.completions);
        }
        cause.after_starting()
    }
}

impl Threads for Runtime {
    fn as_task(&self, body: &mut dyn FnMut()) {
        frame::within(self.identity(), Activity::Task, body);
    }

    fn work_is_ready(&self, urgency: Urgency) {
        let queue = self.region.queue(Direction::Ecall);
        if urgency == Urgency::Urgent {
            return bell::announce(self, &queue.head.relief);
        }
        let workers = boundary::clamp(self.region.control().settings.workers.load(Relaxed) as usize, MAX_WORKERS);
        let bells = queue.head.posts.0[..workers].iter().map(|post| &post.bell);
        // One that is awake may be about to leave, so some worker is always summoned.
        let chosen = bells.clone().find(|bell| !queue.is_polled() && bell.load(Relaxed) == bell::AWAKE);
        if let Some(bell) = chosen.or(bells.clone().next()).filter(|bell| bell::summon(bell, bell::FOR_TASKS)) {
            self.wake(bell);
        }
    }

    fn events(&self) -> u64 {
        self.region.control().task_events.load(SeqCst)
    }

    fn await_event(&self, seen: u64) -> bool {
        let control = self.region.control();
        let (events, retries) = (&control.task_events, self.retries(&control.settings.pickup_retries));
        let mut polls = (0..retries).inspect(|_| crate::sync::pause());
        polls.any(|_| events.load(Relaxed) != seen) && self.check().is_ok() || self.sleep(events, seen).is_ok()
    }

    fn announce_event(&self) {
        let events = &self.region.control().task_events;
        events.fetch_add(1, Release);
        self.leave(exit::WAKE_ALL, events);
    }
}

/// The enclave as a side, for a thread that holds the program.
pub struct Session<'a> {
    pub runtime: &'a Runtime,
    pub program: Option<&'a Arc<Program>>,
}

impl Session<'_> {
    /// Serves the call that the host has nested in this thread's OCALL.
    pub fn resume(&self, link: &Link<'_>) -> Fallible {
        match link.accept(self)? {
            Some(header) if header.kind() == Kind::Call && link.is(Flag::Direct) => protocol::serve(self, link),
            _ => Err(self.end(Ending::Protocol(Violation::UnexpectedKind))),
        }
    }
}

impl Side for Session<'_> {
    #[inline]
    fn region(&self) -> &Region {
        self.runtime.region()
    }

    #[inline]
    fn message_limit(&self) -> usize {
        self.runtime.message_limit()
    }

    #[inline(always)]
    fn check(&self) -> Fallible {
        self.runtime.check()
    }

    #[inline(always)]
    fn dispatch(&self, _: &Link<'_>, call: Call<'_>) -> Fallible {
        let program = self.program.filter(|_| !self.runtime.is_poisoned()).ok_or_else(no_such_method)?;
        match call.method {
            reserved::HELLO => program.greet(self.runtime, call),
            reserved::PING => (call.reply)(&Message::new(0)),
            reserved::GRAPH => graph::run(self.runtime, program, call),
            _ => program.service()?.dispatch(call),
        }
    }

    #[inline]
    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Fallible {
        self.runtime.wait(link, watch)
    }

    fn wake(&self, word: &Word) {
        self.runtime.wake(word);
    }

    fn end(&self, cause: Ending) -> Box<CallError> {
        self.runtime.end(cause)
    }
}
