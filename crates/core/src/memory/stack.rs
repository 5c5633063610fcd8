//! Where the current thread's stack ends. It grows downwards.

#![allow(unsafe_code)]

use core::ops::Range;

use spin::Once;

static BOUNDS: Once<fn() -> Range<usize>> = Once::new();

/// Declares how to find the addresses of a thread's stack, where there is no C library to ask.
pub fn set_bounds(bounds: fn() -> Range<usize>) {
    BOUNDS.call_once(|| bounds);
}

/// About the lowest address that is in use.
#[inline(always)]
pub fn position() -> usize {
    if cfg!(miri) {
        return usize::MAX;
    }
    let position;
    // SAFETY: the instruction only copies a register.
    unsafe { core::arch::asm!("mov {0}, rsp", out(reg) position, options(nomem, nostack, preserves_flags)) };
    position
}

/// What is left to the code around a value: its visitor, the allocator, an error's text and a signal.
pub const SPARE: usize = 16 << 10;

/// Whether no more than [`SPARE`] is left.
#[inline(never)]
pub fn is_low() -> bool {
    end().is_some_and(|end| position() < end + SPARE)
}

/// The lowest address that may be used, unless the thread runs on a stack that it was not started with.
/// A thread's first call makes system calls, so a jail's threads make it before they are confined.
pub fn end() -> Option<usize> {
    let bounds = BOUNDS.get().map_or_else(from_the_c_library, |bounds| bounds());
    bounds.contains(&position()).then_some(bounds.start)
}

#[cfg(all(any(feature = "std", test), not(miri)))]
fn from_the_c_library() -> Range<usize> {
    /// glibc's and musl's `pthread_attr_t` have 56 bytes.
    type Attributes = [u64; 8];
    extern "C" {
        fn pthread_self() -> usize;
        fn pthread_getattr_np(thread: usize, attributes: *mut Attributes) -> i32;
        fn pthread_attr_getstack(attributes: *const Attributes, start: *mut usize, len: *mut usize) -> i32;
        fn pthread_attr_destroy(attributes: *mut Attributes) -> i32;
    }
    std::thread_local!(static KNOWN: (usize, usize) = {
        let (mut attributes, mut start, mut len) = (Attributes::default(), 0, 0);
        // SAFETY: each pointer is to a local of the right size, and the attributes are used only once they are made.
        unsafe {
            if pthread_getattr_np(pthread_self(), &mut attributes) == 0 {
                pthread_attr_getstack(&attributes, &mut start, &mut len);
                pthread_attr_destroy(&mut attributes);
            }
        }
        (start, start + len)
    });
    KNOWN.with(|&(start, end)| start..end)
}

#[cfg(not(all(any(feature = "std", test), not(miri))))]
fn from_the_c_library() -> Range<usize> {
    0..0
}
