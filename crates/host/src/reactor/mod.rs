//! One thread that drives the calls that nobody is polling: it posts those whose turn has come, moves their long
//! messages, frees their slots and wakes their futures. It also gives idle memory back. Otherwise it sleeps.

// Without the `tokio` feature, only calls that have timed out come here.
#![cfg_attr(not(feature = "tokio"), allow(dead_code))]

mod agenda;
mod job;
mod overrun;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use agenda::{Agenda, TICK};
use enclave_calls_core::boundary::{PooledBuffer, SMALL_INBOX, SmallInbox, Word};
use enclave_calls_core::error::{CallError, Failure, Fallible};
use enclave_calls_core::protocol::Flow;
use enclave_calls_core::sync::Mutex;
pub use job::Request;
use job::{Driver, Job, Polling, Stage};
use overrun::Overrun;

use crate::call::{Messages, PendingCall, Terms};
use crate::channel::refusals::Reported;
use crate::connection::Connection;
use crate::os::clock::now;
use crate::os::futex;

/// In nanoseconds: a window that goes unused for between one and two of these is given back.
const TRIM_PERIOD: u64 = 200_000_000;

type SharedJob = Arc<Mutex<Job>>;

pub struct Reactor {
    pub connection: Arc<Connection>,
    agenda: Agenda<Mutex<Job>>,
    /// Jobs to use again, so that a small call allocates nothing.
    unused: Mutex<Vec<SharedJob>>,
}

/// A call in the reactor's care, as its caller has it. Dropping it gives the call up.
pub struct Submitted<'a> {
    pub reactor: &'a Reactor,
    pub deadline: Option<Instant>,
    job: SharedJob,
}

impl Reactor {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self { agenda: Agenda::new(connection.channel.clone()), connection, unused: Mutex::new(Vec::new()) }
    }

    /// Takes a call that has yet to get a slot. It starts at the next [`Submitted::poll`] or [`Submitted::step`].
    pub fn submit(&self, method: u16, request: Request, terms: Terms) -> Submitted<'_> {
        self.track(Job { stage: Stage::New, method, request, terms, ..Job::default() })
    }

    /// Makes a call that nobody waits for.
    pub fn send(&self, method: u16, bytes: &[u8]) {
        let mut request = PooledBuffer::default();
        request.extend_from_slice(bytes);
        let job = Job { stage: Stage::New, method, request: (request, None), outcome: Some(Ok(())), ..Job::default() };
        // In a forked child, a lock may have been taken for good.
        if !self.connection.channel.is_forked() {
            self.drive(&Arc::new(Mutex::new(job)), |driver| driver.advance(false));
        }
    }

    /// Polls a call whose request fits in its window, and so goes out whole. Takes the call over, unless that ends it.
    #[inline(never)]
    pub fn adopt(
        &self,
        mut call: PendingCall<'_>,
        mut terms: Terms,
        mut messages: Messages<'_, SMALL_INBOX>,
    ) -> Fallible<Option<Submitted<'_>>> {
        let stage = match call.poll(&mut terms, &mut messages) {
            Ok(Flow::Stalled(_)) => Stage::Posted(call.link().index, call.save()),
            over => {
                call.finish();
                if terms.paused.is_none() {
                    return over.map(|_| None);
                }
                Stage::New
            }
        };
        Ok(Some(self.track(Job { stage, terms, inbox: std::mem::take(messages.inbox), ..Job::default() })))
    }

    /// For a thread that stops waiting because of `error`, for a posted `call` or else for a slot.
    #[cold]
    pub fn give_up(&self, call: Option<PendingCall<'_>>, terms: Terms, error: Box<CallError>) -> Box<CallError> {
        let stage = call.map_or(Stage::Over, |call| Stage::Posted(call.link().index, call.save()));
        // Nobody else knows of this job, so nothing tries to send the rest of its request.
        let job = Arc::new(Mutex::new(Job { stage, overrun: Overrun::of(&terms), terms, ..Job::default() }));
        Submitted { reactor: self, deadline: None, job }.cancel(error)
    }

    fn track(&self, new: Job) -> Submitted<'_> {
        let job = self.unused.lock().pop().unwrap_or_else(|| Arc::new(Mutex::new(Job::default())));
        let deadline = new.terms.deadline;
        *job.lock() = Job { overrun: Overrun::of(&new.terms), ..new };
        Submitted { reactor: self, deadline, job }
    }

    fn drive<'a, R>(&'a self, shared: &SharedJob, body: impl FnOnce(&mut Driver<'a, '_>) -> R) -> R {
        body(&mut Driver { connection: &self.connection, agenda: &self.agenda, shared, job: &mut shared.lock() })
    }

    /// The thread's body.
    pub fn run(&self) {
        let channel = &*self.connection.channel;
        self.connection.workers.placement.reactor.get_or_init(nix::unistd::gettid);
        let (next_trim, mut jobs, mut reported) = (Cell::new(None), Vec::new(), Reported::default());
        let handle = || {
            channel.heed_exit_report();
            let is_last = channel.has_ended();
            reported.report_new(&channel.region.control().refusals);
            self.advance_jobs(&mut jobs);
            if self.connection.workers.budget.recount() {
                self.connection.fit_to_cores();
            }
            next_trim.set(self.trim(next_trim.get()));
            !is_last
        };
        let sleep = |events: &Word, seen| {
            let due = self.agenda.due().into_iter().chain(next_trim.get()).min();
            futex::wait(events.address(), seen, due.map(|due| Duration::from_nanos(due.saturating_sub(now()))));
        };
        channel.region.control().reactor.serve(handle, sleep);
        PooledBuffer::keep_large(false);
    }

    /// `jobs` is only kept for its memory.
    fn advance_jobs(&self, jobs: &mut Vec<SharedJob>) {
        let channel = &*self.connection.channel;
        let is_due = self.agenda.collect(jobs);
        // Each later grant wakes this thread again, so one for each slot is enough for now.
        let granted = std::iter::from_fn(|| self.agenda.next_granted()).take(channel.ecalls().slots().len());
        for job in jobs.drain(..).chain(granted) {
            let waker = self.drive(&job, |driver| {
                driver.advance(false);
                driver.job.waker.take_if(|_| driver.job.outcome.is_some())
            });
            // Outside the lock: a waker may poll or drop its future.
            waker.into_iter().for_each(Waker::wake);
        }
        if channel.has_paused_graphs() {
            channel.region.control().demand.ticks.fetch_add(is_due.into(), Relaxed);
            self.agenda.look_within(TICK, false);
        }
    }

    /// Gives idle windows and large buffers back if that is `due`, and returns when it is due next.
    fn trim(&self, due: Option<u64>) -> Option<u64> {
        let channel = &*self.connection.channel;
        if due.is_some_and(|due| due > now()) {
            return due;
        } else if due.is_some() {
            channel.windows.trim(channel);
            PooledBuffer::keep_large(false);
        }
        if channel.windows.are_resident() {
            PooledBuffer::keep_large(true);
            return Some(now() + TRIM_PERIOD);
        } else if due.is_some() {
            futex::wake_one(channel.region.control().pauses.add().address());
        }
        None
    }
}

