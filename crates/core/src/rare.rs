//! An `Option` for what a small call never needs.

use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};

/// An `Option` that is nearly always `None`. Dropping it is then one test in line, where the compiler's own glue
/// would be a call, and would keep the owner out of registers.
pub struct Rare<T>(ManuallyDrop<Option<T>>);

impl<T> From<Option<T>> for Rare<T> {
    #[inline(always)]
    fn from(content: Option<T>) -> Self {
        Self(ManuallyDrop::new(content))
    }
}

impl<T> Default for Rare<T> {
    #[inline(always)]
    fn default() -> Self {
        Self(ManuallyDrop::new(None))
    }
}

impl<T> Drop for Rare<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // It takes the value and not a reference, which would also keep the owner in memory.
        #[inline(never)]
        fn discard<T>(_content: T) {}
        if self.is_some() {
            discard(self.take());
        }
    }
}

impl<T> Deref for Rare<T> {
    type Target = Option<T>;

    #[inline(always)]
    fn deref(&self) -> &Option<T> {
        &self.0
    }
}

impl<T> DerefMut for Rare<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Option<T> {
        &mut self.0
    }
}
