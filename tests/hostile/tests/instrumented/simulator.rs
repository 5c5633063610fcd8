//! The way into an SGX image for a scripted host, which has to see each exit itself.

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Arc, LazyLock};

use enclave_calls_core::trusted::entry;
use enclave_calls_host::sgx::{Sgx, check_runtime, sdk};
use liar::arena::{Arena, View};
use libloading::Library;

type Create = unsafe extern "C" fn(*const c_char, c_int, *mut c_void, *mut c_void, *mut u64, *mut c_void) -> u32;
type Ecall = unsafe extern "C" fn(u64, c_int, *const Ocalls, *const [u64; 2]) -> u32;
type Destroy = unsafe extern "C" fn(u64) -> u32;

#[repr(C)]
struct Ocalls(usize, extern "C" fn(&[u64; 2]) -> u32);

static OCALLS: Ocalls = Ocalls(1, exit);

extern "C" fn exit(&[operation, word]: &[u64; 2]) -> u32 {
    liar::lying_host::exit(operation, word as usize);
    0
}

static RUNTIME: LazyLock<(Create, Ecall, Destroy, Library)> = LazyLock::new(|| {
    check_runtime(Sgx::Simulation).unwrap();
    // SAFETY: the library has just loaded this runtime, whose functions have these types.
    unsafe {
        let runtime = Library::new(sdk().join("lib64/libsgx_urts_sim.so")).unwrap();
        let (create, ecall) = (*runtime.get("sgx_create_enclave").unwrap(), *runtime.get("sgx_ecall").unwrap());
        (create, ecall, *runtime.get("sgx_destroy_enclave").unwrap(), runtime)
    }
});

struct Enclave(u64);

impl Enclave {
    fn enter(&self, operation: u64, data: usize) {
        // SAFETY: the table is static, and the arguments outlive the call.
        assert_eq!(unsafe { RUNTIME.1(self.0, 0, &OCALLS, &[operation, data as u64]) }, 0);
    }
}

impl Drop for Enclave {
    fn drop(&mut self) {
        // SAFETY: no thread is inside.
        unsafe { RUNTIME.2(self.0) };
    }
}

/// Loads `image`, and has it open the honest view of `arena`.
pub fn open(image: &Path, arena: &Arc<Arena>) -> Box<dyn Fn(u64)> {
    let (path, mut enclave) = (CString::new(image.as_os_str().as_bytes()).unwrap(), Enclave(0));
    // SAFETY: the path and the id are live, and the other pointers are optional.
    assert_eq!(unsafe { RUNTIME.0(path.as_ptr(), 0, null_mut(), null_mut(), &mut enclave.0, null_mut()) }, 0);
    crate::recorder::catch_faults();
    enclave.enter(entry::OPEN, arena.range(View::Honest).start);
    Box::new(move |operation| enclave.enter(operation, 0))
}
