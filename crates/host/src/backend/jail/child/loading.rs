//! The files that Intel's runtime opens while it loads an image. The image's own code runs during that, so the
//! filter allows no `open`. They are opened beforehand, and a trapped `open` gets a copy of the descriptor.

use std::ffi::{CStr, CString, c_int};
use std::io;
use std::os::fd::IntoRawFd;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::stat::Mode;
use syscalls::{Sysno, raw_syscall};

use crate::backend::sgx::Sgx;

/// The names of the driver, in the order in which the runtime tries them. It opens one several times, but creates
/// only one enclave, so one open file will do for all.
const DRIVERS: [&CStr; 4] = [c"/dev/sgx/enclave", c"/dev/sgx_enclave", c"/dev/isgx", c"/dev/sgx"];
/// The runtime tries these too, and does without. The provisioning key would let an image identify the machine.
const WITHHELD: [&CStr; 3] = [c"/dev/sgx/provision", c"/dev/sgx_provision", c"/dev/sgx_prv"];
/// More descriptors than the runtime ever holds.
const DESCRIPTORS: c_int = 32;

static FILES: OnceLock<Vec<(CString, Result<c_int, Errno>)>> = OnceLock::new();
static IS_LOADING: AtomicBool = AtomicBool::new(false);

pub fn open_files(image: &CStr, mode: Sgx) -> io::Result<()> {
    let open = |path: &CStr, access| open(path, access, Mode::empty()).map(IntoRawFd::into_raw_fd);
    let drivers = DRIVERS.into_iter().filter(|_| mode == Sgx::Hardware).map(|path| (path, open(path, OFlag::O_RDWR)));
    let image = (image, Ok(open(image, OFlag::O_RDONLY)?));
    let files = drivers.chain(WITHHELD.map(|path| (path, Err(Errno::ENOENT)))).chain([image]);
    FILES.get_or_init(|| files.map(|(path, opened)| (path.to_owned(), opened)).collect());
    IS_LOADING.store(true, Relaxed);
    Ok(())
}

pub fn close_files() {
    IS_LOADING.store(false, Relaxed);
    for number in (0..DESCRIPTORS).filter(|number| !matches!(number, 1 | 2)) {
        // SAFETY: the runtime has no more use for them, and the next filter would let it make none.
        unsafe { libc::close(number) };
    }
}

/// The result of a trapped call, if the runtime makes it while it loads. Such a call does not count as refused.
///
/// # Safety
/// The pointers among `arguments` are valid for that call.
pub unsafe fn answer(call: Sysno, [first, second, third, fourth]: [usize; 4]) -> Option<i64> {
    let files = FILES.get().filter(|_| IS_LOADING.load(Relaxed))?;
    // SAFETY: the caller vouches for the path, and for the buffer that `fstat` fills in place of `newfstatat`.
    unsafe {
        Some(match call {
            Sysno::openat if second != 0 => match files.iter().find(|(path, _)| **path == *CStr::from_ptr(second as _))
            {
                Some(&(_, Ok(descriptor))) => raw_syscall!(Sysno::dup, descriptor) as i64,
                Some(&(_, Err(errno))) => -(errno as i64),
                // glibc counts cores and OpenSSL looks for its settings, in places that differ between systems.
                None if third as c_int & !libc::O_CLOEXEC == libc::O_RDONLY => -i64::from(libc::ENOENT),
                None => return None,
            },
            // How glibc spells `fstat`. The filter cannot see that the path is empty.
            Sysno::newfstatat if fourth as c_int == libc::AT_EMPTY_PATH => {
                raw_syscall!(Sysno::fstat, first, third) as i64
            }
            // `realpath`, on a path that has no links in it any more.
            Sysno::readlink => -i64::from(libc::EINVAL),
            // A filter cannot read its flags. glibc then uses `clone`.
            Sysno::clone3 => -i64::from(libc::ENOSYS),
            _ => return None,
        })
    }
}
