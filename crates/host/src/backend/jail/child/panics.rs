//! Panics in a jail. One that the enclave's code catches unwinds as anywhere else. Any other ends the jail before a
//! destructor has run, so no lock is released over a half-made update, and no other call goes on.

use std::arch::global_asm;
use std::backtrace::Backtrace;
use std::cell::Cell;
use std::ffi::c_int;
use std::io::{self, Write};

use enclave_calls_core::error::Ending;

use super::exit::exit;
use crate::backend::in_process::{panic_ending, panic_text};

thread_local! {
    static LATEST: Cell<Option<Ending>> = const { Cell::new(None) };
}

/// Prints each panic, and keeps it for [`latest`].
pub fn catch(with_backtrace: bool) {
    if with_backtrace {
        // std reads the symbols from their files when it first prints a backtrace, and keeps them.
        let _ = Backtrace::force_capture().to_string();
    }
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        // Where a panic may not unwind further, core raises another, which says only that.
        if !place.contains("library/core/src/panicking.rs") {
            let _ = LATEST.try_with(|latest| latest.set(Some(panic_ending(panic.payload(), panic.location()))));
        }
        let backtrace = if with_backtrace { Backtrace::force_capture().to_string() } else { String::new() };
        let report = format!("panicked at {place}: {}\n{backtrace}", panic_text(panic.payload()));
        let _ = io::stderr().write_all(report.as_bytes());
    }));
}

/// The panic that this thread is in.
pub fn latest() -> Ending {
    LATEST.try_with(Cell::take).ok().flatten().unwrap_or(Ending::Panicked { message: None })
}

/// Runs `body`, and ends the jail if it panics.
pub fn contain(mut body: &mut dyn FnMut(), _: &dyn Fn(Ending)) {
    type Body<'a> = &'a mut dyn FnMut();
    extern "C-unwind" fn run(body: &mut Body<'_>) {
        body();
    }
    #[allow(improper_ctypes)]
    extern "C" {
        fn enclave_calls_contain(body: &mut Body<'_>, run: extern "C-unwind" fn(&mut Body<'_>));
    }
    // SAFETY: the function below only calls `run(body)`, and lets nothing unwind through it.
    unsafe { enclave_calls_contain(&mut body, run) }
}

// Unwinding has two phases. The first runs no destructor: it asks the personality routine of each frame, innermost
// first, whether that frame catches. So the routine of this frame is asked exactly when nothing inside does.
global_asm!(
    ".pushsection .text.enclave_calls_contain,\"ax\",@progbits",
    ".globl enclave_calls_contain",
    ".hidden enclave_calls_contain",
    ".type enclave_calls_contain,@function",
    "enclave_calls_contain:",
    ".cfi_startproc",
    // The routine's address is stored as four bytes, relative to where they lie.
    ".cfi_personality 0x1b, .Lenclave_calls_personality",
    "push rax",
    ".cfi_adjust_cfa_offset 8",
    "call rsi",
    "pop rax",
    ".cfi_adjust_cfa_offset -8",
    "ret",
    ".cfi_endproc",
    ".Lenclave_calls_personality: jmp [rip + {routine}@GOTPCREL]",
    ".size enclave_calls_contain, . - enclave_calls_contain",
    ".popsection",
    routine = sym on_uncaught,
);

extern "C" fn on_uncaught() -> c_int {
    const FATAL_PHASE1_ERROR: c_int = 3;
    if std::thread::panicking() {
        exit(Some(latest()));
    }
    // It is a C++ exception, whose runtime now prints it and aborts.
    FATAL_PHASE1_ERROR
}
