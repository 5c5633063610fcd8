//! The jail's signal handlers: for faults, and for the system calls that the filter traps.

use std::ffi::{c_int, c_void};
use std::io;

use enclave_calls_core::error::Ending;
use nix::libc::{self, siginfo_t, ucontext_t};
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, sigaction};

use super::exit::exit;
use super::{answers, panics};
use crate::os::process;

/// The `si_code` of a SIGSYS that comes from a filter.
const SYS_SECCOMP: c_int = 1;

pub fn catch() -> io::Result<()> {
    process::ensure_signal_stack();
    let handle = |signals: &[Signal], handler| {
        // A trap that comes while SIGSYS is blocked kills without a report, so a handler leaves its own signal open.
        let action = SigAction::new(handler, SaFlags::SA_ONSTACK | SaFlags::SA_NODEFER, SigSet::empty());
        // SAFETY: the handler neither allocates nor locks, unless it ends the process after a panic.
        signals.iter().try_for_each(|&signal| unsafe { sigaction(signal, &action) }.map(drop))
    };
    handle(&answers::LEFT_TO_THE_HOST, SigHandler::SigIgn)?;
    handle(&[SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT], SigHandler::SigAction(on_signal))?;
    Ok(SigSet::empty().thread_set_mask()?)
}

extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler that was installed with SA_SIGINFO.
    let (info, registers) = unsafe { (&*info, &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs) };
    let register = |name: c_int| registers[name as usize] as usize;
    // SAFETY: any bytes will do for an address that is only compared.
    let is_near_the_stack = unsafe { info.si_addr() as usize }.abs_diff(register(libc::REG_RSP)) < 64 * 1024;
    let cause = match signal {
        libc::SIGSYS if info.si_code == SYS_SECCOMP => {
            let arguments = [libc::REG_RDI, libc::REG_RSI, libc::REG_RDX, libc::REG_R10].map(register);
            // SAFETY: the trapped code lent the kernel whatever these point to.
            match unsafe { answers::answer(register(libc::REG_RAX) as u32, arguments) } {
                Ok(result) => return registers[libc::REG_RAX as usize] = result,
                Err(cause) => cause,
            }
        }
        libc::SIGSEGV if is_near_the_stack => Ending::StackOverflow,
        libc::SIGABRT if std::thread::panicking() => panics::latest(),
        _ => Ending::Killed { signal },
    };
    exit(Some(cause));
}
