//! The heap that one message may take: twice the message limit, its own bytes included.

use core::mem::{needs_drop, size_of};

use super::error::{Done, WireError};
use crate::error::Failure;
use crate::memory::heap::Promise;
use crate::rare::Rare;

/// What a message may spend before the heap is asked. The heap keeps room for that much on every thread.
const FIRST_GRANT: usize = 16 << 10;
/// What the heap is asked for besides what is needed at the moment.
const GRANT: usize = 128 << 10;

/// Is charged for memory before that is allocated.
pub struct Budget {
    /// What can be spent without a further look.
    left: usize,
    /// What has been spent, and `left`.
    granted: usize,
    limit: usize,
    promise: Rare<Promise>,
}

impl Budget {
    /// For a message that has `held` bytes already.
    #[inline]
    pub fn new(limit: usize, held: usize) -> Self {
        let left = limit.saturating_mul(2).saturating_sub(held).min(FIRST_GRANT);
        Self { left, granted: held + left, limit, promise: Rare::default() }
    }

    /// Fails if the limit or the heap has no room for so many more bytes.
    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Done {
        match self.left.checked_sub(bytes) {
            Some(left) => self.left = left,
            None => self.ask_for(bytes)?,
        }
        Ok(())
    }

    /// For memory that has been freed again.
    #[inline]
    pub(super) fn refund(&mut self, bytes: usize) {
        self.left += bytes;
    }

    /// Whether the limit leaves room for so many more bytes, and the heap has been asked or need not be.
    #[inline]
    pub(super) fn can_afford(&self, bytes: usize) -> bool {
        bytes <= self.left
            || (self.granted.saturating_add(bytes) <= self.most() && crate::memory::heap::has_room(bytes))
    }

    fn most(&self) -> usize {
        self.limit.saturating_mul(2)
    }

    #[cold]
    fn ask_for(&mut self, bytes: usize) -> Result<(), WireError> {
        let needed = (self.granted - self.left).saturating_add(bytes);
        if needed > self.most() {
            return Err(Failure::TooLarge { size: needed as u64, limit: self.limit as u64 }.into());
        }
        let (granted, held) = (needed.saturating_add(GRANT).min(self.most()), self.granted);
        if !self.promise.get_or_insert_with(|| Promise::new(held)).extend(granted - held) {
            return Err(Failure::NoMemory { size: needed as u64 }.into());
        }
        (self.granted, self.left) = (granted, granted - needed);
        Ok(())
    }
}

/// The cost of one allocation, with the allocator's header and rounding.
#[inline]
pub fn block(size: usize) -> usize {
    if size == 0 { 0 } else { size.saturating_add(24) }
}

/// The most that a collection takes for `count` keys or values of `size` bytes, if it is not known which collection
/// it is. A B-tree's node has 11 places and is at least 5 full. A hash table is at least 7/16 full, and holds its old
/// half while it grows; a vector that doubles takes less than that.
#[inline]
pub fn collection(count: usize, size: usize) -> usize {
    (count * 7 / 2).max(11).saturating_mul(size + 2).saturating_add(64)
}

/// The size of the largest value that a place of type `T` can hold in itself. serde does not show a `Box`: it shows
/// the type of a field, and then the type that a visitor makes. If that is larger, it has a block of its own.
#[inline]
pub fn room_in<T>() -> u32 {
    match size_of::<T>() {
        _ if !needs_drop::<T>() => u32::MAX,
        // It may be a pointer to something smaller than itself.
        0..=16 => 0,
        size => size.min(u32::MAX as usize) as u32,
    }
}
