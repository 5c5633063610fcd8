//! Local attestation: one enclave proves itself to another on the same machine.

use alloc::string::ToString;
use alloc::vec::Vec;

use enclave_calls_core::trusted::Host;
use enclave_calls_core::trusted::processor::Processor;
use serde::{Deserialize, Serialize};

use super::error::{EvidenceError, Refusal};
use super::expected::Expected;
use super::identity::{Claims, Identity};

/// Defines a serde type for one of the SDK's structs, whose size is checked when it is decoded.
macro_rules! sdk_struct {
    ($(#[$doc:meta])* $name:ident, $bytes:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(try_from = "Vec<u8>", into = "Vec<u8>")]
        pub struct $name(pub [u8; $bytes]);

        impl TryFrom<Vec<u8>> for $name {
            type Error = &'static str;

            fn try_from(bytes: Vec<u8>) -> Result<Self, Self::Error> {
                bytes.try_into().map(Self).map_err(|_| concat!("a ", stringify!($name), " has ", $bytes, " bytes"))
            }
        }

        impl From<$name> for Vec<u8> {
            fn from(value: $name) -> Self {
                value.0.into()
            }
        }
    };
}

sdk_struct! {
    /// Names the enclave that a report is for. It is an `sgx_target_info_t`, and no secret.
    Target, 512
}

sdk_struct! {
    /// Evidence that only its target can check. It is an `sgx_report_t`.
    Report, 432
}

/// An enclave's identity and reports, for its own code.
///
/// ```
/// use enclave_calls::Host;
/// use enclave_calls::attestation::{Attestation, Expected, Report};
///
/// /// The key in a report from another enclave of the same product.
/// fn key_of_sibling(host: &Host, report: &Report) -> Result<[u8; 64], Box<dyn std::error::Error>> {
///     let attestation = Attestation::new(host);
///     let own = attestation.identity()?;
///     Ok(attestation.verify_report(report, &Expected::signer(own.mrsigner, own.product_id))?.data)
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Attestation(Option<&'static dyn Processor>);

enclave_calls_core::debug_by_name!(Attestation);

impl Attestation {
    /// Any OCALL proxy serves as `host`.
    pub fn new(host: &Host) -> Self {
        Self(crate::processor::of(host))
    }

    pub(super) fn processor(&self) -> Result<&'static dyn Processor, EvidenceError> {
        self.0.ok_or(EvidenceError::Unsupported)
    }

    /// Who this enclave is, by the processor's word.
    pub fn identity(&self) -> Result<Identity, EvidenceError> {
        Ok(Claims::of(&self.report_for(&self.target()?, &[0; 64])?.0).identity)
    }

    /// What another enclave needs to make a report for this one.
    pub fn target(&self) -> Result<Target, EvidenceError> {
        self.processor()?.target().map(Target).map_err(EvidenceError::Sdk)
    }

    /// Evidence for `target` that this enclave has chosen `data`.
    pub fn report_for(&self, target: &Target, data: &[u8; 64]) -> Result<Report, EvidenceError> {
        self.processor()?.report(&target.0, data).map(Report).map_err(EvidenceError::Sdk)
    }

    /// What a report for this enclave says, if it is genuine and from the enclave that is `expected`.
    pub fn verify_report(&self, report: &Report, expected: &Expected) -> Result<Claims, Refusal> {
        const FORGED: &str = "the report is altered, or was made for another enclave or on another machine";
        let processor = self.0.ok_or_else(|| Refusal::Unproven(crate::processor::MISSING.to_string()))?;
        processor.verify_report(&report.0).map_err(|_| Refusal::Unproven(FORGED.into()))?;
        expected.check(Claims::of(&report.0), &[])
    }
}
