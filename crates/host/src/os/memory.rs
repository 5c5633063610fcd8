//! The shared mapping.

use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use enclave_calls_core::boundary::{Geometry, Region};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, munmap};
use nix::sys::resource::{Resource, getrlimit};

pub struct Mapping {
    address: usize,
    len: usize,
}

impl Mapping {
    /// A new region, and the descriptor that a jail maps it from. Its size is sealed: a peer that could shrink it
    /// would kill this process with SIGBUS.
    pub fn create(geometry: Geometry) -> io::Result<(Arc<Self>, OwnedFd)> {
        // The kernel counts the memory as a file, and would kill this process with SIGXFSZ.
        let (most, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        if geometry.size() as u64 > most {
            let advice = "raise `ulimit -f`, or lower `slots` and `threads`";
            return Err(io::Error::other(format!("RLIMIT_FSIZE allows only {most}; {advice}")));
        }
        let file = memfd_create("enclave-calls", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?;
        nix::unistd::ftruncate(&file, geometry.size() as i64)?;
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL))?;
        let mapping = Self::of(&file)?;
        // SAFETY: the file was just given that size, and is mapped whole.
        unsafe { Region::format(mapping.address, geometry) };
        Ok((mapping, file))
    }

    pub fn of(file: impl AsFd) -> io::Result<Arc<Self>> {
        let len =
            NonZeroUsize::new(nix::sys::stat::fstat(&file)?.st_size as usize).ok_or(io::ErrorKind::InvalidInput)?;
        // SAFETY: the kernel picks a free address, so no memory in use changes.
        let start =
            unsafe { mmap(None, len, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED, file, 0) }?;
        Ok(Arc::new(Self { address: start.as_ptr() as usize, len: len.get() }))
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// One side's view of the mapping.
    pub fn region(self: &Arc<Self>) -> io::Result<Region> {
        // SAFETY: only ranges inside the mapping are accepted, and the region keeps the mapping alive.
        let region = unsafe { Region::open(self.address, |_, len| len <= self.len, Box::new(self.clone())) };
        region.ok_or_else(|| io::Error::other("the shared memory is not a region"))
    }

    /// Gives pages back to the kernel. They read as zeros afterwards.
    pub fn release(&self, range: Range<usize>) {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is inside the mapping, whose words may change at any time anyway.
        let _ = unsafe { madvise(self.at(range.start), range.len(), MmapAdvise::MADV_REMOVE) };
    }

    fn at(&self, offset: usize) -> NonNull<c_void> {
        NonNull::new((self.address + offset) as *mut c_void).expect("a mapping is never at address 0")
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every region that points into the mapping holds it.
        let _ = unsafe { munmap(self.at(0), self.len) };
    }
}
