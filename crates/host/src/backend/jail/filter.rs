//! The system calls that a jail may make. Any other ends it.

use std::collections::BTreeMap;

use nix::libc::{self, c_int};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};

/// Confines every thread of this process, for good.
pub fn install() -> Result<(), seccompiler::Error> {
    let filter = SeccompFilter::new(rules()?, SeccompAction::Trap, SeccompAction::Allow, TargetArch::x86_64)?;
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)
}

fn rules() -> Result<BTreeMap<i64, Vec<SeccompRule>>, BackendError> {
    let when = |conditions: &[(u8, SeccompCmpOp, c_int)]| {
        let condition = |(argument, test, value): &(u8, SeccompCmpOp, c_int)| {
            SeccompCondition::new(*argument, SeccompCmpArgLen::Dword, test.clone(), *value as u64)
        };
        SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
    };
    let not_executable = (2, MaskedEq(libc::PROT_EXEC as u64), 0);
    let kind = MaskedEq((libc::MAP_TYPE | libc::MAP_ANONYMOUS | libc::MAP_HUGETLB) as u64);
    // Since version 2.41, glibc keeps the state of `getrandom` in a droppable mapping.
    let mappings = [libc::MAP_PRIVATE, libc::MAP_DROPPABLE]
        .map(|allowed| when(&[not_executable.clone(), (3, kind.clone(), allowed | libc::MAP_ANONYMOUS)]));
    let command = MaskedEq(!(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME) as u32 as u64);
    let futex = [libc::FUTEX_WAIT, libc::FUTEX_WAKE, libc::FUTEX_WAIT_BITSET]
        .map(|allowed| when(&[(1, command.clone(), allowed)]));
    let advice = [libc::MADV_DONTNEED, libc::MADV_FREE, libc::MADV_HUGEPAGE].map(|allowed| when(&[(2, Eq, allowed)]));
    let always = Vec::new;
    Ok(BTreeMap::from([
        // Sleeping and waking, for calls and for `std::sync`. The priority-inheriting commands stay out.
        (libc::SYS_futex, futex.into_iter().collect::<Result<_, _>>()?),
        // The kernel resumes a timed wait this way after the process was stopped.
        (libc::SYS_restart_syscall, always()),
        // The end of a thread, for which glibc blocks signals and Rust withdraws the signal stack, and of the process.
        (libc::SYS_exit, always()),
        (libc::SYS_rt_sigprocmask, always()),
        (libc::SYS_sigaltstack, always()),
        (libc::SYS_exit_group, always()),
        // The heap: private, anonymous, never executable, and capped by RLIMIT_AS.
        (libc::SYS_brk, always()),
        (libc::SYS_mmap, mappings.into_iter().collect::<Result<_, _>>()?),
        (libc::SYS_mprotect, vec![when(&[not_executable])?]),
        (libc::SYS_mremap, always()),
        (libc::SYS_munmap, always()),
        (libc::SYS_madvise, advice.into_iter().collect::<Result<_, _>>()?),
        // `HashMap` and key generation.
        (libc::SYS_getrandom, always()),
        // `Instant`, where the clock has no vDSO, and the back-off in `std::sync::mpsc`.
        (libc::SYS_clock_gettime, always()),
        (libc::SYS_sched_yield, always()),
        // `abort`, which signals this process alone. Other signals could fill the queue that it shares with the
        // host. The SGX runtime also asks for both ids.
        (libc::SYS_getpid, always()),
        (libc::SYS_gettid, always()),
        (libc::SYS_tgkill, vec![when(&[(0, Eq, std::process::id() as c_int), (2, Eq, libc::SIGABRT)])?]),
        // Whether the host is still there.
        (libc::SYS_getppid, always()),
        // The SGX runtime's handler returns to an enclave that deals with its own exception.
        (libc::SYS_rt_sigreturn, always()),
    ]))
}
