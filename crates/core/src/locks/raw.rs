//! One lock for both a mutex and a reader-writer lock.

// `lock_api` takes this module's word that the lock excludes.
#![allow(unsafe_code)]
// Rust 1.75 has `fetch_update`, and not its new name.
#![allow(deprecated)]

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::queue::{Queue, Waiter};
use crate::sync::{AtomicU64, constructor, pause};

const WRITER: u64 = 1;
/// The queue is not empty, so whoever frees the lock has to wake its head.
const QUEUED: u64 = 2;
const READER: u64 = 4;
/// Most locks are held for less than it takes to sleep and be woken.
const POLLS: u32 = if cfg!(loom) { 1 } else { 100 };

/// A lock without its data.
pub struct RawLock {
    state: AtomicU64,
    queue: Queue,
}

crate::debug_by_name!(RawLock);

impl Default for RawLock {
    fn default() -> Self {
        Self::new()
    }
}

/// The state with one more holder, if it has room. A reader also yields to the queue, unless it has just come from there.
fn taken(state: u64, is_shared: bool, has_waited: bool) -> Option<u64> {
    match is_shared {
        true => (state & WRITER == 0 && (has_waited || state & QUEUED == 0)).then_some(state + READER),
        false => (state & !QUEUED == 0).then_some(state | WRITER),
    }
}

impl RawLock {
    constructor! {
        /// A free lock.
        pub fn new() -> Self {
            Self { state: AtomicU64::new(0), queue: Queue::new(VecDeque::new()) }
        }
    }

    #[inline]
    fn try_take(&self, is_shared: bool, has_waited: bool) -> bool {
        // Acquire pairs with the Release in `give_back`.
        self.state.fetch_update(Acquire, Relaxed, |state| taken(state, is_shared, has_waited)).is_ok()
    }

    /// Takes the lock, to read if `is_shared`.
    #[inline]
    pub fn take(&self, is_shared: bool) {
        if !self.try_take(is_shared, false) {
            self.wait(is_shared);
        }
    }

    #[cold]
    fn wait(&self, is_shared: bool) {
        let mut has_waited = false;
        while !(0..POLLS).inspect(|_| pause()).any(|_| self.try_take(is_shared, has_waited)) {
            let (waiter, mut queue) = (Waiter::new(is_shared), self.queue.lock());
            let mark = |state| taken(state, is_shared, has_waited).is_none().then_some(state | QUEUED);
            if self.state.fetch_update(Relaxed, Relaxed, mark).is_ok() {
                // One that lost the lock to a newcomer keeps its place.
                let place = if has_waited { 0 } else { queue.len() };
                queue.insert(place, waiter.clone());
                drop(queue);
                waiter.sleep(&self.queue, || self.wake_head());
                has_waited = true;
            }
        }
    }

    /// Frees what `take` took.
    #[inline]
    pub fn give_back(&self, is_shared: bool) {
        let holder = if is_shared { READER } else { WRITER };
        if self.state.fetch_sub(holder, Release) == holder | QUEUED {
            self.wake_head();
        }
    }

    /// Wakes one writer, or all the readers before the next.
    #[cold]
    fn wake_head(&self) {
        let mut queue = self.queue.lock();
        let count = queue.iter().take_while(|waiter| waiter.is_shared).count().max(1).min(queue.len());
        let woken = Vec::from_iter(queue.drain(..count));
        if queue.is_empty() {
            self.state.fetch_and(!QUEUED, Relaxed);
        }
        drop(queue);
        woken.iter().for_each(|waiter| waiter.wake());
    }
}

// SAFETY: `taken` admits a writer only when there is no holder.
#[cfg(not(loom))]
unsafe impl lock_api::RawMutex for RawLock {
    #[allow(clippy::declare_interior_mutable_const)]
    const INIT: Self = Self::new();
    type GuardMarker = lock_api::GuardSend;

    #[inline]
    fn lock(&self) {
        self.take(false);
    }

    #[inline]
    fn try_lock(&self) -> bool {
        self.try_take(false, false)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.give_back(false);
    }
}

// SAFETY: as above, and it admits a reader only when there is no writer.
#[cfg(not(loom))]
unsafe impl lock_api::RawRwLock for RawLock {
    #[allow(clippy::declare_interior_mutable_const)]
    const INIT: Self = Self::new();
    type GuardMarker = lock_api::GuardSend;

    #[inline]
    fn lock_shared(&self) {
        self.take(true);
    }

    #[inline]
    fn try_lock_shared(&self) -> bool {
        self.try_take(true, false)
    }

    #[inline]
    unsafe fn unlock_shared(&self) {
        self.give_back(true);
    }

    #[inline]
    fn lock_exclusive(&self) {
        self.take(false);
    }

    #[inline]
    fn try_lock_exclusive(&self) -> bool {
        self.try_take(false, false)
    }

    #[inline]
    unsafe fn unlock_exclusive(&self) {
        self.give_back(false);
    }
}
