//! Waits for an ECALL in a task. A small call is over within one poll. Any other belongs to the reactor before the
//! future first returns `Pending`, so the future holds nothing that another call could wait for.

use std::future::{poll_fn, Future};
use std::time::Instant;

use enclave_calls_core::boundary::layout::WINDOW_WORDS;
use enclave_calls_core::boundary::SmallInbox;
use enclave_calls_core::error::{CallError, Failure, Fallible};
use enclave_calls_core::protocol::{Lease, Side, Watch};
use enclave_calls_core::wire::Message;

use crate::call::{Caller, Options, PendingCall, Terms};
use crate::connection::Connection;
use crate::lifecycle::Instance;
use crate::os::clock::now;
use crate::policy::constants::TASK_POLLING;
use crate::reactor::{Reactor, Submitted};

/// Makes an ECALL, and leaves its reply in `inbox`.
#[inline(always)]
pub async fn call(
    instance: &Instance,
    options: &Options,
    method: u16,
    request: &Message<'_>,
    inbox: &mut SmallInbox,
) -> Fallible {
    let Instance { reactor, staging, .. } = instance;
    let connection = &*reactor.connection;
    request.check().map_err(Failure::before_running)?;
    // This makes a task that loops on small calls yield now and then.
    tokio::task::coop::consume_budget().await;
    connection.check().map_err(CallError::never_ran)?;
    let terms = Terms::new(connection, options)?;
    let deadline = terms.deadline;
    let submitted = match (request.len() <= WINDOW_WORDS * 8).then(|| connection.channel.line.try_acquire()).flatten() {
        Some(lease) => match post(reactor, (lease, terms), method, request, inbox)? {
            Some(submitted) => submitted,
            None => return Ok(()),
        },
        None => {
            let copy = Box::pin(before(deadline, staging.copy(request, &terms))).await;
            reactor.submit(method, copy.ok_or_else(|| Failure::TimedOut.before_running())??, terms)
        }
    };
    let outcome = before(deadline, wait(connection, &submitted, inbox)).await;
    outcome.unwrap_or_else(|| Err(submitted.cancel(Failure::TimedOut.before_running())))
}

/// Posts a request that fits in its window. `None` if the call is over already.
#[inline]
fn post<'a>(
    reactor: &'a Reactor,
    (lease, terms): (Lease, Terms),
    method: u16,
    request: &Message<'_>,
    inbox: &mut SmallInbox,
) -> Fallible<Option<Submitted<'a>>> {
    let mut call = PendingCall::start(&reactor.connection, (lease, &terms), Caller::Task, method, request)?;
    if call.poll_short(request, inbox) {
        call.finish();
        return Ok(None);
    }
    Ok(Some(reactor.adopt(call.detach(), terms, request, inbox)))
}

/// `None` if the deadline comes first. `work` is polled at least once.
async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => {
            Box::pin(tokio::time::timeout(deadline.saturating_duration_since(Instant::now()), work)).await.ok()
        }
        None => Some(work.await),
    }
}

/// Drives the call between other tasks for as long as it keeps moving, and then leaves it to the reactor.
async fn wait(connection: &Connection, submitted: &Submitted<'_>, inbox: &mut SmallInbox) -> Fallible {
    while let Some(watch) = submitted.step() {
        if !changes_soon(watch, connection.workers.cores).await {
            break;
        }
    }
    let mut polls = 0;
    let outcome = poll_fn(|context| {
        polls += 1;
        submitted.poll(context.waker(), inbox)
    })
    .await;
    if polls > 1 {
        connection.workers.keep_tasks_away();
    }
    outcome
}

/// It always yields, so that a long transfer shares its thread.
async fn changes_soon(watch: Watch<'_>, cores: usize) -> bool {
    let start = now();
    loop {
        tokio::task::yield_now().await;
        if watch.changed() || cores == 1 || now() - start > TASK_POLLING {
            return watch.changed();
        }
    }
}
