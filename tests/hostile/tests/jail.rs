//! The jail keeps its promises.

// The jailed code makes raw system calls, and the test starts copies of itself under limits.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::{self, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use backends::Kind;
use enclave_calls::{Backend, Ending, Route};
use hostile::PATIENCE;
use hostile_enclave::{Honest, Mirror, TargetProxy};
use nix::libc::{self, c_long};
use nix::sys::resource::{setrlimit, Resource};
use nix::sys::signal::{signal, SigHandler, Signal};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Argument {
    Number(i64),
    Text(String),
    /// A page of the jail's own.
    Page,
}
use Argument::{Number, Page, Text};

const NOBODY: u32 = 65534;

/// Set by the host before it launches.
static HOSTS_DATA: AtomicU64 = AtomicU64::new(0);

#[enclave_calls::ecalls]
trait Inmate {
    fn system_call(&self, number: c_long, arguments: Vec<Argument>) -> c_long;
    /// Calls `getpid` through the 32-bit gate, where the numbers differ.
    fn legacy_call(&self);
    fn block_signals(&self);
    fn environment(&self) -> usize;
    fn hosts_data(&self) -> u64;
    fn can_reserve(&self, bytes: usize) -> bool;
}

struct Restless;

impl Inmate for Restless {
    fn system_call(&self, number: c_long, arguments: Vec<Argument>) -> c_long {
        let word = |index| match arguments.get(index) {
            None => 0,
            Some(Number(number)) => *number,
            Some(Text(text)) => CString::new(text.as_str()).unwrap().into_raw() as i64,
            Some(Page) => (vec![0u8; 8192].leak().as_ptr() as usize).next_multiple_of(4096) as i64,
        };
        let [a, b, c, d, e, f] = std::array::from_fn(word);
        // SAFETY: the tests pass calls that the filter refuses, or that touch no memory in use.
        unsafe { libc::syscall(number, a, b, c, d, e, f) }
    }

    fn legacy_call(&self) {
        // SAFETY: the call takes no arguments, and changes only registers that a C function may.
        unsafe { std::arch::asm!("int 0x80", inout("eax") 20 => _, clobber_abi("C")) }
    }

    fn block_signals(&self) {
        nix::sys::signal::SigSet::all().thread_block().unwrap();
    }

    fn environment(&self) -> usize {
        std::env::vars_os().count()
    }

    fn hosts_data(&self) -> u64 {
        HOSTS_DATA.load(SeqCst)
    }

    fn can_reserve(&self, bytes: usize) -> bool {
        let mut heap = Vec::<u8>::new();
        heap.try_reserve_exact(bytes).is_ok() && std::hint::black_box(&heap).capacity() >= bytes
    }
}

fn backend() -> Backend<InmateProxy> {
    Backend::jail(|_| Restless).launch_timeout(PATIENCE)
}

fn launch() -> InmateProxy {
    InmateProxy::launch(backend()).unwrap()
}

/// Each call ends the jail that makes it, and no other.
#[track_caller]
fn assert_forbidden(calls: &[(c_long, &[Argument])]) {
    let neighbour = launch();
    for &(number, arguments) in calls {
        let error = launch().system_call(number, arguments.to_vec()).expect_err(&format!("{number} {arguments:?}"));
        assert_eq!(error.ending(), Some(&Ending::ForbiddenSyscall { number: number as u32 }));
    }
    assert_eq!(neighbour.system_call(libc::SYS_getpid, vec![]), Ok(neighbour.jail_id().unwrap().into()));
}

fn flags(flags: i32) -> Argument {
    Number(flags.into())
}

