//! What Intel's simulator needs and hardware does not.

use std::arch::asm;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use nix::libc;
use nix::sys::memfd::{MFdFlags, memfd_create};

static RESIDENTS: AtomicUsize = AtomicUsize::new(0);

/// A simulated enclave that is loaded. At exit, a static destructor of the simulator's unmaps such enclaves under
/// the threads that are in them, which kills the process. So a process that has one exits before that destructor.
pub struct Resident(());

impl Resident {
    /// For an enclave that has just been created: the destructor is registered by then, so it comes after the handler.
    pub fn new() -> Self {
        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        extern "C" fn exit_early(status: c_int, _: *mut c_void) {
            if RESIDENTS.load(SeqCst) != 0 {
                // SAFETY: these are the last two steps of `exit`. Rust has flushed its own output already.
                unsafe {
                    libc::fflush(std::ptr::null_mut());
                    libc::_exit(status);
                }
            }
        }
        static REGISTER: Once = Once::new();
        // SAFETY: the handler is a static function, and ignores its argument.
        REGISTER.call_once(|| _ = unsafe { on_exit(exit_early, std::ptr::null_mut()) });
        RESIDENTS.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        RESIDENTS.fetch_sub(1, SeqCst);
    }
}

/// The two words of glibc's thread block that the simulator points at the enclave's while a thread is inside. It
/// forgets to put them back after a stack overflow, and the host's next use of a thread-local would crash.
pub struct ThreadBlock([usize; 2]);

impl ThreadBlock {
    pub fn save() -> Self {
        let (pointer, generation);
        // SAFETY: on x86-64, `fs:0` is the thread pointer, and `fs:8` points to the table of thread-local blocks.
        unsafe {
            asm!(
                "mov {0}, fs:[0]", "mov {1}, fs:[8]", "mov {1}, [{1}]",
                out(reg) pointer, out(reg) generation, options(nostack, readonly),
            );
        }
        Self([pointer, generation])
    }

    pub fn restore(self) {
        let [pointer, generation] = self.0;
        // SAFETY: the thread pointer never changes, and an old generation only makes glibc refresh the table.
        unsafe {
            asm!(
                "mov fs:[0], {0}", "mov {0}, fs:[8]", "mov [{0}], {1}",
                inout(reg) pointer => _, in(reg) generation, options(nostack),
            );
        }
    }
}

/// The simulator needs a library that has no SONAME, so loading that by its path does not count, and only a
/// search path finds it. An empty library in memory supplies one, and spares users `LD_LIBRARY_PATH`.
pub fn load<T>(folder: &Path, open: fn(&str) -> Result<T, String>) -> Result<T, String> {
    let path = folder.join("libsgx_urts_sim.so");
    std::fs::metadata(&path).map_err(|error| error.to_string())?;
    let mut file = File::from(memfd_create("sgx-simulator", MFdFlags::MFD_CLOEXEC).map_err(|error| error.to_string())?);
    file.write_all(&library_that_needs(&path, folder)).map_err(|error| error.to_string())?;
    open(&format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// An ELF shared object with nothing but a dependency, and a DT_RPATH, which also serves that one's dependencies.
fn library_that_needs(needed: &Path, search: &Path) -> Vec<u8> {
    const HEADERS: u64 = 64 + 3 * 56;
    const DYNAMIC: u64 = 6 * 16;
    const NULL_SYMBOL: u64 = 24;
    let (needed, search) = (needed.as_os_str().as_bytes(), search.as_os_str().as_bytes());
    let strings = [b"\0", needed, b"\0", search, b"\0"].concat();
    let (symbols, strings_at) = (HEADERS + DYNAMIC, HEADERS + DYNAMIC + NULL_SYMBOL);
    let size = strings_at + strings.len() as u64;
    let halves = |halves: [u64; 4]| halves.iter().rev().fold(0, |word, half| word << 16 | half);
    let segment = |kind: u32, start, len, align| [u64::from(kind) | 6 << 32, start, start, start, len, len, align];
    let words = [
        // Magic, 64 bits, little-endian; a shared object for x86-64; three program headers, right after this one.
        &[u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), 0, halves([3, 62, 1, 0]), 0, 64, 0][..],
        &[halves([0, 0, 64, 56]), halves([3, 0, 0, 0])],
        &segment(libc::PT_LOAD, 0, size, 4096),
        &segment(libc::PT_DYNAMIC, HEADERS, DYNAMIC, 8),
        &segment(libc::PT_GNU_STACK, 0, 0, 16),
        // DT_NEEDED, DT_RPATH, DT_STRTAB, DT_STRSZ, DT_SYMTAB and DT_NULL, then the null symbol.
        &[1, 1, 15, needed.len() as u64 + 2, 5, strings_at, 10, strings.len() as u64, 6, symbols, 0, 0, 0, 0, 0],
    ];
    words.concat().into_iter().flat_map(u64::to_le_bytes).chain(strings).collect()
}
