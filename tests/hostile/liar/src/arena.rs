//! Shared memory with a view for each side, between pages that fault.

#![allow(unsafe_code)]

use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::boundary::layout::VERSION;
use enclave_calls_core::boundary::{Geometry, Region};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use crate::MESSAGE_LIMIT;

const GEOMETRY: Geometry = Geometry([2, 2]);
const GUARD_BYTES: usize = 1 << 20;

/// Whose view.
#[derive(Clone, Copy)]
pub enum View {
    /// The side under test.
    Honest = 0,
    /// The scripted side.
    Lying = 1,
}

/// A guard, the honest view, a guard, the lying view and a guard.
pub struct Arena(usize);

fn span(views: usize) -> usize {
    views * (GEOMETRY.size() + GUARD_BYTES) + GUARD_BYTES
}

impl Arena {
    /// Memory as a host prepares it.
    pub fn new() -> Arc<Self> {
        let length = |bytes| NonZeroUsize::new(bytes).expect("a region is not empty");
        let file = memfd_create("arena", MFdFlags::MFD_CLOEXEC).expect("memfd_create");
        nix::unistd::ftruncate(&file, GEOMETRY.size() as i64).expect("ftruncate");
        // SAFETY: the kernel picks a free address.
        let start = unsafe { mmap_anonymous(None, length(span(2)), ProtFlags::PROT_NONE, MapFlags::MAP_PRIVATE) };
        let arena = Self(start.expect("mmap").as_ptr() as usize);
        for view in [View::Honest, View::Lying].map(|view| arena.range(view)) {
            let (access, flags) =
                (ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED | MapFlags::MAP_FIXED);
            // SAFETY: this replaces part of the reservation above.
            unsafe { mmap(NonZeroUsize::new(view.start), length(view.len()), access, flags, &file, 0) }.expect("mmap");
        }
        arena.prepare();
        Arc::new(arena)
    }

    /// As [`Arena::new`], but spares a run its page faults if the thread's last arena is free again.
    pub fn reused() -> Arc<Self> {
        thread_local!(static LAST: Arc<Arena> = Arena::new());
        LAST.with(|last| {
            if Arc::strong_count(last) > 1 {
                return Self::new();
            }
            // SAFETY: the view is mapped, and no region points into it.
            unsafe { (last.range(View::Lying).start as *mut u8).write_bytes(0, GEOMETRY.size()) };
            last.prepare();
            last.clone()
        })
    }

    fn prepare(&self) {
        // SAFETY: a view is a mapping of that size, and lives as long as this arena.
        let region = unsafe {
            Region::format(self.range(View::Lying).start, GEOMETRY);
            Region::open(self.range(View::Lying).start, |_, len| len <= GEOMETRY.size(), Box::new(()))
        };
        let control = region.as_ref().expect("the view is a region").control();
        control.settings.version.store(VERSION, Relaxed);
        control.settings.message_limit.store(MESSAGE_LIMIT as u64, Relaxed);
        control.settings.task_limit.store(8, Relaxed);
        control.settings.workers.store(1, Relaxed);
        control.settings.pickup_retries.store(2, Relaxed);
    }

    /// The addresses of a view.
    pub fn range(&self, view: View) -> Range<usize> {
        let start = self.0 + span(view as usize);
        start..start + GEOMETRY.size()
    }

    /// Opens a view, unless the memory no longer describes a region that fits in it.
    pub fn region(self: &Arc<Self>, view: View) -> Option<Region> {
        // SAFETY: only ranges in the view are accepted, and the region keeps the arena alive.
        unsafe { Region::open(self.range(view).start, |_, len| len <= GEOMETRY.size(), Box::new(self.clone())) }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: every region that points into the arena holds it.
        unsafe { munmap(NonNull::new(self.0 as *mut _).expect("a mapping is not at 0"), span(2)) }.expect("munmap");
    }
}
