//! The system calls that the kernel carries out for a jail. It traps any other, which `answers` then deals with.

use std::collections::BTreeMap;

use nix::libc::{self, c_int, c_long};
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule, TargetArch};

/// Filters add up: once both are installed, a call has to pass both.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// While an SGX image is loaded, which runs its initialisation.
    Loading,
    Serving,
}

/// A test of the argument with this index.
#[derive(Clone, Copy)]
enum Test {
    Is(u8, c_int),
    /// Under the mask, it has the value.
    Masked(u8, c_int, c_int),
    IsNull(u8),
}
use Test::{Is, IsNull, Masked};

/// For each call, the ways in which it is allowed. All the tests of one way have to hold.
#[derive(Default)]
struct Allowed(BTreeMap<c_long, Vec<Vec<Test>>>);

/// Confines every thread of this process, for good.
pub fn install(stage: Stage) -> Result<(), seccompiler::Error> {
    let mut allowed = Allowed::default();
    allowed.for_serving();
    if stage == Stage::Loading {
        allowed.for_loading();
    }
    let condition = |test| match test {
        Is(index, value) => SeccompCondition::new(index, Dword, SeccompCmpOp::Eq, value as u32 as u64),
        Masked(index, mask, value) => {
            SeccompCondition::new(index, Dword, SeccompCmpOp::MaskedEq(mask as u32 as u64), value as u32 as u64)
        }
        IsNull(index) => SeccompCondition::new(index, Qword, SeccompCmpOp::Eq, 0),
    };
    let rule = |tests: Vec<Test>| SeccompRule::new(tests.into_iter().map(condition).collect::<Result<_, _>>()?);
    let mut rules = BTreeMap::new();
    for (call, ways) in allowed.0 {
        // To seccompiler, a call with no rules is always allowed.
        let is_always = ways.iter().any(Vec::is_empty);
        rules.insert(call, ways.into_iter().filter(|_| !is_always).map(rule).collect::<Result<_, _>>()?);
    }
    let filter = SeccompFilter::new(rules, SeccompAction::Trap, SeccompAction::Allow, TargetArch::x86_64)?;
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)
}

const NOT_EXECUTABLE: Test = Masked(2, libc::PROT_EXEC, 0);

fn mapping(kind: c_int) -> Test {
    Masked(3, libc::MAP_TYPE | libc::MAP_ANONYMOUS | libc::MAP_HUGETLB, kind)
}

impl Allowed {
    fn when(&mut self, calls: &[c_long], tests: &[Test]) {
        calls.iter().for_each(|&call| self.0.entry(call).or_default().push(tests.to_vec()));
    }

    fn always(&mut self, calls: &[c_long]) {
        self.when(calls, &[]);
    }

