//! The state that all enclave threads share, and the enclave as a [`Side`] of the protocol.

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use spin::Once;

use super::graph::Graphs;
use super::{Platform, Program, Session, exit};
use crate::boundary::layout::{Direction, LOCK_WORDS, MAX_OBJECTS, MAX_WORKERS, MESSAGE_LIMITS, Phase};
use crate::boundary::{self, Region, WakeReason, Word};
use crate::composition::Table;
use crate::composition::matching::Binding;
use crate::error::{CallError, Ending, Fallible};
use crate::interface::Call;
use crate::locks::Parking;
use crate::objects::Objects;
use crate::protocol::frame::{self, Activity};
use crate::protocol::{Flag, Leases, Link, Side, Watch, exit_report};
use crate::tasks::{Owner, Scheduler, Threads};

/// The most polls that the host can ask for: some tens of milliseconds.
const MOST_RETRIES: usize = 1 << 20;

pub struct Runtime {
    region: Region,
    pub(super) platform: Platform,
    message_limit: usize,
    poisoned: AtomicBool,
    program: Weak<Program>,
    this: Weak<Self>,
    pub ocall_leases: Leases,
    pub scheduler: Scheduler,
    pub(super) graphs: Graphs,
    pub objects: Objects,
    /// The enclave's methods and the host's numbers for them, once the two have been matched.
    pub bound: Once<(Table, Binding)>,
    next_lock_word: AtomicUsize,
}

impl Runtime {
    pub(super) fn new(region: Region, platform: Platform, program: Weak<Program>) -> Arc<Self> {
        let settings = &region.control().settings;
        let [message_limit, task_limit, object_limit] =
            [&settings.message_limit, &settings.task_limit, &settings.object_limit].map(|word| word.load(Relaxed));
        Arc::new_cyclic(|this| Self {
            message_limit: (message_limit as usize).clamp(*MESSAGE_LIMITS.start(), *MESSAGE_LIMITS.end()),
            scheduler: Scheduler::new(task_limit as usize),
            ocall_leases: Leases::new(region.queue(Direction::Ocall)),
            poisoned: AtomicBool::new(false),
            graphs: Graphs::default(),
            objects: Objects::new((object_limit as usize).min(MAX_OBJECTS)),
            bound: Once::new(),
            next_lock_word: 0.into(),
            this: this.clone(),
            region,
            platform,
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

    /// Fails if no method, node or task may start, because the enclave has ended, panicked or crashed.
    #[inline(always)]
    pub fn check_before_starting(&self) -> Fallible {
        if self.has_crashed() {
            self.poisoned.store(true, Relaxed);
        }
        self.check()
    }

    #[inline(always)]
    fn has_crashed(&self) -> bool {
        self.platform.has_crashed.is_some_and(|has_crashed| has_crashed())
    }

    /// The thread that crashed knows the cause, so this one leaves no report. The SGX runtime lets no thread back
    /// in after an exit, and so tells the host even if the crash was in an ECALL of the application's own. For the
    /// same reason, the calling thread must hold no lock.
    pub fn report_crash(&self) {
        if self.is_poisoned() && self.has_crashed() {
            self.wake(self.region.control().reactor.add());
        }
    }

    /// Drops the objects, and the tasks and graphs that have not finished.
    pub fn close(&self) {
        self.scheduler.close();
        self.graphs.close();
        self.objects.close();
    }

    /// Runs the user's code under another part of it, which must not go on after a panic here.
    fn contain(&self, body: &mut dyn FnMut()) {
        match self.platform.contain {
            Some(contain) => contain(body, &|cause| drop(self.end(cause))),
            None => body(),
        }
    }

    fn exit(&self, operation: u64, word: &Word) {
        (self.platform.exit)(operation, word.address());
    }

    fn sleep(&self, word: &Word, value: u64) -> Fallible {
        self.check().map(|()| self.exit(exit::SLEEP | value << 32, word))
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
        let (program, mut call, mut outcome) = (self.program.upgrade(), Some(call), Ok(()));
        let session = Session { runtime: self, program: program.as_ref() };
        self.contain(&mut || outcome = session.dispatch(link, call.take().expect("the body runs once")));
        outcome
    }

    #[inline(always)]
    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Fallible {
        self.check()?;
        if link.is(Flag::Direct) {
            self.exit(exit::YIELD, &link.wait_word().0);
            return Ok(());
        }
        if self.scheduler.has_ready() && self.is_helping() && self.scheduler.run_ready(self) {
            return Ok(());
        }
        if link.is(Flag::Eager) && link.poll(watch, self.retries(&self.region.control().settings.reply_retries)) {
            return Ok(());
        }
        link.sleep_until(watch, |word, value| self.sleep(word, value))
    }

    fn wake(&self, word: &Word) {
        self.exit(exit::WAKE, word);
    }

    #[cold]
    fn end(&self, cause: Ending) -> Box<CallError> {
        if !self.poisoned.swap(true, SeqCst) {
            let control = self.region.control();
            exit_report::write(control, &cause);
            self.wake(control.reactor.add());
        }
        cause.after_starting()
    }
}

impl Threads for Runtime {
    fn may_start(&self) -> bool {
        self.check_before_starting().is_ok()
    }

    fn run_job(&self, body: &mut dyn FnMut()) {
        frame::within(self.identity(), Activity::Task, || self.contain(body));
    }

    fn work_is_ready(&self) {
        let queue = self.region.queue(Direction::Ecall);
        let count = boundary::clamp(self.region.control().settings.workers.load(Relaxed) as usize, MAX_WORKERS);
        let mut workers = queue.head.threads.0[..count].iter().map(|thread| &thread.wait);
        // One that is awake may be about to leave, so some worker is always asked.
        let sleeper = workers.clone().find(|worker| !queue.is_polled() && worker.is_asleep());
        if let Some(word) = sleeper.or(workers.next()).and_then(|worker| worker.request(WakeReason::Tasks)) {
            self.wake(word);
        }
    }

    fn events(&self) -> u64 {
        self.region.control().task_events.get()
    }

    fn await_event(&self, seen: u64) -> bool {
        let control = self.region.control();
        let (events, retries) = (&control.task_events, self.retries(&control.settings.pickup_retries));
        let mut polls = (0..retries).inspect(|_| crate::sync::pause());
        polls.any(|_| events.get() != seen) && self.check().is_ok() || self.sleep(&events.0.0, seen).is_ok()
    }

    fn announce_event(&self) {
        self.exit(exit::WAKE_ALL, self.region.control().task_events.add());
    }
}

impl Parking for Runtime {
    fn choose_word(&self) -> usize {
        self.next_lock_word.fetch_add(1, Relaxed) % LOCK_WORDS
    }

    fn park(&self, word: usize, is_woken: &dyn Fn() -> bool) -> bool {
        let waits = || !is_woken() && self.check_before_starting().is_ok();
        self.region.control().lock_events.0.0[word].serve(waits, |word, seen| drop(self.sleep(word, seen)));
        self.check().is_ok()
    }

    fn unpark(&self, word: usize) {
        self.exit(exit::WAKE_ALL, self.region.control().lock_events.0.0[word].add());
    }
}

impl Owner for Runtime {
    fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    fn frames(&self) -> usize {
        self.identity()
    }
}
