//! The executable's constructors. The jail takes the process over in one of them, so glibc never gets to the rest.

use std::arch::asm;
use std::ffi::{c_char, c_int};

/// glibc gives each constructor the arguments of `main`.
pub type Constructor = extern "C" fn(c_int, *const *const c_char, *const *const c_char);
pub type MainArguments = (c_int, *const *const c_char, *const *const c_char);

/// Runs the constructors that follow `current`, which has to be an entry of the executable's `.init_array`.
pub fn run_those_after(current: &'static Constructor, (count, values, environment): MainArguments) {
    let (start, end): (*const Constructor, *const Constructor);
    // SAFETY: this only loads two addresses. They are weak because a linker need not define them in a shared
    // library, which may link this crate for its other backends.
    unsafe {
        asm!(
            ".weak __init_array_start, __init_array_end",
            "mov {0}, [rip + __init_array_start@GOTPCREL]",
            "mov {1}, [rip + __init_array_end@GOTPCREL]",
            out(reg) start, out(reg) end, options(nostack, readonly, pure),
        );
    }
    // SAFETY: in an executable, the linker puts the two symbols around the array.
    let all = unsafe { std::slice::from_raw_parts(start, end.offset_from(start) as usize) };
    for constructor in all.iter().skip_while(|entry| !std::ptr::eq(*entry, current)).skip(1) {
        constructor(count, values, environment);
    }
}
