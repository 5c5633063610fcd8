//! futex(2) on the low half of a shared word. The calls are not private, as the word is in two processes.

use std::time::Duration;

use enclave_calls_core::boundary::Word;
use nix::libc::{self, c_int};

/// Sleeps until a wake or the timeout, unless the word has left `value`. It may also return for no reason.
pub fn wait(word: usize, value: u64, timeout: Option<Duration>) {
    let timeout = timeout.map(|left| libc::timespec {
        tv_sec: left.as_secs().min(i32::MAX as u64) as i64,
        tv_nsec: left.subsec_nanos().into(),
    });
    call(word, libc::FUTEX_WAIT, value as u32, timeout.as_ref());
}

/// [`wait`] with no timeout.
pub fn sleep(word: &Word, value: u64) {
    wait(word.address(), value, None);
}

pub fn wake_one(word: usize) {
    call(word, libc::FUTEX_WAKE, 1, None);
}

pub fn wake_all(word: usize) {
    call(word, libc::FUTEX_WAKE, i32::MAX as u32, None);
}

fn call(word: usize, operation: c_int, value: u32, timeout: Option<&libc::timespec>) {
    // SAFETY: these two operations write no memory, and the kernel answers a bad address with EFAULT.
    unsafe {
        libc::syscall(libc::SYS_futex, word, operation, value, timeout.map_or(std::ptr::null(), |t| t as *const _))
    };
}
