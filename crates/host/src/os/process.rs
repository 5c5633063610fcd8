//! Forks, child processes, signal stacks and rayon.

use std::cell::OnceCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once};

use nix::libc;
use nix::sys::signal::{Signal, kill};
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

/// The id of a child process. It is forgotten before the child is reaped, after which it may be reused.
#[derive(Default)]
pub struct Child(Mutex<Life>);

#[derive(Clone, Copy, Default)]
enum Life {
    #[default]
    NeverStarted,
    Running(Pid),
    Exited,
}

impl Child {
    pub fn started(&self, id: Pid) {
        *lock(&self.0) = Life::Running(id);
    }

    pub fn exited(&self) {
        *lock(&self.0) = Life::Exited;
    }

    pub fn id(&self) -> Option<u32> {
        let Life::Running(id) = *lock(&self.0) else { return None };
        Some(id.as_raw() as u32)
    }

    /// Says whether there was a child that is now dead, or about to be.
    pub fn kill(&self) -> bool {
        match *lock(&self.0) {
            Life::NeverStarted => false,
            Life::Running(id) => kill(id, Signal::SIGKILL).is_ok(),
            Life::Exited => true,
        }
    }
}

/// Has rayon run this thread's parallel work on this thread. Where it cannot start threads, it would otherwise make
/// its first caller its only worker, and every other caller would wait for that one for ever.
pub fn run_rayon_here() {
    std::mem::forget(rayon_core::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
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
