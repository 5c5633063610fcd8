//! Locks whose waiters sleep, in an enclave and outside one.
//!
//! All of a lock's state is private. The host is only asked to let a thread sleep and to wake it, so it can delay a
//! waiter, and no more.

mod condvar;
mod queue;
mod raw;

pub use condvar::Condvar;
pub use queue::Parking;
pub use raw::RawLock;

/// Mutual exclusion. `lock` cannot fail: if the enclave ends first, the waiting method never returns, and its caller
/// gets the cause.
#[cfg(not(loom))]
pub type Mutex<T> = lock_api::Mutex<RawLock, T>;
/// The guard of a [`Mutex`].
#[cfg(not(loom))]
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawLock, T>;
/// Many readers, or one writer. New readers wait behind a waiting writer, so a thread must not read twice at once.
#[cfg(not(loom))]
pub type RwLock<T> = lock_api::RwLock<RawLock, T>;
/// A reader's guard of a [`RwLock`].
#[cfg(not(loom))]
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawLock, T>;
/// A writer's guard of a [`RwLock`].
#[cfg(not(loom))]
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawLock, T>;
