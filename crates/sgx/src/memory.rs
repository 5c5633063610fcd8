//! Tells the library how large the enclave's heap and stacks are. Intel's trusted runtime knows both.

use core::ops::Range;

use enclave_calls_core::memory::{heap, stack};

/// The start of the SDK's `thread_data_t`. Its entry code uses these offsets too.
#[repr(C)]
struct ThreadData {
    itself: usize,
    last_stack_pointer: usize,
    stack_base: usize,
    stack_limit: usize,
}

extern "C" {
    fn get_heap_size() -> usize;
    fn get_thread_data() -> *const ThreadData;
}

/// Declares them, and returns the size of the heap.
pub fn declare() -> usize {
    // SAFETY: the function only reads the enclave's layout.
    let size = unsafe { get_heap_size() };
    heap::set_size(size);
    stack::set_bounds(bounds);
    size
}

fn bounds() -> Range<usize> {
    // SAFETY: the runtime has set the data up for each thread that is in an ECALL, and these two fields stay as they are.
    unsafe { (*get_thread_data()).stack_limit..(*get_thread_data()).stack_base }
}