#[test]
fn opening_a_file_ends_the_jail() {
    let folder = tempfile::tempdir().unwrap();
    let (path, create) =
        (|| Text(folder.path().join("made").display().to_string()), flags(libc::O_CREAT | libc::O_RDWR));
    assert_forbidden(&[
        (libc::SYS_open, &[path(), create.clone()]),
        (libc::SYS_openat, &[flags(libc::AT_FDCWD), path(), create]),
        (libc::SYS_openat2, &[flags(libc::AT_FDCWD), path(), Page, Number(24)]),
        (libc::SYS_mkdir, &[path()]),
        (libc::SYS_memfd_create, &[Text("made".into())]),
        (libc::SYS_io_uring_setup, &[Number(1), Page]),
    ]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn making_a_socket_ends_the_jail() {
    let (local, stream) = (|| flags(libc::AF_UNIX), || flags(libc::SOCK_STREAM));
    assert_forbidden(&[
        (libc::SYS_socket, &[local(), stream()]),
        (libc::SYS_socket, &[flags(libc::AF_INET), stream()]),
        (libc::SYS_socketpair, &[local(), stream(), Number(0), Page]),
    ]);
}

#[test]
fn starting_a_process_ends_the_jail() {
    assert_forbidden(&[
        (libc::SYS_fork, &[]),
        (libc::SYS_clone, &[flags(libc::SIGCHLD)]),
        (libc::SYS_clone3, &[Page, Number(64)]),
        (libc::SYS_execve, &[Text("/bin/true".into()), Page, Page]),
    ]);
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
        (libc::SYS_pidfd_open, &[host()]),
        (libc::SYS_process_vm_readv, &[host(), Page, Number(0), Page, Number(0)]),
        (libc::SYS_ptrace, &[Number(libc::PTRACE_PEEKDATA.into()), host()]),
        (libc::SYS_futex, &[Page, flags(libc::FUTEX_TRYLOCK_PI)]),
    ]);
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
    assert_forbidden(&[(libc::SYS_mmap, &mapping(libc::MAP_PRIVATE | libc::MAP_HUGETLB))]);
}

#[test]
fn the_jail_cannot_queue_signals_for_itself() {
    let inmate = launch();
    let jail = || Number(inmate.jail_id().unwrap().into());
    let error = inmate.system_call(libc::SYS_tgkill, vec![jail(), jail(), flags(libc::SIGRTMAX())]).unwrap_err();
    assert_eq!(error.ending(), Some(&Ending::ForbiddenSyscall { number: libc::SYS_tgkill as u32 }));
}

#[test]
fn the_jail_cannot_loosen_itself() {
    const X32: c_long = 0x4000_0000;
    assert_forbidden(&[
        (libc::SYS_prctl, &[flags(libc::PR_SET_PDEATHSIG), Number(0)]),
        (libc::SYS_prlimit64, &[Number(0), Number(libc::RLIMIT_AS.into()), Page]),
        (libc::SYS_rt_sigaction, &[flags(libc::SIGSYS), Page, Number(0), Number(8)]),
        (libc::SYS_getpid | X32, &[]),
    ]);
    // A kernel without the 32-bit gate answers it with a fault.
    assert!(matches!(launch().legacy_call().unwrap_err().ending(), Some(Ending::Killed { .. })));
    let deaf = InmateProxy::launch(backend().threads(1).workers(0).route(Route::Ordinary)).unwrap();
    deaf.block_signals().unwrap();
    let error = deaf.system_call(libc::SYS_getuid, vec![]).unwrap_err();
    assert_eq!(error.ending(), Some(&Ending::Killed { signal: libc::SIGSYS }));
}

/// What the kernel says that the process holds.
fn assert_confined(jail: Option<u32>) {
    let process = format!("/proc/{}", jail.unwrap());
    assert_eq!(fs::read_dir(format!("{process}/fd")).unwrap().count(), 0);
    assert_eq!(fs::read_to_string(format!("{process}/environ")).unwrap(), "");
    assert_eq!(fs::read_to_string(format!("{process}/coredump_filter")).unwrap(), "00000000\n");
    let maps = fs::read_to_string(format!("{process}/maps")).unwrap();
    let mappings = || maps.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let shared_files: BTreeSet<_> = mappings().filter(|line| line[1].ends_with('s')).map(|line| line[4]).collect();
    assert!(shared_files.len() == 1 && !mappings().any(|line| line[1].contains("wx")), "{maps}");
    let threads: Vec<_> = fs::read_dir(format!("{process}/task")).unwrap().collect();
    assert!(threads.len() > 1);
    for thread in threads {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        assert!(status.contains("Seccomp:\t2") && status.contains("NoNewPrivs:\t1"), "{status}");
    }
}

#[test]
fn the_jail_is_filtered_on_every_thread_and_has_nothing_of_the_hosts() {
    HOSTS_DATA.store(7, SeqCst);
    let inheritable = nix::unistd::dup(tempfile::tempfile().unwrap()).unwrap();
    assert!(std::env::vars_os().count() > 0 && inheritable.as_raw_fd() > 2);
    let inmate = launch();
    assert_eq!((inmate.environment(), inmate.hosts_data()), (Ok(0), Ok(0)));
    assert_confined(inmate.jail_id());
}

