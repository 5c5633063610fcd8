//! Notices what no caller would: a large allocation, or a panic on one of the library's threads.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The liar has graphs of several full messages, in vectors that double as they grow.
const LARGEST_ALLOWED: usize = 16 * liar::MESSAGE_LIMIT;

static LARGEST: AtomicUsize = AtomicUsize::new(0);
static LIBRARY_PANICKED: AtomicBool = AtomicBool::new(false);

struct Measuring;

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // Printing a backtrace takes megabytes.
        if layout.size() > LARGEST_ALLOWED && !std::thread::panicking() {
            LARGEST.fetch_max(layout.size(), Relaxed);
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

pub fn assert_no_large_allocation() {
    assert_eq!(LARGEST.load(Relaxed), 0, "a lie caused an allocation of that many bytes");
}

/// Checks the time since the first call.
pub fn assert_no_panic_in_the_library() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            LIBRARY_PANICKED
                .fetch_or(std::thread::current().name().is_some_and(|name| name.starts_with("enclave-")), Relaxed);
            print(panic);
        }));
    });
    assert!(!LIBRARY_PANICKED.load(Relaxed), "a thread of the library panicked");
}
