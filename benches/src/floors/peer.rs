//! A bare second process that shares some memory, and runs only during its contender's turn.

use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use nix::libc;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{ForkResult, Pid, fork};

/// Ends the peer's turn when it is sent as a request.
pub const REST: u64 = u64::MAX;
const HEAD_BYTES: usize = 4096;

#[repr(C, align(128))]
pub struct Head {
    /// The one cache line: a turn counter, and a value.
    pub turn: AtomicU64,
    pub value: AtomicU64,
    apart: [u8; 112],
    active: AtomicU32,
}

pub struct Peer {
    memory: std::ptr::NonNull<libc::c_void>,
    len: usize,
    child: Option<Pid>,
    cores: CpuSet,
}

pub fn futex(word: *const u32, operation: libc::c_int, value: u32) {
    // SAFETY: waiting and waking write no memory.
    unsafe { libc::syscall(libc::SYS_futex, word, operation, value, 0usize) };
}

impl Peer {
    /// Forks a process that runs `serve` for each turn. `serve` must not allocate, and returns at [`REST`].
    pub fn start(payload: usize, mut serve: impl FnMut(&Self)) -> Self {
        let (len, access) = (HEAD_BYTES + payload, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE);
        // SAFETY: the kernel picks a free address.
        let memory =
            unsafe { mmap_anonymous(None, NonZeroUsize::new(len).expect("has a head"), access, MapFlags::MAP_SHARED) };
        let cores = sched_getaffinity(Pid::from_raw(0)).expect("this thread exists");
        let mut peer = Self { memory: memory.expect("memory for a floor"), len, child: None, cores };
        // SAFETY: the child only touches memory that exists already, and makes system calls.
        match unsafe { fork() }.expect("a process for a floor") {
            ForkResult::Parent { child } => peer.child = Some(child),
            ForkResult::Child => loop {
                let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
                while peer.head().active.load(Acquire) == 0 {
                    futex(peer.head().active.as_ptr(), libc::FUTEX_WAIT, 0);
                }
                serve(&peer);
                peer.head().turn.store(0, Relaxed);
                peer.head().active.store(0, Release);
            },
        }
        peer
    }

    pub fn head(&self) -> &Head {
        // SAFETY: the mapping starts with a zeroed `Head`, whose fields in use are atomic.
        unsafe { self.memory.cast().as_ref() }
    }

    /// The shared payload. The turn says which process may use it.
    pub fn payload(&self) -> *mut u8 {
        self.memory.as_ptr().cast::<u8>().wrapping_add(HEAD_BYTES)
    }

    /// Starts or ends a turn. If `apart`, the peer runs on another core than this thread.
    pub fn switch(&self, on: bool, apart: bool) {
        let head = self.head();
        if on {
            let mut cores = self.cores;
            if let (true, Some(child), Ok(())) = (apart, self.child, sched_getcpu().and_then(|core| cores.unset(core)))
            {
                let _ = sched_setaffinity(child, &cores);
            }
            head.active.store(1, Release);
            futex(head.active.as_ptr(), libc::FUTEX_WAKE, 1);
        } else {
            head.turn.store(REST, Release);
            futex(head.turn.as_ptr().cast(), libc::FUTEX_WAKE, 1);
            while head.active.load(Acquire) != 0 {
                std::thread::yield_now();
            }
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Some(child) = self.child {
            let _ = kill(child, Signal::SIGKILL).and_then(|()| nix::sys::wait::waitpid(child, None));
        }
        // SAFETY: nothing borrows the mapping any more.
        let _ = unsafe { munmap(self.memory, self.len) };
    }
}
