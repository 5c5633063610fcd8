//! What a trapped system call gets. None is carried out: it is answered here, fails, or ends the jail.
//!
//! This runs in a signal handler, perhaps while the simulator has swapped the thread's locals for an enclave's.
//! So it takes no lock, allocates nothing and leaves `errno` alone.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};

use enclave_calls_core::error::Ending;
use nix::libc;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use syscalls::Sysno::{self, *};

use super::exit::control;
use super::{loading, panics};
use crate::os::futex;

/// A service manager sends these to every process of a service. What they mean is for the host to decide.
pub const LEFT_TO_THE_HOST: [Signal; 7] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE];

/// The user and the group that a jail takes itself for.
const NOBODY: i64 = 65534;

/// What a jail is told about its machine.
struct Machine {
    names: libc::utsname,
    memory: libc::sysinfo,
    is_strict: bool,
}

static MACHINE: OnceLock<Machine> = OnceLock::new();

pub fn prepare(memory_limit: usize, is_strict: bool) {
    // SAFETY: zeros are valid for both structs, and `uname` only fills its own.
    let (mut names, mut memory): (libc::utsname, libc::sysinfo) = unsafe { std::mem::zeroed() };
    // SAFETY: as above.
    unsafe { libc::uname(&mut names) };
    (names.nodename, names.domainname) = ([0; 65], [0; 65]);
    names.nodename.iter_mut().zip(b"jail").for_each(|(to, &from)| *to = from as _);
    (memory.totalram, memory.freeram, memory.mem_unit, memory.procs) = (memory_limit as _, memory_limit as _, 1, 1);
    MACHINE.get_or_init(|| Machine { names, memory, is_strict });
}

/// The call's result as the kernel would return it, or the cause with which it ends the jail.
///
/// # Safety
/// The pointers among `arguments` are valid for that call.
pub unsafe fn answer(number: u32, arguments: [usize; 4]) -> Result<i64, Ending> {
    const X32: u32 = 0x4000_0000;
    let (call, forbidden) = (Sysno::new(number as usize), Ending::ForbiddenSyscall { number });
    let Some(machine) = MACHINE.get().filter(|_| number < X32) else { return Err(forbidden) };
    if let Some(call) = call {
        // SAFETY: the caller vouches for the pointers.
        if let Some(result) = unsafe { loading::answer(call, arguments).or_else(|| emulate(call, arguments, machine)) }
        {
            return Ok(result);
        } else if let Some(signal) = signal_to_itself(call, arguments) {
            return if is_ignored(signal) { Ok(0) } else { Err(Ending::Killed { signal }) };
        } else if is_dangerous(call, arguments) {
            return Err(forbidden);
        }
    }
    match (panics::is_printing(), machine.is_strict) {
        (true, _) => {}
        (false, true) => return Err(forbidden),
        (false, false) => count(number),
    }
    Ok(-i64::from(call.map_or(libc::ENOSYS, errno_of)))
}

/// Calls that cannot fail on Linux, so that code uses their results unchecked.
///
/// # Safety
/// As for [`answer`].
unsafe fn emulate(call: Sysno, [first, second, third, _]: [usize; 4], machine: &Machine) -> Option<i64> {
    // SAFETY: each pointer is written as the kernel would, for as many bytes.
    unsafe {
        Some(match call {
            getuid | geteuid | getgid | getegid => NOBODY,
            umask => 0o22,
            read | readv if first == 0 => 0,
            uname => put(first, machine.names),
            // `qsort` asks, to see whether a buffer will fit.
            sysinfo => put(first, machine.memory),
            // One core, so that code sizes its pool for no further thread. glibc clears the rest of the set.
            sched_getaffinity if second >= 8 => put(third, 1u64) + 8,
            // glibc blocks every signal around `clone`, and a trap would then kill. No signal comes to a jail but
            // for a fault, so there is nothing to block.
            rt_sigprocmask => put(third, 0u64),
            _ => return None,
        })
    }
}

/// # Safety
/// `address` is null, or valid for a `T`.
unsafe fn put<T>(address: usize, value: T) -> i64 {
    if address != 0 {
        // SAFETY: the caller vouches for it.
        unsafe { (address as *mut T).write_unaligned(value) };
    }
    0
}

fn signal_to_itself(call: Sysno, [first, second, third, _]: [usize; 4]) -> Option<c_int> {
    let signal = match call {
        kill => second,
        tgkill => third,
        _ => return None,
    };
    (first as u32 == std::process::id()).then_some(signal as c_int)
}

fn is_ignored(signal: c_int) -> bool {
    matches!(signal, 0 | libc::SIGCHLD | libc::SIGCONT | libc::SIGURG | libc::SIGWINCH)
        || LEFT_TO_THE_HOST.iter().any(|&ignored| ignored as c_int == signal)
}

/// Calls that only an exploit needs.
fn is_dangerous(call: Sysno, [_, second, third, _]: [usize; 4]) -> bool {
    match call {
        mmap | mprotect | pkey_mprotect => third as c_int & libc::PROT_EXEC != 0,
        // Signal 0 only asks whether a process is there.
        kill | tkill => second as c_int != 0,
        tgkill => third as c_int != 0,
        rt_sigqueueinfo | rt_tgsigqueueinfo | pidfd_send_signal => true,
        execve | execveat | personality | modify_ldt => true,
        ptrace | process_vm_readv | process_vm_writev | process_madvise | pidfd_getfd => true,
        mount | umount2 | fsopen | open_tree | move_mount | pivot_root | chroot | setns | unshare => true,
        bpf | init_module | finit_module | delete_module | kexec_load | kexec_file_load | reboot | iopl | ioperm => {
            true
        }
        _ => false,
    }
}

/// What the call fails with on a machine that has no files, no network and no spare threads.
fn errno_of(call: Sysno) -> c_int {
    match call {
        open | openat | openat2 | creat | stat | lstat | newfstatat | statx | statfs | access | faccessat
        | faccessat2 | readlink | readlinkat | getcwd | chdir | mkdir | mkdirat | rmdir | unlink | unlinkat
        | rename | renameat | renameat2 | link | linkat | symlink | symlinkat | chmod | fchmodat | chown | fchownat
        | truncate | utimensat => libc::ENOENT,
        read | readv | pread64 | write | writev | pwrite64 | close | fstat | fcntl | lseek | dup | dup2 | dup3
        | fsync | fdatasync | ftruncate | flock | getdents64 => libc::EBADF,
        ioctl => libc::ENOTTY,
        socket | socketpair => libc::EAFNOSUPPORT,
        mmap | mlock | mlock2 | mlockall => libc::ENOMEM,
        madvise | prctl | arch_prctl | rt_sigaction | clock_nanosleep => libc::EINVAL,
        prlimit64 | setrlimit | setpriority | sched_setaffinity | sched_setscheduler => libc::EPERM,
        kill | tkill | tgkill => libc::ESRCH,
        // It cannot fail, and says that no alarm was set before.
        alarm => 0,
        wait4 | waitid => libc::ECHILD,
        // With this for `clone`, Rust's error is `Unsupported`, which libraries take to mean a system without threads.
        _ => libc::ENOSYS,
    }
}

fn count(number: u32) {
    let Some(control) = control() else { return };
    let counts = &control.refusals.counts.0;
    if counts[(number as usize).min(counts.len() - 1)].fetch_add(1, Relaxed) == 0 {
        control.refusals.kinds.fetch_add(1, Release);
        // It does not fail, so it leaves `errno` alone.
        futex::wake_one(control.reactor.add().address());
    }
}
