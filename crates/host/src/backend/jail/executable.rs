//! The running executable, which a jail runs again.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;

use nix::libc;

/// The running file, even if it has been replaced or deleted since. Under valgrind, running `/proc/self/exe` would
/// start valgrind's own file, but opening it gives the program's.
pub fn open() -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open("/proc/self/exe")
}

fn auxiliary(kind: libc::c_ulong) -> usize {
    // SAFETY: this only reads the auxiliary vector.
    unsafe { libc::getauxval(kind) as usize }
}

pub fn is_privileged() -> bool {
    auxiliary(libc::AT_SECURE) != 0
}

/// Fails if running the executable again would not lead to the code at `entry`.
pub fn check(entry: *const c_void) -> Result<(), &'static str> {
    let object_at = |address: *const c_void| {
        // SAFETY: `Dl_info` is plain data, and `dladdr` does not dereference the address.
        unsafe {
            let mut info = std::mem::zeroed::<libc::Dl_info>();
            libc::dladdr(address, &mut info);
            info.dli_fbase
        }
    };
    if !cfg!(target_env = "gnu") {
        Err("a jail needs glibc")
    } else if auxiliary(libc::AT_BASE) == 0 && !cfg!(target_feature = "crt-static") {
        // The kernel loaded no interpreter, so what it takes for the executable is the interpreter itself.
        Err("a jail runs the executable again, but this program was started through ld.so; start it directly")
    } else if object_at(auxiliary(libc::AT_PHDR) as *const c_void) != object_at(entry) {
        Err("a jail runs the executable again, so enclave-calls cannot be in a shared library")
    } else if is_privileged() {
        Err("a set-user-ID program, or one with file capabilities, cannot start a jail")
    } else {
        Ok(())
    }
}
