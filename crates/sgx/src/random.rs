//! The one system call that an image answers. `getrandom` 0.2 makes it, and has no setting that would have it use RDRAND.

use core::arch::x86_64::_rdrand64_step;

const SYS_GETRANDOM: isize = 318;
const EIO: i32 = 5;
const ENOSYS: i32 = 38;
/// Intel's advice: after ten failures in a row, the processor's generator is broken.
const ATTEMPTS: usize = 10;

extern "C" {
    fn __errno() -> *mut i32;
}

// Weak, so that an enclave's own C code can have one.
core::arch::global_asm!(".weak syscall", ".hidden syscall", "syscall: jmp {answer}", answer = sym answer);

// Its errors are printed through glibc's name for a function that the SDK has.
core::arch::global_asm!(
    ".pushsection .text.__xpg_strerror_r,\"ax\",@progbits",
    ".weak __xpg_strerror_r",
    ".hidden __xpg_strerror_r",
    "__xpg_strerror_r: jmp strerror_r",
    ".popsection",
);

/// Every processor with SGX has RDRAND. The SDK's `sgx_read_rand` would not do, as the simulator's may be predictable.
#[target_feature(enable = "rdrand")]
unsafe extern "C" fn answer(number: isize, buffer: *mut u8, len: usize) -> isize {
    let fail = |errno| {
        // SAFETY: the SDK keeps an errno for each thread.
        unsafe { *__errno() = errno };
        -1
    };
    if number != SYS_GETRANDOM {
        return fail(ENOSYS);
    }
    for at in (0..len).step_by(8) {
        let mut word = 0;
        // SAFETY: the caller of `getrandom` gives a buffer of `len` bytes.
        unsafe {
            if !(0..ATTEMPTS).any(|_| _rdrand64_step(&mut word) == 1) {
                return fail(EIO);
            }
            buffer.add(at).copy_from_nonoverlapping(word.to_ne_bytes().as_ptr(), (len - at).min(8));
        }
    }
    len as isize
}
