//! Tells the library how large the enclave's heap and stacks are. Intel's trusted runtime and Teaclave's know both.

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

/// The start of `global_data_t`, which the signer fills in. The two runtimes have no function for the heap in common.
#[repr(C)]
struct GlobalData {
    sdk_version: usize,
    enclave_size: usize,
    heap_offset: usize,
    heap_size: usize,
}

extern "C" {
    static g_global_data: GlobalData;
    fn get_thread_data() -> *const ThreadData;
}

/// Declares them, and returns the size of the heap.
pub fn declare() -> usize {
    // SAFETY: it is never written. The read is volatile because the compiler may see its value from before signing.
    let size = unsafe { core::ptr::addr_of!(g_global_data.heap_size).read_volatile() };
    heap::set_size(size);
    stack::set_bounds(bounds);
    size
}

fn bounds() -> Range<usize> {
    // SAFETY: the runtime has set the data up for each thread that is in an ECALL, and these two fields stay as they are.
    unsafe { (*get_thread_data()).stack_limit..(*get_thread_data()).stack_base }
}
