//! Waiting for a condition.

use alloc::collections::VecDeque;

use super::queue::{Queue, Waiter};
use super::raw::RawLock;
use crate::sync::constructor;

/// Lets a thread sleep until another has changed what a mutex guards. It has no timeout, as an enclave has no clock.
pub struct Condvar(Queue);

crate::debug_by_name!(Condvar);

impl Default for Condvar {
    fn default() -> Self {
        Self::new()
    }
}

impl Condvar {
    constructor! {
        /// One that nobody waits on.
        pub fn new() -> Self {
            Self(Queue::new(VecDeque::new()))
        }
    }

    /// Unlocks the mutex, sleeps until it is notified, and locks the mutex again. Another thread may get that first, so
    /// test the condition again, as [`Condvar::wait_while`] does.
    #[cfg(not(loom))]
    pub fn wait<T: ?Sized>(&self, guard: &mut lock_api::MutexGuard<'_, RawLock, T>) {
        let sleep = self.line_up();
        lock_api::MutexGuard::unlocked(guard, sleep);
    }

    /// Waits for as long as `condition` holds.
    #[cfg(not(loom))]
    pub fn wait_while<T: ?Sized>(
        &self,
        guard: &mut lock_api::MutexGuard<'_, RawLock, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) {
        while condition(guard) {
            self.wait(guard);
        }
    }

    /// The same for a lock that the model checker can see into.
    #[cfg(loom)]
    pub fn wait(&self, lock: &RawLock) {
        let sleep = self.line_up();
        lock.give_back(false);
        sleep();
        lock.take(false);
    }

    /// Has to be called with the mutex held, or a notification could come too early.
    fn line_up(&self) -> impl FnOnce() + '_ {
        let waiter = Waiter::new(false);
        self.0.lock().push_back(waiter.clone());
        move || waiter.sleep(&self.0, || self.notify_one())
    }

    /// Wakes the thread that has waited longest.
    pub fn notify_one(&self) {
        let first = self.0.lock().pop_front();
        first.into_iter().for_each(|waiter| waiter.wake());
    }

    /// Wakes all that wait.
    pub fn notify_all(&self) {
        let all = core::mem::take(&mut *self.0.lock());
        all.into_iter().for_each(|waiter| waiter.wake());
    }
}
