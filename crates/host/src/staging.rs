//! Copies the requests of awaited calls that cannot go out at once, because a future may never be polled again.

use std::sync::{Arc, Mutex};

use enclave_calls_core::error::{Failure, Fallible};
use enclave_calls_core::wire::Message;
use tokio::sync::{Notify, Semaphore};

use crate::call::Terms;
use crate::lock;
use crate::reactor::Request;

/// The most bytes that one poll copies or decodes.
pub const SLICE: usize = 256 << 10;
/// A copy up to this size costs about as much as its future, and is not counted.
const SMALL: usize = 1024;
/// Many tasks can borrow one buffer, so their copies are bounded. Past this, further ones wait until half is sent.
const MOST_BYTES: usize = 64 << 20;
/// A copy that yields may never be finished, so nobody can wait for it, and it is not counted. Past so many, copies
/// are made in one go.
const MOST_YIELDING: usize = 32;

pub struct Staging(Arc<Budget>);

struct Budget {
    /// The bytes of finished copies, and whether further ones have to wait.
    used: Mutex<(usize, bool)>,
    has_room: Notify,
    yielding: Semaphore,
}

struct Charge(Arc<Budget>, usize);

impl Staging {
    pub fn new() -> Self {
        Self(Arc::new(Budget {
            used: Mutex::default(),
            has_room: Notify::new(),
            yielding: Semaphore::new(MOST_YIELDING),
        }))
    }

    pub async fn copy(&self, request: &mut Message<'_>, terms: &Terms) -> Fallible<Request> {
        let (budget, len) = (&self.0, request.len());
        // The copies that would have to go first may be waiting for the handler that waits for this one.
        while len > SMALL && terms.dependency.is_none() {
            let has_room = budget.has_room.notified();
            if !lock(&budget.used).1 {
                break;
            }
            terms.check_joining()?;
            has_room.await;
        }
        let (may_yield, mut bytes) = (budget.yielding.try_acquire(), request.take_bytes().unwrap_or_default());
        for start in (bytes.len()..len).step_by(SLICE) {
            if start > 0 && may_yield.is_ok() {
                tokio::task::yield_now().await;
            }
            request.append_range_to(&mut bytes, start, len.min(start + SLICE)).map_err(Failure::before_running)?;
        }
        Ok((bytes, (len > SMALL).then(|| Box::new(Charge::new(budget, len)) as _)))
    }
}

impl Charge {
    fn new(budget: &Arc<Budget>, len: usize) -> Self {
        let (used, is_full) = &mut *lock(&budget.used);
        *used += len;
        *is_full |= *used >= MOST_BYTES;
        Self(budget.clone(), len)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut used = lock(&self.0.used);
        used.0 -= self.1;
        if used.0 < MOST_BYTES / 2 && std::mem::take(&mut used.1) {
            drop(used);
            self.0.has_room.notify_waiters();
        }
    }
}
