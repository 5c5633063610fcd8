//! Sets glibc's allocator up for a jail, and gives its free memory back. With another C library, this does nothing.

#![cfg_attr(not(target_env = "gnu"), allow(unused))]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;

use nix::libc;

use crate::lock;

/// The address space that glibc sets aside for each arena but the first.
const ARENA: usize = 64 << 20;
/// With these, a large message reuses the pages of the last.
const MMAP_THRESHOLD: i32 = 32 << 20;
const TRIM_THRESHOLD: i32 = 128 << 20;

/// Too large for a thread's cache of blocks, which may hold those of other arenas.
const HANDLE: usize = 2048;

/// The addresses of blocks of that size, one from each thread's arena.
static HANDLES: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// For before there is a second thread. So many `threads` get an arena, and so a lock, of their own, and later ones
/// share those in turn. The arenas come on top of `memory_limit`, and so are kept to a quarter of it.
pub fn configure(threads: usize, memory_limit: usize) {
    #[cfg(target_env = "gnu")]
    for (setting, value) in [
        (libc::M_ARENA_MAX, 1 + threads.min(memory_limit / 4 / ARENA) as i32),
        (libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD),
        (libc::M_TRIM_THRESHOLD, TRIM_THRESHOLD),
    ] {
        // SAFETY: this changes only where later allocations come from.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Gives the calling thread its arena now, whichever allocator Rust uses.
pub fn join_arena() {
    // SAFETY: the layout is not empty.
    let handle = unsafe { System.alloc(Layout::new::<[u8; HANDLE]>()) };
    lock(&HANDLES).extend((!handle.is_null()).then_some(handle as usize));
}

/// Gives the free pages back to the kernel. The first time, glibc reads a file, so that has to be before the filter.
pub fn trim() {
    // SAFETY: the handles came from `malloc`, and each is replaced when it moves. Memory in use is not touched.
    #[cfg(target_env = "gnu")]
    unsafe {
        // `malloc_trim` leaves the end of every arena but the first. That goes back only when a large block is
        // freed there, which `realloc` can do from any thread.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 0);
        for handle in lock(&HANDLES).iter_mut() {
            for size in [512 << 10, HANDLE] {
                let moved = libc::realloc(*handle as *mut _, size);
                *handle = if moved.is_null() { *handle } else { moved as usize };
            }
        }
        libc::mallopt(libc::M_TRIM_THRESHOLD, TRIM_THRESHOLD);
        libc::malloc_trim(0);
    }
}
