//! Counts allocations, in this process and in each jail that it starts.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use conformance_enclave::heap::{note_allocation, note_release};

struct Counting;

#[global_allocator]
static COUNTING: Counting = Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let block = unsafe { System.alloc(layout) };
        if !block.is_null() {
            note_allocation(layout.size());
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note_release(layout.size());
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
