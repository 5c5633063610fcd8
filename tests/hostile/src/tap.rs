//! A second view of a launched enclave's shared memory.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::boundary::{Region, Word};
use nix::libc;

/// Reads and writes what the two sides share. It outlives them.
pub struct Tap {
    address: usize,
    len: usize,
    inode: u64,
}

/// The library's mappings in this process, with the inode of each, by address.
fn mappings() -> Vec<(u64, Range<usize>)> {
    let maps = std::fs::read_to_string("/proc/self/maps").expect("/proc is mounted");
    let parse = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (start, end) = fields[0].split_once('-')?;
        Some((fields[4].parse().ok()?, usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?))
    };
    maps.lines().filter(|line| line.contains("/memfd:enclave-calls")).filter_map(parse).collect()
}

impl Tap {
    /// Runs `launch`, and taps the enclave that it starts. Every launch of the process has to go through here.
    pub fn launch<T>(launch: impl FnOnce() -> T) -> (T, Arc<Self>) {
        static TAPPED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
        let mut tapped = TAPPED.lock().unwrap_or_else(PoisonError::into_inner);
        let launched = launch();
        let new: Vec<_> = mappings().into_iter().filter(|(inode, _)| !tapped.contains(inode)).collect();
        let (inode, start) = new.first().map(|(inode, range)| (*inode, range.start)).expect("an enclave was launched");
        tapped.insert(inode);
        let len = new.iter().map(|(_, range)| range.len()).sum();
        // SAFETY: with an old size of zero, this maps the same pages again at a free address.
        let address = unsafe { libc::mremap(start as *mut _, 0, len, libc::MREMAP_MAYMOVE) };
        assert_ne!(address, libc::MAP_FAILED);
        (launched, Arc::new(Self { address: address as usize, len, inode }))
    }

    /// The parts of the memory.
    pub fn region(self: &Arc<Self>) -> Region {
        // SAFETY: only ranges in the view are accepted, and the region keeps it mapped.
        unsafe { Region::open(self.address, |_, len| len <= self.len, Box::new(self.clone())) }.expect("it is a region")
    }

    /// All of the memory.
    pub fn words(&self) -> &[Word] {
        // SAFETY: the view is mapped and aligned, and any bytes are a word.
        unsafe { std::slice::from_raw_parts(self.address as *const Word, self.len / 8) }
    }

    /// Where `bytes` first occur.
    pub fn find(&self, bytes: &[u8]) -> Option<usize> {
        // SAFETY: both ranges are mapped, and the search keeps to them even if their content changes.
        let found = unsafe { libc::memmem(self.address as *const _, self.len, bytes.as_ptr().cast(), bytes.len()) };
        (found as usize).checked_sub(self.address)
    }

    /// Whether the host has unmapped its own view, which it does when the last of its threads has left.
    pub fn is_released(&self) -> bool {
        mappings().iter().all(|(inode, range)| {
            *inode != self.inode || self.words().as_ptr_range().contains(&(range.start as *const _))
        })
    }

    /// Wakes the host's threads wherever they may wait for the enclave, in the first `slots` slots.
    pub fn wake_host(region: &Region, slots: usize) {
        let wake = |word: &Word| {
            // SAFETY: a wake neither reads nor writes the word.
            unsafe { libc::syscall(libc::SYS_futex, word.address(), libc::FUTEX_WAKE, i32::MAX) };
        };
        let queues = [Direction::Ecall, Direction::Ocall].map(|direction| region.queue(direction));
        for word in queues.iter().flat_map(|queue| &queue.slots()[..slots]).flat_map(|slot| &slot.waits.ends) {
            word.take();
            wake(&word.0);
        }
        for events in [&region.control().reactor, &queues[1].head.fallback] {
            wake(events.add());
        }
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        // SAFETY: every region that points into the view holds it.
        unsafe { libc::munmap(self.address as *mut _, self.len) };
    }
}
