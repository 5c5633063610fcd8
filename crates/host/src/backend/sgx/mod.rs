//! SGX enclaves, through Intel's untrusted runtime.

#![allow(unsafe_code)]

mod contents;
pub mod quoting;
mod runtime;
mod simulator;
mod status;

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use enclave_calls_core::error::{Ending, LaunchError};
use enclave_calls_core::trusted::entry;
use runtime::Runtime;
use sgx_types::{sgx_enclave_id_t, sgx_status_t};
use simulator::{Resident, ThreadBlock};

use super::container::{self, Container, Transition};
use super::driver::{Driver, Launch, Started};
use crate::os::memory::Mapping;
use crate::os::process;

/// How an ECALL waits for a TCS of an attached enclave, which may never have one for it.
const TCS_PAUSE: Duration = Duration::from_micros(500);
const TCS_ATTEMPTS: u32 = 60_000;
/// A thread that is only told of a crash gives the one that crashed this long to report the cause.
const CRASH_REPORT: Duration = Duration::from_millis(20);

/// What runs an SGX image. An image is built for one of the two, and neither stands in for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sgx {
    /// The processor's SGX. This library has not yet been run on it.
    Hardware,
    /// Intel's simulator, which keeps no secret from the host.
    Simulation,
}

/// Where Intel's SDK is: `SGX_SDK`, or else Intel's default folder.
pub fn sdk() -> PathBuf {
    std::env::var_os("SGX_SDK").filter(|path| !path.is_empty()).map_or("/opt/intel/sgxsdk".into(), PathBuf::from)
}

/// Says why the runtime for `mode` cannot be loaded, if it cannot.
pub fn check_runtime(mode: Sgx) -> Result<(), String> {
    Runtime::get(&sdk(), mode).map(drop)
}

#[derive(Clone)]
pub(crate) struct Image {
    pub path: PathBuf,
    pub mode: Sgx,
}

/// edger8r's untrusted stub for `enclave_calls_enter`.
#[doc(hidden)]
pub type Stub = unsafe extern "C" fn(sgx_enclave_id_t, u64, *mut c_void) -> u32;

/// An enclave that the application has created, and will destroy.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Attached(sgx_enclave_id_t, Stub);

impl Attached {
    /// # Safety
    /// `stub` is edger8r's stub for this library's ECALL.
    pub unsafe fn new(id: sgx_enclave_id_t, stub: Stub) -> Self {
        Self(id, stub)
    }
}

impl Driver for Attached {
    fn name(&self) -> &'static str {
        "sgx"
    }

    fn can_spawn(&self) -> bool {
        true
    }

    fn start(&self, launch: Launch<'_>) -> Result<Started, LaunchError> {
        launch.settings.refuse_transition_cost()?;
        let (mapping, threads) = (launch.channel.mapping.clone(), launch.counts.threads.unwrap_or(1));
        // The application decides how long its enclave lives, and the enclave keeps its pointer to the region.
        std::mem::forget(mapping.clone());
        Container::start_here(Loaded { id: self.0, way_in: WayIn::Stub(self.1), threads, mapping }.open()?, launch)
    }
}

/// The host's `enclave_calls_exit`, which edger8r's OCALL table calls.
#[doc(hidden)]
pub fn exit(operation: u64, word: *const u64) {
    container::on_exit(operation, word as usize);
}

impl Driver for Image {
    fn name(&self) -> &'static str {
        match self.mode {
            Sgx::Simulation => "sgx-sim",
            Sgx::Hardware => "sgx",
        }
    }

    fn start(&self, launch: Launch<'_>) -> Result<Started, LaunchError> {
        launch.settings.refuse_transition_cost()?;
        Container::start_here(self.prepare(&sdk())?.load(launch.settings.debuggable, &launch.channel.mapping)?, launch)
    }
}

