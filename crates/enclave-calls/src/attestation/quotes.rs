//! Remote attestation: the host has Intel's quoting enclave sign a report.

use alloc::string::String;
use alloc::vec::Vec;

use super::error::EvidenceError;
use super::identity::BODY_BYTES;
use super::reports::{Attestation, Report, Target};

/// The most bytes that evidence has. Intel's quotes have under 5 KiB.
pub const MOST_EVIDENCE_BYTES: usize = 32 << 10;
/// Simulated evidence has this in place of a quote's header, and nothing after the report's body.
pub(super) const SIMULATED: &[u8; 48] = b"enclave-calls simulated evidence, no SGX quote 1";

/// The OCALLs that an enclave needs for [`QuotesProxy::evidence`]. `QuotingEnclave` is their handler.
#[crate::ocalls]
pub trait Quotes {
    /// The quoting enclave's identity. An enclave that `is_simulated` may get none, and then makes simulated evidence.
    fn quoting_target(&self, is_simulated: bool) -> Result<Option<Target>, String>;
    /// The quote of a report for that target.
    fn quote_report(&self, report: Report) -> Result<Vec<u8>, String>;
}

impl QuotesProxy {
    /// Evidence for a remote party that this enclave has chosen `data`. On hardware it is a DCAP quote. In the simulator
    /// and on the development stand-in it is marked simulated, and is signed by nobody.
    pub fn evidence(&self, data: &[u8; 64]) -> Result<Vec<u8>, EvidenceError> {
        fn answer<T>(reply: Result<Result<T, String>, crate::CallError>) -> Result<T, EvidenceError> {
            reply.map_err(EvidenceError::Call)?.map_err(EvidenceError::Quoting)
        }
        let attestation = Attestation::new(self);
        let is_simulated = attestation.identity()?.is_simulated;
        let target = match attestation.processor()?.is_stand_in() {
            true => None,
            false => answer(self.quoting_target(is_simulated))?,
        };
        let Some(target) = target else {
            let report = attestation.report_for(&attestation.target()?, data)?;
            let evidence = is_simulated.then(|| [SIMULATED, &report.0[..BODY_BYTES]].concat());
            return evidence.ok_or_else(|| EvidenceError::Quoting("the host has named no quoting enclave".into()));
        };
        let report = attestation.report_for(&target, data)?;
        let quote = answer(self.quote_report(report.clone()))?;
        let body = quote.get(SIMULATED.len()..).filter(|_| !quote.starts_with(SIMULATED)).unwrap_or_default();
        match body.starts_with(&report.0[..BODY_BYTES]) && quote.len() <= MOST_EVIDENCE_BYTES {
            true => Ok(quote),
            false => Err(EvidenceError::Quoting("the host's quote is not of this enclave's report".into())),
        }
    }
}

/// The host's handler of [`Quotes`]. It loads Intel's `libsgx_dcap_ql` when an enclave on hardware first asks.
#[cfg(feature = "host")]
#[derive(Clone, Debug, Default)]
pub struct QuotingEnclave {
    library: Option<std::path::PathBuf>,
}

#[cfg(feature = "host")]
mod host {
    use std::path::{Path, PathBuf};

    use enclave_calls_host::sgx::quoting::{LIBRARY, QuoteLibrary};

    use super::*;

    impl QuotingEnclave {
        /// With the library that Intel's package installs.
        pub fn new() -> Self {
            Self::default()
        }

        /// With the library at this path. An enclave in the simulator goes through it too.
        pub fn with_library(path: impl Into<PathBuf>) -> Self {
            Self { library: Some(path.into()) }
        }

        fn with<T>(&self, body: impl Fn(&QuoteLibrary) -> Result<T, u32>) -> Result<T, String> {
            QuoteLibrary::with(self.library.as_deref().unwrap_or(Path::new(LIBRARY)), body)
        }
    }

    impl Quotes for QuotingEnclave {
        fn quoting_target(&self, is_simulated: bool) -> Result<Option<Target>, String> {
            (!is_simulated || self.library.is_some()).then(|| self.with(QuoteLibrary::target).map(Target)).transpose()
        }

        fn quote_report(&self, report: Report) -> Result<Vec<u8>, String> {
            self.with(|library| library.quote(&report.0))
        }
    }
}
