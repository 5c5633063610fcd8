//! The atomics and locks in use, which `--cfg loom` swaps for the model checker's.

#[cfg(not(loom))]
pub use {
    core::hint::spin_loop as pause,
    core::sync::atomic::{fence, AtomicU64},
    spin::mutex::{SpinMutex as Mutex, SpinMutexGuard as MutexGuard},
};

#[cfg(loom)]
pub use loom::sync::{atomic::fence, MutexGuard};

/// loom's atomic, whose stores are swaps. loom leaves a plain store unordered with another thread's earlier swap,
/// even one that read an older value, and so finds lost wake-ups that the memory model rules out.
#[cfg(loom)]
#[derive(Default)]
pub struct AtomicU64(loom::sync::atomic::AtomicU64);

#[cfg(loom)]
impl AtomicU64 {
    /// Starts with `value`.
    pub fn new(value: u64) -> Self {
        Self(value.into())
    }

    /// Stores `value`, and acquires nothing.
    #[track_caller]
    pub fn store(&self, value: u64, order: core::sync::atomic::Ordering) {
        self.0.swap(value, order);
    }
}

#[cfg(loom)]
impl core::ops::Deref for AtomicU64 {
    type Target = loom::sync::atomic::AtomicU64;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// Every spin here is bounded, so the model need not yield in one.
#[cfg(loom)]
pub fn pause() {}

/// loom's mutex, with the signature of a spin lock.
#[cfg(loom)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

#[cfg(loom)]
impl<T> Mutex<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    /// Waits for the lock.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("a panic ends the model")
    }
}
