//! Intel's untrusted runtime, loaded on first use so that the host builds and runs without it.

use std::ffi::{c_char, c_int, c_void, CStr};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use libloading::Library;
use nix::libc;
use nix::sys::memfd::{memfd_create, MFdFlags};
use sgx_types::{sgx_enclave_id_t, sgx_launch_token_t, sgx_misc_attribute_t};

use super::Sgx;
use crate::lock;

// Statuses are `u32` here: `sgx_status_t` is a closed enum, and newer runtimes return more values than it has.
type Create = unsafe extern "C" fn(
    *const c_char,
    c_int,
    *mut sgx_launch_token_t,
    *mut c_int,
    *mut sgx_enclave_id_t,
    *mut sgx_misc_attribute_t,
) -> u32;
type Ecall = unsafe extern "C" fn(sgx_enclave_id_t, c_int, *const OcallTable, *mut Arguments) -> u32;
type Destroy = unsafe extern "C" fn(sgx_enclave_id_t) -> u32;

/// What edger8r would generate for the two functions of `enclave_calls.edl`.
#[repr(C)]
struct Arguments {
    operation: u64,
    data: *mut c_void,
}

#[repr(C)]
struct OcallTable {
    count: usize,
    exit: unsafe extern "C" fn(*const Arguments) -> u32,
}

/// The runtime keeps the first table that it sees.
static OCALLS: OcallTable = OcallTable { count: 1, exit };

unsafe extern "C" fn exit(arguments: *const Arguments) -> u32 {
    // SAFETY: the enclave put them on this thread's stack. One that is not jailed could write anywhere anyway.
    let Arguments { operation, data } = unsafe { arguments.read() };
    super::exit(operation, data.cast());
    0
}

pub struct Runtime {
    create: Create,
    ecall: Ecall,
    destroy: Destroy,
    /// Never unloaded: the runtime installs signal handlers.
    _library: Library,
}

impl Runtime {
    pub fn get(sdk: &Path, mode: Sgx) -> Result<&'static Self, String> {
        static LOADED: [OnceLock<Runtime>; 2] = [OnceLock::new(), OnceLock::new()];
        static LOADING: Mutex<()> = Mutex::new(());
        let (cell, _loading) = (&LOADED[mode as usize], lock(&LOADING));
        if let Some(runtime) = cell.get() {
            return Ok(runtime);
        }
        let runtime = match mode {
            Sgx::Hardware => Self::load("libsgx_urts.so.2")
                .map_err(|cause| format!("cannot load Intel's SGX runtime ({cause}); install the package libsgx-urts")),
            Sgx::Simulation => Self::load_simulator(&sdk.join("lib64")).map_err(|cause| {
                format!(
                    "cannot load Intel's simulator from {} ({cause}); install the SGX SDK, or set SGX_SDK",
                    sdk.display()
                )
            }),
        }?;
        Ok(cell.get_or_init(|| runtime))
    }

    /// The simulator needs a library that has no SONAME, so loading that by its path does not count, and only a
    /// search path finds it. An empty library in memory supplies one, and spares users `LD_LIBRARY_PATH`.
    fn load_simulator(folder: &Path) -> Result<Self, String> {
        let path = folder.join("libsgx_urts_sim.so");
        std::fs::metadata(&path).map_err(|error| error.to_string())?;
        let mut file =
            File::from(memfd_create("sgx-simulator", MFdFlags::MFD_CLOEXEC).map_err(|error| error.to_string())?);
        file.write_all(&library_that_needs(&path, folder)).map_err(|error| error.to_string())?;
        Self::load(&format!("/proc/self/fd/{}", file.as_raw_fd()))
    }

    fn load(name: &str) -> Result<Self, String> {
        // SAFETY: this is Intel's runtime, whose functions have these types in sgx_urts.h and sgx_edger8r.h.
        // The library lives as long as the pointers.
        let load = || unsafe {
            let library = Library::new(name)?;
            let (create, destroy) = (*library.get("sgx_create_enclave")?, *library.get("sgx_destroy_enclave")?);
            Ok(Self { create, destroy, ecall: *library.get("sgx_ecall")?, _library: library })
        };
        load().map_err(|error: libloading::Error| std::error::Error::source(&error).unwrap_or(&error).to_string())
    }

    pub fn create(&self, path: &CStr, debug: bool) -> Result<sgx_enclave_id_t, u32> {
        let (mut token, mut updated, mut id, mut attributes) = ([0; 1024], 0, 0, sgx_misc_attribute_t::default());
        // SAFETY: every pointer is to a live value of the declared type.
        let status =
            unsafe { (self.create)(path.as_ptr(), debug.into(), &mut token, &mut updated, &mut id, &mut attributes) };
        (status == 0).then_some(id).ok_or(status)
    }

    pub fn enter(&self, id: sgx_enclave_id_t, operation: u64, data: *mut c_void) -> u32 {
        // SAFETY: the table is static, the arguments outlive the call, and the runtime checks the id.
        unsafe { (self.ecall)(id, 0, &OCALLS, &mut Arguments { operation, data }) }
    }

    pub fn destroy(&self, id: sgx_enclave_id_t) {
        // SAFETY: the runtime checks the id.
        unsafe { (self.destroy)(id) };
    }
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
