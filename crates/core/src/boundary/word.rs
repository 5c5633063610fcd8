//! The unit of shared memory.

use core::sync::atomic::Ordering;

use super::speculation_fence;
use crate::sync::AtomicU64;

/// Eight bytes that the other side can change at any moment. Every access that it offers is atomic, aligned and
/// eight bytes wide, and none gives a reference to its content.
#[derive(Default)]
#[repr(transparent)]
pub struct Word(AtomicU64);

macro_rules! updates {
    ($($name:ident)*) => {$(
        #[doc = concat!("As `AtomicU64::", stringify!($name), "`.")]
        #[inline(always)]
        pub fn $name(&self, value: u64, order: Ordering) -> u64 {
            self.0.$name(value, order)
        }
    )*};
}

impl Word {
    /// The peer's `N` words at `address`, if they are aligned and `is_shared` accepts their address and length.
    ///
    /// # Safety
    /// A range that `is_shared` accepts is no Rust object of this side, and stays mapped for `'a`.
    pub unsafe fn at<'a, const N: usize>(
        address: usize,
        is_shared: impl Fn(usize, usize) -> bool,
    ) -> Option<&'a [Self; N]> {
        check_range(address, 8 * N, 8, is_shared)?;
        // SAFETY: the range was just checked, and any bytes are a word.
        Some(unsafe { &*(address as *const [Self; N]) })
    }

    /// Reads the word.
    #[inline(always)]
    pub fn load(&self, order: Ordering) -> u64 {
        self.0.load(order)
    }

    /// Writes the word.
    #[inline(always)]
    pub fn store(&self, value: u64, order: Ordering) {
        self.0.store(value, order);
    }

    updates!(swap fetch_add fetch_sub fetch_or fetch_and fetch_max);

    /// Writes `new` if the word holds `expected`, and says whether it did. A failure orders nothing.
    #[inline(always)]
    pub fn replace_if(&self, expected: u64, new: u64, order: Ordering) -> bool {
        self.0.compare_exchange(expected, new, order, Ordering::Relaxed).is_ok()
    }

    /// Where the word is, for a futex call.
    #[inline(always)]
    pub fn address(&self) -> usize {
        self as *const Self as usize
    }
}

/// Accepts a peer's range if it is not null, is aligned, does not wrap around and is wholly shared.
pub(super) fn check_range(
    address: usize,
    len: usize,
    alignment: usize,
    is_shared: impl Fn(usize, usize) -> bool,
) -> Option<()> {
    let is_sound = address != 0 && address % alignment == 0 && address.checked_add(len).is_some();
    (is_sound && is_shared(address, len)).then(speculation_fence)
}
