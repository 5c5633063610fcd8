//! Lets a dying jail say why. The report is a courtesy: the kernel enforces the filter whatever runs here.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::OnceLock;

use enclave_calls_core::boundary::Region;
use enclave_calls_core::error::Ending;
use enclave_calls_core::protocol::exit_report;
use nix::libc::{self, siginfo_t, ucontext_t};
use nix::sys::signal::{sigaction, SaFlags, SigAction, SigHandler, SigSet, Signal};

use crate::backend::in_process::panic_ending;
use crate::os::process;

static REGION: OnceLock<Region> = OnceLock::new();

pub fn report_in(region: Region) {
    REGION.get_or_init(|| region);
}

/// Ends the process. It needs no heap for a cause without text, so a signal handler can call it.
pub fn exit(cause: Option<Ending>) -> ! {
    static EXITING: AtomicBool = AtomicBool::new(false);
    // Only the first cause is written, and its thread ends this one too.
    while EXITING.swap(true, SeqCst) {
        std::hint::spin_loop();
    }
    if let Some((cause, region)) = cause.as_ref().zip(REGION.get()) {
        exit_report::write(region.control(), cause);
    }
    // SAFETY: this ends the process without running anything more of it.
    unsafe { libc::_exit(cause.is_some().into()) }
}

pub fn catch() -> io::Result<()> {
    std::panic::set_hook(Box::new(|panic| exit(Some(panic_ending(panic.payload(), panic.location())))));
    process::ensure_signal_stack();
    let action = SigAction::new(SigHandler::SigAction(on_fault), SaFlags::SA_ONSTACK, SigSet::empty());
    for signal in [Signal::SIGSYS, Signal::SIGSEGV] {
        // SAFETY: the handler neither allocates nor locks, and never returns.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}

extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler that was installed with SA_SIGINFO.
    let (address, registers) =
        unsafe { ((*info).si_addr() as usize, &(*context.cast::<ucontext_t>()).uc_mcontext.gregs) };
    let register = |name: c_int| registers[name as usize] as usize;
    let cause = match signal {
        libc::SIGSYS if is_allocation_report(register) => Ending::OutOfMemory,
        libc::SIGSYS => Ending::ForbiddenSyscall { number: register(libc::REG_RAX) as u32 },
        _ if address.abs_diff(register(libc::REG_RSP)) < 64 * 1024 => Ending::StackOverflow,
        _ => Ending::Killed { signal },
    };
    exit(Some(cause));
}

/// Stable Rust has no hook for a failed allocation. It writes a fixed text to standard error, which is trapped.
fn is_allocation_report(register: impl Fn(c_int) -> usize) -> bool {
    const TEXT: &[u8] = b"memory allocation of ";
    let [number, descriptor, text, len] = [libc::REG_RAX, libc::REG_RDI, libc::REG_RSI, libc::REG_RDX].map(register);
    let is_long_complaint = number == libc::SYS_write as usize && descriptor == 2 && len >= TEXT.len();
    // SAFETY: the writer lent these bytes to the kernel. If they are not there, the jail dies of that instead.
    is_long_complaint && unsafe { std::slice::from_raw_parts(text as *const u8, TEXT.len()) } == TEXT
}
