//! The room in a heap of a fixed size, as an SGX image has. Any other heap always has room.

use alloc::vec::Vec;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

const UNBOUNDED: usize = usize::MAX;
/// What messages leave free, so that small allocations which cannot fail, such as an error's, find room.
const HEADROOM: usize = 1 << 20;
/// From this size on, free bytes may not be enough: a block has to be in one piece.
const LARGE_BLOCK: usize = 256 << 10;

/// The bytes that messages may fill the heap to.
static USABLE: AtomicUsize = AtomicUsize::new(UNBOUNDED);
static USED: AtomicUsize = AtomicUsize::new(0);
static PROMISED: AtomicUsize = AtomicUsize::new(0);

/// Declares the size of the heap.
pub fn set_size(bytes: usize) {
    USABLE.store(bytes - HEADROOM.min(bytes / 8), Relaxed);
}

/// For the allocator to call when it has handed out so many bytes, or with a negative number, got them back.
#[inline]
pub fn note_use(bytes: isize) {
    USED.fetch_add(bytes as usize, Relaxed);
}

/// Whether so many more bytes may be allocated now.
#[inline]
pub fn has_room(bytes: usize) -> bool {
    USED.load(Relaxed).saturating_add(bytes) <= USABLE.load(Relaxed)
}

/// Room for allocations that cannot fail, and that are yet to be made. Other promises leave it alone.
pub struct Promise {
    used_at_start: usize,
    bytes: usize,
}

impl Promise {
    /// Promises nothing yet. The holder has `held` bytes already, which counts if the allocator does not.
    pub fn new(held: usize) -> Self {
        Self { used_at_start: USED.load(Relaxed).max(held), bytes: 0 }
    }

    /// Adds `more` bytes, and says whether there is room for them.
    pub fn extend(&mut self, more: usize) -> bool {
        let usable = USABLE.load(Relaxed);
        if usable == UNBOUNDED {
            return true;
        } else if !has_room(more) {
            return false;
        }
        self.bytes += more;
        let fits = self.used_at_start + PROMISED.fetch_add(more, Relaxed) + more <= usable;
        // Without `black_box`, the compiler may drop a block that is never used, and take it to have fitted.
        let mut block = Vec::<u8>::new();
        fits && (more < LARGE_BLOCK || core::hint::black_box(&mut block).try_reserve_exact(more).is_ok())
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if self.bytes != 0 {
            PROMISED.fetch_sub(self.bytes, Relaxed);
        }
    }
}