impl Image {
    /// Checks the file and loads the runtime, which runs none of the image's code.
    pub fn prepare(&self, sdk: &Path) -> Result<Prepared<'_>, String> {
        let missing = |error| self.refused(format!("{error}; build it with `cargo enclave build`"));
        let file = std::fs::metadata(&self.path).map_err(missing)?;
        if !file.is_file() {
            return Err(self.refused("it is not a file; name the `.signed.so` itself"));
        } else if file.len() == 0 {
            return Err(self.refused("it is empty; build it again"));
        }
        contents::check(&std::fs::read(&self.path).map_err(missing)?).map_err(|cause| self.refused(cause))?;
        let path = self.path.canonicalize().map_err(missing)?;
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| self.refused(error))?;
        Ok(Prepared { image: self, path, runtime: Runtime::get(sdk, self.mode)? })
    }

    fn refused(&self, cause: impl std::fmt::Display) -> String {
        format!("the image {}: {cause}", self.path.display())
    }
}

pub(crate) struct Prepared<'a> {
    image: &'a Image,
    /// What the runtime will open.
    pub path: CString,
    runtime: &'static Runtime,
}

impl Prepared<'_> {
    pub fn load(self, debug: bool, mapping: &Arc<Mapping>) -> Result<Loaded, String> {
        let Self { image, path, runtime } = self;
        let id =
            runtime.create(&path, debug).map_err(|status| image.refused(status::of_loading(status, image.mode)))?;
        let way_in = WayIn::Runtime { runtime, _resident: (image.mode == Sgx::Simulation).then(Resident::new) };
        let mut loaded = Loaded { id, way_in, threads: 0, mapping: mapping.clone() };
        let mut threads = 0u64;
        loaded.call(entry::COUNT_THREADS, (&raw mut threads).cast()).map_err(|cause| image.refused(cause))?;
        if threads == 0 {
            return Err(image.refused(contents::FOREIGN));
        }
        loaded.threads = threads as usize;
        loaded.open()
    }
}

enum WayIn {
    Runtime { runtime: &'static Runtime, _resident: Option<Resident> },
    Stub(Stub),
}

pub(crate) struct Loaded {
    id: sgx_enclave_id_t,
    way_in: WayIn,
    threads: usize,
    mapping: Arc<Mapping>,
}

impl Loaded {
    fn open(self) -> Result<Self, String> {
        self.call(entry::OPEN, self.mapping.address() as *mut c_void).map_err(|cause| cause.to_string())?;
        Ok(self)
    }

    fn call(&self, operation: u64, data: *mut c_void) -> Result<(), Ending> {
        // Without one, the runtime cannot report an overflow of the enclave's stack, and the host dies.
        process::ensure_signal_stack();
        let thread_block = ThreadBlock::save();
        for _ in 0..TCS_ATTEMPTS {
            let status = match self.way_in {
                WayIn::Runtime { runtime, .. } => runtime.enter(self.id, operation, data),
                // SAFETY: `Attached::new` was promised that this is the stub, which checks the id itself.
                WayIn::Stub(stub) => unsafe { stub(self.id, operation, data) },
            };
            if status == sgx_status_t::SGX_SUCCESS as u32 {
                return Ok(());
            } else if status != sgx_status_t::SGX_ERROR_OUT_OF_TCS as u32 {
                thread_block.restore();
                if status == sgx_status_t::SGX_ERROR_ENCLAVE_CRASHED as u32 {
                    std::thread::sleep(CRASH_REPORT);
                }
                return Err(status::of_call(status));
            }
            // The application's own ECALLs hold the threads. This one has not started.
            std::thread::sleep(TCS_PAUSE);
        }
        Err(Ending::Sgx(format!(
            "no TCS came free in {:?}; set TCSPolicy to 1, or raise TCSNum, as with policy 0 each live thread keeps one",
            TCS_PAUSE * TCS_ATTEMPTS
        )))
    }
}

impl Transition for Loaded {
    fn enter(&self, operation: u64) -> Result<(), Ending> {
        self.call(operation, std::ptr::null_mut())
    }

    fn capacity(&self) -> Option<usize> {
        Some(self.threads)
    }
}

impl Drop for Loaded {
    /// Every thread that enters holds this, so none is inside, where it would block the runtime for ever.
    fn drop(&mut self) {
        if let WayIn::Runtime { runtime, .. } = self.way_in {
            runtime.destroy(self.id);
        }
    }
}