#[test]
fn a_jail_with_an_sgx_image_is_as_confined() {
    if !Kind::at_hand().contains(&Kind::SgxSimJail) {
        return hostile::skip("the jail of an SGX image", "Intel's SDK is not installed");
    }
    let backend = Kind::SgxSimJail.of("hostile-enclave", Honest).unwrap().launch_timeout(PATIENCE);
    assert_confined(TargetProxy::launch(backend, Mirror).unwrap().jail_id());
}

#[test]
fn the_jails_memory_is_capped() {
    let inmate = InmateProxy::launch(backend().memory_limit(64 << 20)).unwrap();
    assert_eq!((inmate.can_reserve(32 << 20), inmate.can_reserve(96 << 20)), (Ok(true), Ok(false)));
}

/// Runs the test `name` again, in a copy of this program that `prepare` has set up. True in that copy.
fn is_the_copy(name: &str, prepare: impl FnOnce(&mut Command)) -> bool {
    const MARK: &str = "HOSTILE_COPY";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in("/tmp").unwrap();
    let copy = folder.path().join("copy");
    // Written by another process: a child that one of our threads forks would inherit the file, and keep it busy.
    assert!(Command::new("install").arg(std::env::current_exe().unwrap()).arg(&copy).status().unwrap().success());
    let mut command = Command::new(copy);
    prepare(command.args(["--exact", name]).env(MARK, "1").current_dir("/"));
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    false
}

fn assert_jails_work() {
    assert_forbidden(&[(libc::SYS_getuid, &[])]);
}

#[test]
fn an_unprivileged_user_gets_a_jail() {
    // SAFETY: this only reads the process's credentials.
    let is_root = || unsafe { libc::geteuid() } == 0;
    if is_the_copy("an_unprivileged_user_gets_a_jail", |copy| _ = is_root().then(|| copy.uid(NOBODY).gid(NOBODY))) {
        assert!(!is_root());
        assert_jails_work();
    }
}

#[test]
fn a_jail_works_under_ulimit_caps() {
    let caps = [(Resource::RLIMIT_AS, 2 << 30), (Resource::RLIMIT_NOFILE, 32), (Resource::RLIMIT_STACK, 512 << 10)];
    let cap = move || Ok(caps.into_iter().try_for_each(|(resource, most)| setrlimit(resource, most, most))?);
    // SAFETY: the closure makes system calls and nothing else.
    if is_the_copy("a_jail_works_under_ulimit_caps", |copy| _ = unsafe { copy.pre_exec(cap) }) {
        assert_jails_work();
        assert_eq!(launch().can_reserve(3 << 30), Ok(false), "the default limit must not raise the cap");
    }
}

#[test]
fn a_jail_starts_after_the_hosts_binary_was_replaced() {
    if is_the_copy("a_jail_starts_after_the_hosts_binary_was_replaced", |_| ()) {
        let path = std::env::current_exe().unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, "not a program").unwrap();
        assert_jails_work();
    }
}

#[test]
fn a_jail_ends_with_a_host_that_has_given_up_root() {
    const NAME: &str = "a_jail_ends_with_a_host_that_has_given_up_root";
    // SAFETY: this only reads the process's credentials.
    if unsafe { libc::geteuid() } != 0 {
        return hostile::skip("a host that changes its user", "the tests do not run as root");
    }
    let note = tempfile::NamedTempFile::new().unwrap();
    if is_the_copy(NAME, |copy| _ = copy.env("JAIL_NOTE", note.path())) {
        let inmate = launch();
        fs::write(std::env::var_os("JAIL_NOTE").unwrap(), inmate.jail_id().unwrap().to_string()).unwrap();
        // SAFETY: this changes only the process's credentials.
        assert_eq!(unsafe { libc::setuid(NOBODY) }, 0);
        return std::mem::forget(inmate);
    }
    let (status, start) = (format!("/proc/{}/status", fs::read_to_string(note.path()).unwrap()), Instant::now());
    while fs::read_to_string(&status).is_ok_and(|status| !status.contains("zombie")) {
        assert!(start.elapsed() < PATIENCE, "the jail outlives its host");
        std::thread::sleep(Duration::from_millis(20));
    }
}
