//! Waits for an ECALL in a task. A small call is over within one poll. Any other belongs to the reactor once it is
//! posted or in line, so the future holds nothing that another call could wait for.

use std::future::{Future, poll_fn};
use std::time::Instant;

use enclave_calls_core::boundary::layout::WINDOW_WORDS;
use enclave_calls_core::boundary::{SMALL_INBOX, SmallInbox};
use enclave_calls_core::error::{CallError, Failure, Fallible};
use enclave_calls_core::protocol::{Side, Watch};
use enclave_calls_core::wire::Message;
use tokio::time::timeout;

use crate::call::{Caller, Messages, Options, PendingCall, Terms};
use crate::lifecycle::Instance;
use crate::os::clock::now;
use crate::reactor::{Reactor, Submitted};

/// How far a call got without waiting.
pub enum Begun<'a> {
    Done,
    Submitted(Submitted<'a>),
    /// Its request cannot all go out now.
    NeedsCopy,
}

/// Posts the request if a slot is free and it fits there, and polls for the reply to a small call.
#[inline(always)]
pub fn begin<'a>(
    reactor: &'a Reactor,
    options: &Options,
    method: u16,
    mut messages: Messages<'_, SMALL_INBOX>,
) -> Fallible<Begun<'a>> {
    let (connection, request) = (&*reactor.connection, messages.request);
    request.check().map_err(Failure::before_running)?;
    connection.check().map_err(CallError::never_ran)?;
    let terms = if options.are_plain() { None } else { Some(Terms::new(connection, options)?) };
    let lease = (request.len() <= WINDOW_WORDS * 8).then(|| connection.channel.line.try_acquire()).flatten();
    let Some(lease) = lease else { return Ok(Begun::NeedsCopy) };
    let mut call = PendingCall::start(connection, (lease, terms.as_ref()), Caller::Task, method, request)?;
    if call.poll_short(&mut messages) {
        call.finish();
        return Ok(Begun::Done);
    }
    Ok(reactor.adopt(call.detach(), terms.unwrap_or_default(), messages)?.map_or(Begun::Done, Begun::Submitted))
}

/// Has the reactor line the call up, with a copy of its request.
pub async fn submit<'a>(
    instance: &'a Instance,
    options: &Options,
    method: u16,
    request: &mut Message<'_>,
) -> Fallible<Submitted<'a>> {
    let terms = Terms::new(&instance.reactor.connection, options)?;
    let copy = before(terms.deadline, instance.staging.copy(request, &terms)).await;
    Ok(instance.reactor.submit(method, copy.ok_or_else(|| Failure::TimedOut.before_running())??, terms))
}

/// Leaves the reply in `inbox`.
pub async fn wait(submitted: Submitted<'_>, inbox: &mut SmallInbox) -> Fallible {
    let outcome = before(submitted.deadline, drive(&submitted, inbox)).await;
    outcome.unwrap_or_else(|| Err(submitted.cancel(Failure::TimedOut.before_running())))
}

/// `None` if the deadline comes first. `work` is polled at least once.
async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
        Some(left) => Box::pin(timeout(left, work)).await.ok(),
        None => Some(work.await),
    }
}

/// Drives the call between other tasks for as long as it keeps moving, and then leaves it to the reactor.
async fn drive(submitted: &Submitted<'_>, inbox: &mut SmallInbox) -> Fallible {
    let workers = &submitted.reactor.connection.workers;
    while let Some((watch, time)) = submitted.step() {
        if !changes_within(watch, time).await {
            break;
        }
    }
    let mut has_parked = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_parked, true) {
            workers.keep_tasks_away();
        }
        submitted.poll(context.waker(), inbox)
    })
    .await
}

/// It always yields, so that a long transfer shares its thread.
async fn changes_within(watch: Watch<'_>, time: u64) -> bool {
    let start = now();
    loop {
        tokio::task::yield_now().await;
        if watch.changed() || now() - start >= time {
            return watch.changed();
        }
    }
}
