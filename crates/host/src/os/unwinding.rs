//! Learning of a panic before it unwinds, and so before a lock is released over a half-made update.
//!
//! Unwinding has two phases. The first runs no destructor: it asks the personality routine of each frame, innermost
//! first, whether that frame catches. So the routine of a frame of ours is asked exactly when nothing inside does.

use std::any::Any;
use std::arch::global_asm;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

type Body<'a> = &'a mut dyn FnMut();
/// It is taken when it is told.
type Observer<'a> = Option<&'a dyn Fn(&(dyn Any + Send))>;

#[allow(improper_ctypes)]
unsafe extern "C-unwind" {
    fn enclave_calls_observe(
        body: &mut Body<'_>,
        run: extern "C-unwind" fn(&mut Body<'_>),
        observer: *mut Observer<'_>,
    );
    fn _Unwind_RaiseException(exception: *mut c_void) -> c_int;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// Runs `body`. A panic that it does not catch is shown to `observer`, and unwinds only after that.
pub fn observe(mut body: Body<'_>, observer: &dyn Fn(&(dyn Any + Send))) {
    extern "C-unwind" fn run(body: &mut Body<'_>) {
        body();
    }
    // SAFETY: the function below only calls `run(body)`, with its last argument on top of its stack.
    unsafe { enclave_calls_observe(&mut body, run, &mut Some(observer)) }
}

global_asm!(
    ".pushsection .text.enclave_calls_observe,\"ax\",@progbits",
    ".globl enclave_calls_observe",
    ".hidden enclave_calls_observe",
    ".type enclave_calls_observe,@function",
    "enclave_calls_observe:",
    ".cfi_startproc",
    // The routine's address is stored as four bytes, relative to where they lie.
    ".cfi_personality 0x1b, .Lenclave_calls_personality",
    "push rdx",
    ".cfi_adjust_cfa_offset 8",
    "call rsi",
    "pop rdx",
    ".cfi_adjust_cfa_offset -8",
    "ret",
    ".cfi_endproc",
    ".Lenclave_calls_personality: jmp [rip + {routine}@GOTPCREL]",
    ".size enclave_calls_observe, . - enclave_calls_observe",
    ".popsection",
    routine = sym on_uncaught,
);

extern "C-unwind" fn on_uncaught(_: c_int, _: c_int, _: u64, exception: *mut c_void, frame: *mut c_void) -> c_int {
    const FATAL_PHASE1_ERROR: c_int = 3;
    const CONTINUE_UNWIND: c_int = 8;
    if !std::thread::panicking() {
        // It is a C++ exception, whose runtime now prints it and aborts.
        return FATAL_PHASE1_ERROR;
    }
    // SAFETY: the unwinder gives the frame's stack pointer at its call, where the observer's address was pushed.
    let observer = unsafe { (**(_Unwind_GetCFA(frame) as *const *mut Observer<'_>)).take() };
    let Some(observer) = observer else { return CONTINUE_UNWIND };
    // Only a catch yields the payload, so the panic is raised again from here, where nothing has a destructor.
    // SAFETY: the first phase has not changed the exception, and this never returns to it once that is caught.
    let raise = || unsafe { _Unwind_RaiseException(exception) };
    let Err(payload) = catch_unwind(AssertUnwindSafe(raise)) else { return FATAL_PHASE1_ERROR };
    observer(&*payload);
    resume_unwind(payload)
}
