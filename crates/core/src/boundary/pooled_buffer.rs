//! Heap buffers for messages. A few are kept between calls, which saves the next message its page faults.

use alloc::vec::Vec;
use core::mem::{self, ManuallyDrop};
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use spin::mutex::SpinMutex;

use crate::error::Failure;
use crate::memory::heap;

/// Up to this size, the allocator is faster.
const TINY: usize = 1024;
/// A buffer up to this size is kept for good.
const MODEST: usize = (1 << 20) + 4096;
/// One up to this size is kept while [`PooledBuffer::keep_large`] says so.
const LARGE: usize = (32 << 20) + 4096;

/// Nobody waits for this lock, which a fork could leave taken: a thread that finds it taken uses the allocator.
static KEPT: SpinMutex<[Vec<u8>; 4]> = SpinMutex::new([Vec::new(), Vec::new(), Vec::new(), Vec::new()]);
static KEEPS_LARGE: AtomicBool = AtomicBool::new(false);

/// Makes room for exactly `more` items whose number the other side chose. Where there is a kernel to ask, a large
/// buffer gets huge pages: faulting it in page by page would take several times as long as filling it.
#[inline]
pub fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<(), Failure> {
    let size = buffer.len().saturating_add(more).saturating_mul(core::mem::size_of::<T>());
    if !heap::has_room(size) || buffer.try_reserve_exact(more).is_err() {
        return Err(Failure::NoMemory { size: size as u64 });
    }
    #[cfg(all(feature = "std", target_os = "linux", not(miri)))]
    if size >= 4 << 20 {
        const HUGE_PAGE: usize = 2 << 20;
        const MADV_HUGEPAGE: i32 = 14;
        extern "C" {
            fn madvise(address: usize, len: usize, advice: i32) -> i32;
        }
        let start = (buffer.as_ptr() as usize).next_multiple_of(HUGE_PAGE);
        // SAFETY: the range is inside the buffer, and this advice changes no content.
        unsafe { madvise(start, (buffer.as_ptr() as usize + size - start) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE) };
    }
    Ok(())
}

/// A vector whose memory is offered for reuse when it is dropped.
#[derive(Default)]
pub struct PooledBuffer(ManuallyDrop<Vec<u8>>);

impl PooledBuffer {
    /// Makes room for `more` bytes, or for `wanted` if it has to allocate.
    #[cold]
    pub fn grow(&mut self, more: usize, wanted: usize) -> Result<(), Failure> {
        let needed = self.len().saturating_add(more);
        let kept = (wanted > TINY).then(|| KEPT.try_lock()).flatten().and_then(|mut kept| {
            kept.iter_mut().filter(|kept| kept.capacity() >= needed).min_by_key(|kept| kept.capacity()).map(mem::take)
        });
        let Some(mut kept) = kept else { return reserve(self, wanted.max(more)) };
        kept.extend_from_slice(self);
        *self = Self(ManuallyDrop::new(kept));
        Ok(())
    }

    /// Makes room for `more` bytes, whose number the other side may have chosen.
    #[inline(always)]
    pub fn reserve(&mut self, more: usize) -> Result<(), Failure> {
        if self.capacity() - self.len() < more {
            return self.grow(more, more.max(self.len()));
        }
        Ok(())
    }

    /// Appends `bytes`. A scalar is copied without a call.
    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.reserve(bytes.len())?;
        match bytes.len() {
            8 => self.extend_from_slice(&bytes[..8]),
            _ => self.extend_from_slice(bytes),
        }
        Ok(())
    }

    /// Says whether large buffers are kept from now on. Whoever turns that on has to turn it off, which frees them.
    pub fn keep_large(keeps: bool) {
        KEEPS_LARGE.store(keeps, Relaxed);
        if let Some(mut kept) = KEPT.try_lock().filter(|_| !keeps) {
            let large =
                [0, 1, 2, 3].map(|index| (kept[index].capacity() > MODEST).then(|| mem::take(&mut kept[index])));
            drop((kept, large));
        }
    }

    #[inline(never)]
    fn offer(&mut self) {
        let mut buffer = mem::take(&mut **self);
        buffer.clear();
        let Some(mut kept) = (buffer.capacity() > TINY).then(|| KEPT.try_lock()).flatten() else { return };
        let most = if KEEPS_LARGE.load(Relaxed) { LARGE } else { MODEST };
        let smallest = kept.iter_mut().min_by_key(|kept| kept.capacity());
        if let Some(smallest) = smallest.filter(|kept| (kept.capacity()..=most).contains(&buffer.capacity())) {
            mem::swap(smallest, &mut buffer);
        }
    }
}

impl Drop for PooledBuffer {
    #[inline(always)]
    fn drop(&mut self) {
        if self.capacity() != 0 {
            self.offer();
        }
    }
}

impl Deref for PooledBuffer {
    type Target = Vec<u8>;

    #[inline(always)]
    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for PooledBuffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}
