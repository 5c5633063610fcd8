//! Keeps a thread that blocks from stopping the tasks of a tokio runtime that it waits for.

use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::task::{Context, Waker};
use std::time::Duration;

use enclave_calls_core::error::{Failure, Fallible};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;

use crate::os::threads::named;

/// Each worker that blocks is replaced from tokio's blocking pool, which has 512 threads by default. Once it has
/// none left, no task runs.
const MOST_BLOCKED: usize = 384;
/// A smaller pool, or a runtime's only thread, is taken to be stuck when it starts nothing for this long.
const START_TIMEOUT: Duration = Duration::from_secs(1);

static BLOCKED: AtomicUsize = AtomicUsize::new(0);

/// The runtime whose tasks this thread runs. Threads of the blocking pool have a runtime too, but run no tasks.
/// tokio shows the difference in one harmless way: only on a worker is the wake-up of a yield put off.
pub fn of_worker() -> Option<Handle> {
    thread_local!(static WOKEN: (Arc<AtomicBool>, Waker) = {
        let is_woken = Arc::new(AtomicBool::new(false));
        (is_woken.clone(), waker_fn::waker_fn(move || is_woken.store(true, Relaxed)))
    });
    let is_put_off = |(is_woken, waker): &(Arc<AtomicBool>, Waker)| {
        is_woken.store(false, Relaxed);
        let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(waker));
        !is_woken.load(Relaxed)
    };
    Handle::try_current().ok().filter(|_| WOKEN.try_with(is_put_off) == Ok(true))
}

/// Says whether this thread runs the tasks of `needed`. Fails if so, and no other can take them over.
pub fn check_blocking(needed: &Handle) -> Fallible<bool> {
    match of_worker().filter(|own| own.id() == needed.id()).map(|own| own.runtime_flavor()) {
        Some(RuntimeFlavor::CurrentThread) => Err(Failure::WouldDeadlock.before_running()),
        Some(_) if BLOCKED.load(Relaxed) >= MOST_BLOCKED => Err(Failure::Busy.before_running()),
        flavor => Ok(flavor.is_some()),
    }
}

/// Runs `body`, which blocks. If this thread is a worker, another takes its tasks over. If `needs_tasks` is set,
/// it fails instead when there is no other.
pub fn block_in_place<T>(needs_tasks: bool, body: impl FnOnce() -> T) -> Fallible<T> {
    let Some(runtime) = of_worker().filter(|own| own.runtime_flavor() == RuntimeFlavor::MultiThread) else {
        return Ok(body());
    };
    // The pool works in order, so if this job runs, the worker's replacement has started.
    let has_replacement = || starts_soon(|probe| runtime.spawn_blocking(move || drop(probe)));
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            BLOCKED.fetch_sub(1, Relaxed);
        }
    }
    let _counted = (BLOCKED.fetch_add(1, Relaxed), Counted);
    let outcome = tokio::task::block_in_place(|| (!needs_tasks || has_replacement()).then(body));
    outcome.ok_or_else(|| Failure::Busy.before_running())
}

/// Whether `runtime` has one thread, and that is blocked. Finding out may take a while, so `may_be` is asked first.
pub fn is_stuck(runtime: &Handle, may_be: impl FnOnce() -> bool) -> bool {
    runtime.runtime_flavor() == RuntimeFlavor::CurrentThread
        && may_be()
        && !starts_soon(|probe| runtime.spawn(async move { drop(probe) }))
}

/// `spawn` starts a job that drops its argument.
fn starts_soon<J>(spawn: impl FnOnce(mpsc::Sender<()>) -> J) -> bool {
    let (probe, dropped) = mpsc::channel();
    spawn(probe);
    dropped.recv_timeout(START_TIMEOUT) == Err(mpsc::RecvTimeoutError::Disconnected)
}

/// Runs `work` on a new thread, if one can be started, and passes on its panic. tokio's blocking pool would not do:
/// its threads may all be waiting for the task that awaits this.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let ((report, outcome), runtime) = (oneshot::channel(), Handle::try_current());
    let _ = named("enclave-helper").spawn(move || {
        let _context = runtime.as_ref().map(Handle::enter);
        report.send(catch_unwind(AssertUnwindSafe(work))).ok()
    });
    Some(outcome.await.ok()?.unwrap_or_else(|panic| resume_unwind(panic)))
}