    fn for_serving(&mut self) {
        // Sleeping and waking, for calls and for `std::sync`. The priority-inheriting commands stay out.
        for command in [libc::FUTEX_WAIT, libc::FUTEX_WAKE, libc::FUTEX_WAIT_BITSET] {
            let without_flags = !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
            self.when(&[libc::SYS_futex], &[Masked(1, without_flags, command)]);
        }
        // Sleeping for a time, also in C's way of waiting for no descriptors, and going on after the process was
        // stopped. The clocks that wake a suspended machine stay out.
        self.always(&[libc::SYS_sched_yield, libc::SYS_nanosleep, libc::SYS_restart_syscall]);
        for clock in [libc::CLOCK_REALTIME, libc::CLOCK_MONOTONIC, libc::CLOCK_BOOTTIME] {
            self.when(&[libc::SYS_clock_nanosleep], &[Is(0, clock)]);
        }
        self.when(&[libc::SYS_poll, libc::SYS_ppoll], &[Is(1, 0)]);
        self.when(&[libc::SYS_select, libc::SYS_pselect6], &[Is(0, 0)]);
        // The heap: private, anonymous, never executable, and capped by RLIMIT_AS. Since version 2.41, glibc keeps the
        // state of `getrandom` in a droppable mapping.
        self.always(&[libc::SYS_brk, libc::SYS_mremap, libc::SYS_munmap]);
        for kind in [libc::MAP_PRIVATE, libc::MAP_DROPPABLE] {
            self.when(&[libc::SYS_mmap], &[NOT_EXECUTABLE, mapping(kind | libc::MAP_ANONYMOUS)]);
        }
        self.when(&[libc::SYS_mprotect], &[NOT_EXECUTABLE]);
        for advice in [libc::MADV_DONTNEED, libc::MADV_FREE, libc::MADV_HUGEPAGE] {
            self.when(&[libc::SYS_madvise], &[Is(2, advice)]);
        }
        // The pipe to the host, which is the only descriptor.
        for descriptor in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            self.when(&[libc::SYS_write, libc::SYS_writev], &[Is(0, descriptor)]);
        }
        // `HashMap` and key generation, and the time where the clock has no vDSO.
        self.always(&[libc::SYS_getrandom, libc::SYS_clock_gettime, libc::SYS_clock_getres]);
        self.always(&[libc::SYS_gettimeofday, libc::SYS_time]);
        // Reading this process's own limits and usage. C code does not check these for failure.
        self.when(&[libc::SYS_prlimit64], &[Is(0, 0), IsNull(2)]);
        self.always(&[libc::SYS_getrusage]);
        // `abort`, which signals this process alone. Other signals could fill the queue that it shares with the
        // host. The SGX runtime also asks for both ids, and `getppid` says whether the host is still there.
        self.when(&[libc::SYS_rt_sigprocmask], &[Is(0, libc::SIG_UNBLOCK)]);
        self.when(&[libc::SYS_tgkill], &[Is(0, std::process::id() as c_int), Is(2, libc::SIGABRT)]);
        self.always(&[libc::SYS_getpid, libc::SYS_gettid, libc::SYS_getppid]);
        // The end of a handler, of a thread, whose signal stack is withdrawn, and of the process.
        self.always(&[libc::SYS_rt_sigreturn, libc::SYS_sigaltstack, libc::SYS_exit, libc::SYS_exit_group]);
    }

    /// An image that takes the process over can keep these, so none of them reaches anything but the jail itself
    /// and the SGX driver.
    fn for_loading(&mut self) {
        // The image's file and the driver, which `loading` has opened. Every request to the driver has this type.
        self.always(&[libc::SYS_dup, libc::SYS_fstat, libc::SYS_close]);
        self.when(&[libc::SYS_ioctl], &[Masked(1, 0xff00, 0xa400)]);
        // The image's pages, with its code: anonymous in the simulator, and the driver's on hardware.
        for kind in [libc::MAP_PRIVATE, libc::MAP_SHARED] {
            self.when(&[libc::SYS_mmap], &[mapping(kind)]);
        }
        self.always(&[libc::SYS_mprotect]);
        // The runtime's handlers for faults, and its request for AMX's registers (ARCH_REQ_XCOMP_PERM).
        self.always(&[libc::SYS_rt_sigaction]);
        self.when(&[libc::SYS_arch_prctl], &[Is(0, 0x1023)]);
        // Threads, as glibc makes them: the jail's own, whose number only the image knows, and on SGX2 the runtime's.
        let shared = libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_SIGHAND | libc::CLONE_SYSVSEM;
        let own = libc::CLONE_SETTLS | libc::CLONE_PARENT_SETTID | libc::CLONE_CHILD_CLEARTID;
        self.when(&[libc::SYS_clone], &[Is(0, libc::CLONE_THREAD | shared | own)]);
        self.always(&[libc::SYS_set_robust_list, libc::SYS_rseq]);
        self.when(&[libc::SYS_prctl], &[Is(0, libc::PR_SET_NAME)]);
        self.when(&[libc::SYS_sched_getscheduler], &[Is(0, 0)]);
        self.when(&[libc::SYS_sched_setscheduler], &[Is(0, 0), Is(1, libc::SCHED_BATCH)]);
        // The next filter.
        self.when(&[libc::SYS_prctl], &[Is(0, libc::PR_SET_NO_NEW_PRIVS)]);
        let on_all_threads = [Is(0, libc::SECCOMP_SET_MODE_FILTER as _), Is(1, libc::SECCOMP_FILTER_FLAG_TSYNC as _)];
        self.when(&[libc::SYS_seccomp], &on_all_threads);
    }
}