impl<'a> Submitted<'a> {
    /// Does the reactor's work on this thread. Returns what to poll, if the reply is likely to come soon.
    pub fn step(&self) -> Option<Polling<'a>> {
        self.reactor.drive(&self.job, |driver| driver.advance(true))
    }

    /// The outcome, with the reply in `inbox`. If there is none yet, `waker` is woken when there is.
    pub fn poll(&self, waker: &Waker, inbox: &mut SmallInbox) -> Poll<Fallible> {
        self.reactor.drive(&self.job, |driver| {
            driver.advance(false);
            let Some(outcome) = driver.job.outcome.clone() else {
                driver.job.waker = Some(waker.clone());
                return Poll::Pending;
            };
            if outcome.is_ok() {
                *inbox = std::mem::take(&mut driver.job.inbox);
            }
            Poll::Ready(outcome)
        })
    }

    /// Gives the call up, and returns `error` with the truth about whether it may have run.
    pub fn cancel(&self, error: Box<CallError>) -> Box<CallError> {
        // In a forked child, the call is the parent's, and a lock may have been taken for good.
        if self.reactor.connection.channel.is_forked() {
            return error.with_may_have_run(true);
        }
        self.reactor.drive(&self.job, |driver| {
            driver.abandon(|| error.clone());
            driver.job.outcome.clone().and_then(Result::err).unwrap_or_else(|| error.with_may_have_run(true))
        })
    }
}

impl Drop for Submitted<'_> {
    fn drop(&mut self) {
        let Reactor { connection, unused, .. } = self.reactor;
        if connection.channel.is_forked() {
            return;
        }
        let (waker, over) = self.reactor.drive(&self.job, |driver| {
            driver.abandon(|| Failure::TimedOut.before_running());
            (driver.job.waker.take(), matches!(driver.job.stage, Stage::Over).then(|| std::mem::take(driver.job)))
        });
        let mut unused = unused.lock();
        if over.is_some() && unused.len() < connection.channel.ecalls().slots().len() {
            unused.push(self.job.clone());
        }
        drop((unused, waker));
    }
}
