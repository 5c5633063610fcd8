//! Forks, child processes, signal stacks and the heap.

use std::cell::OnceCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once};

use nix::libc;
use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;

use crate::lock;

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Starts to count forks, and returns [`generation`].
pub fn watch_forks() -> u32 {
    extern "C" fn forked() {
        FORKS.fetch_add(1, Relaxed);
    }
    static WATCH: Once = Once::new();
    // SAFETY: the handler only changes an atomic, which is safe in a forked child.
    WATCH.call_once(|| unsafe { assert_eq!(libc::pthread_atfork(None, None, Some(forked)), 0, "out of memory") });
    generation()
}

/// A number that differs in a forked child.
#[inline]
pub fn generation() -> u32 {
    FORKS.load(Relaxed)
}

/// The id of a child process, until it is reaped and the id may be reused.
#[derive(Default)]
pub struct Child(Mutex<Option<Pid>>);

impl Child {
    pub fn set(&self, id: Option<Pid>) {
        *lock(&self.0) = id;
    }

    pub fn id(&self) -> Option<u32> {
        lock(&self.0).map(|id| id.as_raw() as u32)
    }

    pub fn kill(&self) {
        if let Some(id) = *lock(&self.0) {
            let _ = kill(id, Signal::SIGKILL);
        }
    }
}

/// Whether `thread` is a thread of `process`.
pub fn has_thread(process: Pid, thread: Pid) -> bool {
    // SAFETY: signal 0 is never delivered.
    unsafe { libc::syscall(libc::SYS_tgkill, process.as_raw(), thread.as_raw(), 0) == 0 }
}

/// Gives this thread a stack on which a handler can report that its own stack has overflowed.
pub fn ensure_signal_stack() {
    struct Stack(#[allow(dead_code)] Vec<u8>);
    impl Drop for Stack {
        fn drop(&mut self) {
            let none = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
            // SAFETY: this only stops the kernel from using the memory that is about to be freed.
            unsafe { libc::sigaltstack(&none, std::ptr::null_mut()) };
        }
    }
    thread_local!(static STACK: OnceCell<Stack> = const { OnceCell::new() });
    // A thread that is already exiting goes without.
    let _ = STACK.try_with(|stack| {
        stack.get_or_init(|| {
            let mut memory = Vec::<u8>::with_capacity(64 * 1024);
            let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.capacity() };
            // SAFETY: the memory is used for nothing else, and is withdrawn before it is freed.
            unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) };
            Stack(memory)
        });
    });
}

/// Sets glibc's allocator up for a jail, before there is a second thread. It opens files under /proc and /sys when it
/// makes or shrinks an extra arena. With these thresholds, a large message reuses the pages of the last.
pub fn tame_allocator() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in
        [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 128 << 20)]
    {
        // SAFETY: this changes only where later allocations come from.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Gives the heap's free pages back to the kernel.
pub fn trim_heap() {
    // SAFETY: memory in use is not touched.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}
