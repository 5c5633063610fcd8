//! Keeps a blocking call on a thread of a tokio runtime from stopping the tasks that it waits for.

use std::future::Future;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{mpsc, Arc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use enclave_calls_core::error::{Failure, Fallible};
use tokio::runtime::{Handle, RuntimeFlavor};

/// Each worker that blocks is replaced from tokio's blocking pool, which has 512 threads by default. Once it has
/// none left, no task runs.
const MOST_BLOCKED: usize = 384;
/// A smaller pool is taken to have run out when it starts nothing for this long.
const POOL_TIMEOUT: Duration = Duration::from_secs(1);

static BLOCKED: AtomicUsize = AtomicUsize::new(0);

/// The runtime whose tasks this thread runs. Threads of the blocking pool have a runtime too, but run no tasks.
/// tokio shows the difference in one harmless way: only on a worker is the wake-up of a yield put off.
pub fn of_worker() -> Option<Handle> {
    struct Woken(AtomicBool);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }
    thread_local!(static WOKEN: Arc<Woken> = Arc::new(Woken(false.into())));
    let is_put_off = |woken: &Arc<Woken>| {
        woken.0.store(false, Relaxed);
        let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&Waker::from(woken.clone())));
        !woken.0.load(Relaxed)
    };
    Handle::try_current().ok().filter(|_| WOKEN.try_with(is_put_off) == Ok(true))
}

/// Fails if this thread cannot block while tasks of `needed` run.
pub fn check_blocking(needed: &Handle) -> Fallible {
    match of_worker().filter(|own| own.id() == needed.id()).map(|own| own.runtime_flavor()) {
        Some(RuntimeFlavor::CurrentThread) => Err(Failure::WouldDeadlock.before_running()),
        Some(_) if BLOCKED.load(Relaxed) >= MOST_BLOCKED => Err(Failure::Busy.before_running()),
        _ => Ok(()),
    }
}

/// Runs `body`, which blocks. If this thread is a worker, another takes its tasks over. If `needs_tasks` is set,
/// it fails instead when there is no other.
pub fn block_in_place<T>(needs_tasks: bool, body: impl FnOnce() -> T) -> Fallible<T> {
    let Some(runtime) = of_worker().filter(|own| own.runtime_flavor() == RuntimeFlavor::MultiThread) else {
        return Ok(body());
    };
    // The pool works in order, so if this job runs, the worker's replacement has started.
    let has_replacement = || {
        let (started, has_started) = mpsc::channel();
        runtime.spawn_blocking(move || started.send(()));
        has_started.recv_timeout(POOL_TIMEOUT).is_ok()
    };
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
