//! Intel's untrusted runtime, loaded on first use so that the host builds and runs without it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use libloading::Library;
use sgx_types::{sgx_enclave_id_t, sgx_launch_token_t, sgx_misc_attribute_t};

use super::{Sgx, simulator};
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
    // SAFETY: the enclave passes those of its ECALL, which is still running. One that is not jailed could write anywhere anyway.
    let Arguments { operation, data } = unsafe { arguments.read() };
    super::exit(operation, data.cast());
    0
}

pub struct Runtime {
    create: Create,
    ecall: Ecall,
    destroy: Destroy,
    /// Never unloaded: the runtime installs signal handlers.
    library: Library,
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
                .and_then(Self::refuse_stub)
                .map_err(|cause| format!("cannot load Intel's SGX runtime ({cause}); install the package libsgx-urts")),
            Sgx::Simulation => simulator::load(&sdk.join("lib64"), Self::load).map_err(|cause| {
                format!(
                    "cannot load Intel's simulator from {} ({cause}); install the SGX SDK, or set SGX_SDK",
                    sdk.display()
                )
            }),
        }?;
        Ok(cell.get_or_init(|| runtime))
    }

    fn load(name: &str) -> Result<Self, String> {
        // SAFETY: this is Intel's runtime, whose functions have these types in sgx_urts.h and sgx_edger8r.h.
        // The library lives as long as the pointers.
        let load = || unsafe {
            let library = Library::new(name)?;
            let (create, destroy) = (*library.get("sgx_create_enclave")?, *library.get("sgx_destroy_enclave")?);
            Ok(Self { create, destroy, ecall: *library.get("sgx_ecall")?, library })
        };
        load().map_err(cause_of)
    }

    /// The SDK has a library of the runtime's name for programs to link with, whose functions do nothing. Only that one
    /// exports `sgx_ocall` (`urts_deploy.c`, `urts.lds`).
    fn refuse_stub(self) -> Result<Self, String> {
        // SAFETY: the symbol is never used.
        match unsafe { self.library.get::<*const c_void>("sgx_ocall") } {
            Ok(_) => Err("it is the SDK's stub, so take the SDK's lib64 out of the library path".into()),
            Err(_) => Ok(self),
        }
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

/// What the dynamic loader said.
pub fn cause_of(error: libloading::Error) -> String {
    std::error::Error::source(&error).unwrap_or(&error).to_string()
}
