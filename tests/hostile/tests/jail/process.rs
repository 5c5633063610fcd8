//! What a jail's process holds, and the surroundings that it starts in.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use backends::Kind;
use enclave_calls::Ending;
use hostile::PATIENCE;
use hostile_enclave::{Honest, Mirror, TargetProxy};
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};

use crate::inmate::{Death, HOSTS_DATA, InmateProxy, assert_forbidden, backend, launch};

const NOBODY: u32 = 65534;

/// What the kernel says that the process holds.
fn assert_confined(jail: Option<u32>) {
    let process = format!("/proc/{}", jail.unwrap());
    assert_eq!(fs::read_dir(format!("{process}/fd")).unwrap().count(), 2);
    let [output, errors] = [1, 2].map(|number| fs::read_link(format!("{process}/fd/{number}")).unwrap());
    assert!(output == errors && output.to_str().unwrap().starts_with("pipe:"));
    assert!((0..3).all(|number| fs::read_link(format!("/proc/self/fd/{number}")).unwrap() != output));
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
        return skips::skip("the jail of an SGX image: Intel's SDK is not installed");
    }
    let backend = Kind::SgxSimJail.of("hostile-enclave", Honest).unwrap().launch_timeout(PATIENCE);
    let target = TargetProxy::launch(backend, Mirror).unwrap();
    assert_confined(target.jail_id());
    // One filter for loading, and one for serving.
    let filters = |process: &str| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix("Seccomp_filters:")?.trim().parse::<u32>().ok()).unwrap()
    };
    assert_eq!(filters(&target.jail_id().unwrap().to_string()), filters("self") + 2);
}

#[test]
fn the_jails_memory_is_capped() {
    let inmate = InmateProxy::launch(backend().memory_limit(64 << 20)).unwrap();
    assert_eq!((inmate.can_reserve(32 << 20), inmate.can_reserve(96 << 20)), (Ok(true), Ok(false)));
}

const MARK: &str = "HOSTILE_COPY";

/// Runs this test again, in a copy of this program that `prepare` has set up. True in that copy.
fn is_the_copy(prepare: impl FnOnce(&mut Command)) -> bool {
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in("/tmp").unwrap();
    let copy = folder.path().join("copy");
    // Written by another process: a child that one of our threads forks would inherit the file, and keep it busy.
    assert!(Command::new("install").arg(std::env::current_exe().unwrap()).arg(&copy).status().unwrap().success());
    let mut command = Command::new(copy);
    prepare(&mut command);
    command.args(["--exact", std::thread::current().name().unwrap()]).env(MARK, "1").current_dir("/");
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    false
}

fn assert_jails_work() {
    assert_forbidden(&[(libc::SYS_ptrace, &[])]);
}

#[test]
fn an_unprivileged_user_gets_a_jail() {
    // SAFETY: this only reads the process's credentials.
    let is_root = || unsafe { libc::geteuid() } == 0;
    if is_the_copy(|copy| _ = is_root().then(|| copy.uid(NOBODY).gid(NOBODY))) {
        assert!(!is_root());
        assert_jails_work();
    }
}

#[test]
fn a_jail_works_under_ulimit_caps() {
    let caps = [(Resource::RLIMIT_AS, 2 << 30), (Resource::RLIMIT_NOFILE, 32), (Resource::RLIMIT_STACK, 512 << 10)];
    let cap = move || Ok(caps.into_iter().try_for_each(|(resource, most)| setrlimit(resource, most, most))?);
    // SAFETY: the closure makes system calls and nothing else.
    if is_the_copy(|copy| _ = unsafe { copy.pre_exec(cap) }) {
        assert_jails_work();
        assert_eq!(launch().can_reserve(3 << 30), Ok(false), "the default limit must not raise the cap");
    }
}

#[test]
fn a_jail_starts_after_the_hosts_binary_was_replaced() {
    if is_the_copy(|_| ()) {
        let path = std::env::current_exe().unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, "not a program").unwrap();
        assert_jails_work();
    }
}

#[test]
fn a_jail_ends_with_a_host_that_has_given_up_root() {
    // SAFETY: this only reads the process's credentials.
    if unsafe { libc::geteuid() } != 0 {
        return skips::skip("a host that changes its user: the tests do not run as root");
    }
    let note = tempfile::NamedTempFile::new().unwrap();
    if is_the_copy(|copy| _ = copy.env("JAIL_NOTE", note.path())) {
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

fn assert_launch_fails(cause: &str) {
    let error = InmateProxy::launch(backend()).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_limit_on_the_size_of_files_is_named() {
    let cap = || Ok(setrlimit(Resource::RLIMIT_FSIZE, 32 << 20, 32 << 20)?);
    // SAFETY: the closure makes a system call and nothing else.
    if is_the_copy(|copy| _ = unsafe { copy.pre_exec(cap) }) {
        assert_launch_fails("RLIMIT_FSIZE allows only 33554432");
        assert_eq!(InmateProxy::launch(backend().slots(16)).unwrap().environment(), Ok(0));
    }
}

/// Has `runner` run the command.
fn through(runner: &str, command: &mut Command) {
    let mut outer = Command::new(runner);
    outer.arg(command.get_program());
    *command = outer;
}

#[test]
fn a_start_through_the_dynamic_loader_is_named() {
    if is_the_copy(|copy| through("/lib64/ld-linux-x86-64.so.2", copy)) {
        assert_launch_fails("started through ld.so");
    }
}

#[test]
fn a_jail_works_for_a_host_under_valgrind() {
    if std::env::var_os(MARK).is_none() && Command::new("valgrind").arg("--version").output().is_err() {
        return skips::skip("a host under valgrind: it is not installed");
    }
    if is_the_copy(|copy| through("valgrind", copy)) {
        assert_jails_work();
    }
}

#[test]
fn a_host_that_ignores_sigchld_still_learns_the_cause() {
    if is_the_copy(|_| ()) {
        // SAFETY: this installs no handler.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }.unwrap();
        assert_jails_work();
        let deaths = [
            (Death::Exit(3), Ending::Exited { status: 3 }),
            (Death::DoubleFree, Ending::Killed { signal: libc::SIGABRT }),
            (Death::RawExit(3), Ending::StatusLost),
        ];
        for (death, cause) in deaths {
            assert_eq!(launch().die(death).unwrap_err().ending(), Some(&cause));
        }
        assert!(launch().shutdown(PATIENCE));
    }
}

#[test]
fn a_kernel_that_cannot_confine_the_jail_fails_the_launch() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, TargetArch};
    if is_the_copy(|_| ()) {
        let (rules, missing) = ([(libc::SYS_seccomp, vec![])].into(), SeccompAction::Errno(libc::ENOSYS as u32));
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, missing, TargetArch::x86_64).unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        assert_launch_fails("cannot be confined by seccomp");
    }
}
