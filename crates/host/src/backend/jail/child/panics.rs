//! Panics in a jail. One that the enclave's code catches unwinds as anywhere else. Any other ends the jail before a
//! destructor has run, so no lock is released over a half-made update, and no other call goes on.

use std::arch::global_asm;
use std::backtrace::Backtrace;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::error::Ending;

use super::exit::exit;
use crate::backend::in_process::{panic_ending, panic_text};

thread_local! {
    /// The text and the place of this thread's latest panic.
    static LATEST: Cell<Option<(String, String)>> = const { Cell::new(None) };
}

static PRINTING: AtomicUsize = AtomicUsize::new(0);

/// Prints each panic, and keeps its place, which only a hook is told.
pub fn catch(with_backtrace: bool) {
    if with_backtrace {
        // std reads the symbols from their files when it first prints a backtrace, and keeps them.
        let _ = Backtrace::force_capture().to_string();
    }
    std::panic::set_hook(Box::new(move |panic| {
        let (text, place) =
            (panic_text(panic.payload()), panic.location().map(ToString::to_string).unwrap_or_default());
        PRINTING.fetch_add(1, Relaxed);
        let backtrace = if with_backtrace { Backtrace::force_capture().to_string() } else { String::new() };
        PRINTING.fetch_sub(1, Relaxed);
        let _ = io::stderr().write_all(format!("panicked at {place}: {text}\n{backtrace}").as_bytes());
        // Where a panic may not unwind further, core raises another, which says only that.
        if !place.contains("library/core/src/panicking.rs") {
            let _ = LATEST.try_with(|latest| latest.set(Some((text.into(), place))));
        }
    }));
}

/// Whether some thread is printing a backtrace, for which std looks for files.
pub fn is_printing() -> bool {
    PRINTING.load(Relaxed) != 0
}

fn take_latest() -> Option<(String, String)> {
    LATEST.try_with(Cell::take).ok().flatten()
}

/// The cause, for a thread that aborts because it may not unwind.
pub fn latest() -> Ending {
    take_latest()
        .map_or_else(|| panic_ending("see its output", None), |(text, place)| panic_ending(&text, Some(&place)))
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

extern "C" fn on_uncaught(_version: c_int, _phase: c_int, _class: u64, exception: *mut c_void) -> c_int {
    const FATAL_PHASE1_ERROR: c_int = 3;
    extern "C-unwind" {
        fn _Unwind_RaiseException(exception: *mut c_void) -> c_int;
    }
    // Only a catch yields the payload, so the panic is raised again from here, where nothing has a destructor.
    // SAFETY: the first phase has not changed the exception, and this never returns to it once that is caught.
    let raise = || unsafe { _Unwind_RaiseException(exception) };
    if let Some(Err(payload)) = std::thread::panicking().then(|| catch_unwind(AssertUnwindSafe(raise))) {
        // The hook has not seen a panic that was resumed, or if the enclave's code has set another hook.
        let text = panic_text(&*payload);
        let place = take_latest().filter(|(seen, _)| seen == text).map(|(_, place)| place);
        exit(Some(panic_ending(text, place.as_deref())));
    }
    // It is a C++ exception, whose runtime now prints it and aborts.
    FATAL_PHASE1_ERROR
}
