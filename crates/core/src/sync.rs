//! The atomics and locks in use, which `--cfg loom` swaps for the model checker's.

#[cfg(not(loom))]
pub use core::{
    hint::spin_loop as pause,
    sync::atomic::{AtomicU64, fence},
};
#[cfg(all(feature = "std", not(loom)))]
use std::sync as sleeping;

#[cfg(loom)]
use loom::sync as sleeping;
#[cfg(loom)]
pub use loom::sync::atomic::fence;
#[cfg(any(feature = "std", loom))]
pub use sleeping::MutexGuard;
#[cfg(not(any(feature = "std", loom)))]
pub use spin::mutex::{SpinMutex as Mutex, SpinMutexGuard as MutexGuard};

/// A `const fn`, except under loom, whose atomics and locks cannot be made in one.
macro_rules! constructor {
    ($(#[$doc:meta])* pub fn $($rest:tt)*) => {
        $(#[$doc])*
        #[cfg(not(loom))]
        pub const fn $($rest)*
        $(#[$doc])*
        #[cfg(loom)]
        pub fn $($rest)*
    };
}
pub(crate) use constructor;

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

    /// loom gives `SeqCst` its meaning on fences alone. On x86, every swap is one.
    #[track_caller]
    pub fn swap(&self, value: u64, order: core::sync::atomic::Ordering) -> u64 {
        let old = self.0.swap(value, order);
        (order == core::sync::atomic::Ordering::SeqCst).then(|| fence(order));
        old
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

/// A lock that sleeps, with the signature of the spin lock that SGX has to use. With more threads than cores, those
/// that spin keep the holder from running.
#[cfg(any(feature = "std", loom))]
pub struct Mutex<T>(sleeping::Mutex<T>);

#[cfg(any(feature = "std", loom))]
impl<T> Mutex<T> {
    constructor! {
        /// Wraps `value`.
        pub fn new(value: T) -> Self {
            Self(sleeping::Mutex::new(value))
        }
    }

    /// Waits for the lock. After a panic the enclave has ended, and its state only has to be dropped.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// Takes about so many cycles. A PAUSE is too coarse for a wait of under 100 ns.
#[inline(never)]
pub fn delay(cycles: u32) {
    (0..cycles).for_each(|cycle| _ = core::hint::black_box(cycle));
}
