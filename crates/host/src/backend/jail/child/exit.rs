//! How a jail ends, and leaves its cause. The report is a courtesy: the kernel enforces the filter whatever runs here.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use enclave_calls_core::boundary::Region;
use enclave_calls_core::boundary::layout::Control;
use enclave_calls_core::error::Ending;
use enclave_calls_core::protocol::exit_report;
use nix::libc;

static REGION: OnceLock<Region> = OnceLock::new();

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub fn report_in(region: Region) {
    REGION.get_or_init(|| region);
}

pub fn control() -> Option<&'static Control> {
    REGION.get().map(Region::control)
}

/// Ends the process. It needs no heap for a cause without text, so a signal handler can call it.
pub fn exit(cause: Option<Ending>) -> ! {
    static EXITING: AtomicI32 = AtomicI32::new(0);
    let thread = nix::unistd::gettid().as_raw();
    // Only the first cause is written, and its thread ends this one too, unless it has failed at that and is back here.
    while EXITING.compare_exchange(0, thread, SeqCst, SeqCst).is_err_and(|first| first != thread) {
        std::thread::yield_now();
    }
    if let Some((cause, control)) = cause.as_ref().zip(control()) {
        exit_report::write(control, cause);
    }
    // SAFETY: this ends the process without running anything more of it.
    unsafe { libc::_exit(cause.is_some().into()) }
}

/// Has C's `exit` report its status, which a host that ignores SIGCHLD would never learn. Other threads are still in
/// their calls, so the static destructors must not run.
pub fn catch() {
    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        // SAFETY: the stream is glibc's own. Rust's `exit` has flushed Rust's.
        unsafe { libc::fflush(stdout) };
        exit(Some(Ending::Exited { status: status & 0xff }));
    }
    // SAFETY: the handler is a static function, and ignores its argument.
    unsafe { on_exit(exiting, std::ptr::null_mut()) };
}

/// On a pipe, C would hold whole lines back, and lose them in a crash. With a buffer of ours it also makes no `fstat`.
pub fn buffer_lines() {
    let buffer = vec![0; 4096].leak();
    // SAFETY: the buffer is never freed, or used for anything else.
    unsafe { libc::setvbuf(stdout, buffer.as_mut_ptr(), libc::_IOLBF, buffer.len()) };
}

/// Writes an unfinished last line.
pub fn flush() {
    let _ = std::io::stdout().flush();
    // SAFETY: the stream is glibc's own.
    unsafe { libc::fflush(stdout) };
}
