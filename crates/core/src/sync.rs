//! The atomics and locks in use, which `--cfg loom` swaps for the model checker's.

#[cfg(not(loom))]
pub use {
    core::hint::spin_loop as pause,
    core::sync::atomic::{fence, AtomicU64},
    spin::mutex::{SpinMutex as Mutex, SpinMutexGuard as MutexGuard},
};

#[cfg(loom)]
pub use loom::sync::{
    atomic::{fence, AtomicU64},
    MutexGuard,
};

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
