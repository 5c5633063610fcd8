//! What each system call gets.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use enclave_calls::{Ending, Route};
use nix::libc::{self, c_int, c_long};
use nix::sys::signal::{SigHandler, Signal, signal};

use crate::inmate::Argument::{self, Number, Page, Text};
use crate::inmate::{InmateProxy, assert_forbidden, backend, launch};

/// Each call fails with its errno and is counted. Under the strict rule, it ends the jail.
#[track_caller]
fn assert_refused(errno: c_int, calls: &[(c_long, &[Argument])]) {
    let inmate = launch();
    for &(number, arguments) in calls {
        assert_eq!(inmate.system_call(number, arguments.to_vec()), Ok(-c_long::from(errno)), "{number}");
        let strict = InmateProxy::launch(backend().strict_syscalls(true)).unwrap();
        let error = strict.system_call(number, arguments.to_vec()).unwrap_err();
        assert_eq!(error.ending(), Some(&Ending::ForbiddenSyscall { number: number as u32 }));
    }
    assert_eq!(inmate.stats().refused_syscalls.values().sum::<u64>(), calls.len() as u64);
}

fn flags(flags: i32) -> Argument {
    Number(flags.into())
}

#[test]
fn there_are_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let (path, create) =
        (|| Text(folder.path().join("made").display().to_string()), flags(libc::O_CREAT | libc::O_RDWR));
    assert_refused(
        libc::ENOENT,
        &[
            (libc::SYS_open, &[path(), create.clone()]),
            (libc::SYS_openat, &[flags(libc::AT_FDCWD), path(), create]),
            (libc::SYS_openat2, &[flags(libc::AT_FDCWD), path(), Page, Number(24)]),
            (libc::SYS_mkdir, &[path()]),
            (libc::SYS_stat, &[Text("/".into()), Page]),
        ],
    );
    assert_refused(
        libc::ENOSYS,
        &[
            (libc::SYS_memfd_create, &[Text("made".into())]),
            (libc::SYS_io_uring_setup, &[Number(1), Page]),
            (100_000, &[]),
        ],
    );
    assert_refused(
        libc::EBADF,
        &[
            (libc::SYS_write, &[Number(3), Page, Number(1)]),
            (libc::SYS_dup, &[Number(1)]),
            (libc::SYS_close, &[Number(1)]),
        ],
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn there_is_no_network() {
    let (local, stream) = (|| flags(libc::AF_UNIX), || flags(libc::SOCK_STREAM));
    assert_refused(
        libc::EAFNOSUPPORT,
        &[
            (libc::SYS_socket, &[local(), stream()]),
            (libc::SYS_socket, &[flags(libc::AF_INET), stream()]),
            (libc::SYS_socketpair, &[local(), stream(), Number(0), Page]),
        ],
    );
}

#[test]
fn no_process_starts() {
    assert_refused(
        libc::ENOSYS,
        &[(libc::SYS_fork, &[]), (libc::SYS_clone, &[flags(libc::SIGCHLD)]), (libc::SYS_clone3, &[Page, Number(64)])],
    );
    assert_forbidden(&[(libc::SYS_execve, &[Text("/bin/true".into()), Page, Page])]);
    let error = launch().system_call(libc::SYS_execve, vec![]).unwrap_err();
    assert!(error.to_string().contains("system call 59 (execve)"), "{error}");
}

#[test]
fn harmless_calls_work_under_the_strict_rule_too() {
    let inmate = InmateProxy::launch(backend().strict_syscalls(true)).unwrap();
    let calls: [(c_long, &[Argument], c_long); 8] = [
        (libc::SYS_nanosleep, &[Page], 0),
        (libc::SYS_poll, &[Number(0), Number(0), Number(1)], 0),
        (libc::SYS_read, &[Number(0), Page, Number(1)], 0),
        (libc::SYS_prlimit64, &[Number(0), Number(libc::RLIMIT_AS.into()), Number(0), Page], 0),
        (libc::SYS_uname, &[Page], 0),
        (libc::SYS_sysinfo, &[Page], 0),
        (libc::SYS_sched_getaffinity, &[Number(0), Number(128), Page], 8),
        (libc::SYS_getuid, &[], 65534),
    ];
    for (number, arguments, result) in calls {
        assert_eq!(inmate.system_call(number, arguments.to_vec()), Ok(result), "{number}");
    }
}

#[test]
fn reaching_for_the_host_ends_the_jail() {
    static SIGNALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: i32) {
        SIGNALLED.store(true, SeqCst);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { signal(Signal::SIGUSR1, SigHandler::Handler(note)) }.unwrap();
    let (host, user) = (|| Number(std::process::id().into()), || flags(libc::SIGUSR1));
    assert_forbidden(&[
        (libc::SYS_kill, &[host(), user()]),
        (libc::SYS_tkill, &[host(), user()]),
        (libc::SYS_tgkill, &[host(), host(), user()]),
        (libc::SYS_pidfd_send_signal, &[Number(3), user()]),
        (libc::SYS_process_vm_readv, &[host(), Page, Number(0), Page, Number(0)]),
        (libc::SYS_ptrace, &[Number(libc::PTRACE_PEEKDATA.into()), host()]),
    ]);
    assert_refused(
        libc::ENOSYS,
        &[(libc::SYS_pidfd_open, &[host()]), (libc::SYS_futex, &[Page, flags(libc::FUTEX_TRYLOCK_PI)])],
    );
    assert_refused(libc::ESRCH, &[(libc::SYS_kill, &[host(), Number(0)])]);
    assert_refused(libc::EPERM, &[(libc::SYS_prlimit64, &[host(), Number(libc::RLIMIT_AS.into()), Number(0), Page])]);
    assert!(!SIGNALLED.load(SeqCst));
}

#[test]
fn mapping_executable_memory_ends_the_jail() {
    let (code, private) =
        (|| flags(libc::PROT_READ | libc::PROT_EXEC), || flags(libc::MAP_PRIVATE | libc::MAP_ANONYMOUS));
    assert_forbidden(&[
        (libc::SYS_mmap, &[Number(0), Number(4096), code(), private(), Number(-1)]),
        (libc::SYS_mprotect, &[Page, Number(4096), code()]),
        (libc::SYS_pkey_mprotect, &[Page, Number(4096), code(), Number(-1)]),
        (libc::SYS_personality, &[flags(libc::READ_IMPLIES_EXEC)]),
    ]);
    let data = vec![Number(0), Number(4096), flags(libc::PROT_READ), private(), Number(-1)];
    assert!(launch().system_call(libc::SYS_mmap, data).unwrap() > 0);
}

#[test]
fn the_jail_may_map_the_state_of_getrandom_but_no_huge_pages() {
    let mapping =
        |kind| vec![Number(0), Number(4096), flags(libc::PROT_READ), flags(kind | libc::MAP_ANONYMOUS), Number(-1)];
    // An older kernel refuses it, which the jail survives.
    assert!(launch().system_call(libc::SYS_mmap, mapping(libc::MAP_DROPPABLE)).is_ok());
    assert_refused(
        libc::ENOMEM,
        &[
            (libc::SYS_mmap, &mapping(libc::MAP_PRIVATE | libc::MAP_HUGETLB)),
            (libc::SYS_mmap, &mapping(libc::MAP_SHARED)),
        ],
    );
}

#[test]
fn the_jail_cannot_queue_signals_for_itself() {
    let inmate = launch();
    let jail = || Number(inmate.jail_id().unwrap().into());
    let error = inmate.system_call(libc::SYS_tgkill, vec![jail(), jail(), flags(libc::SIGRTMAX())]).unwrap_err();
    assert_eq!(error.ending(), Some(&Ending::Killed { signal: libc::SIGRTMAX() }));
}

#[test]
fn the_jail_cannot_loosen_itself() {
    const X32: c_long = 0x4000_0000;
    assert_refused(
        libc::EINVAL,
        &[
            (libc::SYS_prctl, &[flags(libc::PR_SET_PDEATHSIG), Number(0)]),
            (libc::SYS_rt_sigaction, &[flags(libc::SIGSYS), Page, Number(0), Number(8)]),
        ],
    );
    // The second pointer's low half is null.
    let limit = |new| [Number(0), Number(libc::RLIMIT_AS.into()), new];
    assert_refused(libc::EPERM, &[(libc::SYS_prlimit64, &limit(Page)), (libc::SYS_prlimit64, &limit(Number(1 << 32)))]);
    assert_forbidden(&[(libc::SYS_getpid | X32, &[])]);
    // A kernel without the 32-bit gate answers it with a fault.
    assert!(matches!(launch().legacy_call().unwrap_err().ending(), Some(Ending::Killed { .. })));
}

#[test]
fn a_thread_that_blocks_every_signal_gets_the_same_answers() {
    let deaf = InmateProxy::launch(backend().threads(1).workers(0).route(Route::Ordinary)).unwrap();
    deaf.block_signals().unwrap();
    assert_eq!(deaf.system_call(libc::SYS_fork, vec![]), Ok(-c_long::from(libc::ENOSYS)));
    let error = deaf.system_call(libc::SYS_ptrace, vec![]).unwrap_err();
    assert_eq!(error.ending(), Some(&Ending::ForbiddenSyscall { number: libc::SYS_ptrace as u32 }));
}
