//! Intel's `libsgx_dcap_ql`, which has the quoting enclave sign a report. It has run against a stand-in library only.

use std::collections::BTreeMap;
use std::mem::transmute;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use enclave_calls_core::trusted::processor::{RawReport, RawTarget};
use libloading::Library;
use sgx_types::sgx_quote3_error_t::{self, *};
use sgx_types::{sgx_report_t, sgx_target_info_t};

use super::runtime::cause_of;
use crate::lock;

/// The name that Intel's package installs it under.
pub const LIBRARY: &str = "libsgx_dcap_ql.so.1";
/// Intel's are under 5 KiB.
const MOST_QUOTE_BYTES: usize = 32 << 10;

/// The functions of sgx_dcap_ql_wrapper.h. Statuses are `u32`, as newer libraries have more than `sgx_types` knows.
pub struct QuoteLibrary {
    target_info: unsafe extern "C" fn(*mut sgx_target_info_t) -> u32,
    quote_size: unsafe extern "C" fn(*mut u32) -> u32,
    quote: unsafe extern "C" fn(*const sgx_report_t, u32, *mut u8) -> u32,
}

impl QuoteLibrary {
    /// Runs `body` with the library at `path`, which is loaded on first use and then stays, with its enclaves.
    pub fn with<T>(path: &Path, body: impl Fn(&Self) -> Result<T, u32>) -> Result<T, String> {
        static LOADED: Mutex<BTreeMap<PathBuf, QuoteLibrary>> = Mutex::new(BTreeMap::new());
        let mut loaded = lock(&LOADED);
        if !loaded.contains_key(path) {
            let advice = "install the package libsgx-dcap-ql";
            let missing = |error| format!("cannot load Intel's quote library ({}); {advice}", cause_of(error));
            loaded.insert(path.into(), Self::load(path).map_err(missing)?);
        }
        let library = &loaded[path];
        match body(library) {
            // After a suspend, asking for the target loads the quoting enclave and its key again.
            Err(status) if [SGX_QL_ENCLAVE_LOST as u32, SGX_QL_ATT_KEY_NOT_INITIALIZED as u32].contains(&status) => {
                library.target().and_then(|_| body(library))
            }
            outcome => outcome,
        }
        .map_err(describe)
    }

    fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: this is Intel's library, or one that the user has named in its place. It is never unloaded.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(Self {
                target_info: *library.get("sgx_qe_get_target_info")?,
                quote_size: *library.get("sgx_qe_get_quote_size")?,
                quote: *library.get("sgx_qe_get_quote")?,
            })
        }
    }

    /// The quoting enclave's identity.
    pub fn target(&self) -> Result<RawTarget, u32> {
        let mut target = sgx_target_info_t::default();
        // SAFETY: the pointer is to a live value, which is integers with no padding.
        unsafe { checked((self.target_info)(&mut target)).map(|()| transmute(target)) }
    }

    /// The quote of a report for that target.
    pub fn quote(&self, report: &RawReport) -> Result<Vec<u8>, u32> {
        let mut size = 0;
        // SAFETY: the pointer is to a live value.
        checked(unsafe { (self.quote_size)(&mut size) })?;
        if size as usize > MOST_QUOTE_BYTES {
            return Err(SGX_QL_ATT_KEY_CERT_DATA_INVALID as u32);
        }
        let mut quote = vec![0; size as usize];
        // SAFETY: any bytes are a report, and the buffer has the size that is passed.
        checked(unsafe { (self.quote)(&transmute::<RawReport, sgx_report_t>(*report), size, quote.as_mut_ptr()) })?;
        Ok(quote)
    }
}

fn checked(status: u32) -> Result<(), u32> {
    (status == SGX_QL_SUCCESS as u32).then_some(()).ok_or(status)
}

fn describe(status: u32) -> String {
    let known = sgx_quote3_error_t::from_repr(status);
    let advice = match known {
        Some(SGX_QL_ERROR_INVALID_PRIVILEGE) => "join the group `sgx_prv`, or set SGX_AESM_ADDR=1 to use the service",
        Some(SGX_QL_NO_PLATFORM_CERT_DATA | SGX_QL_NETWORK_ERROR | SGX_QL_ATT_KEY_CERT_DATA_INVALID) => {
            "check that the service in /etc/sgx_default_qcnl.conf answers, and has this machine's certificate"
        }
        Some(SGX_QL_INVALID_REPORT) => "the report is not from an enclave on this processor",
        _ => "`cargo enclave doctor` checks what quotes need",
    };
    let name = known.as_ref().map_or("an unknown status", |known| known.as_str());
    format!("Intel's quote library failed with {name} ({status:#x}); {advice}")
}
