//! An enclave's identity, and evidence of it: a report for another enclave on the machine, or a quote for a remote party.
//!
//! Evidence binds 64 bytes of the enclave's choice, such as a public key. It shows nothing about when it was made,
//! unless those bytes do.
//!
//! ```
//! use enclave_calls::attestation::{EvidenceError, QuotesProxy};
//!
//! #[enclave_calls::ecalls(ocalls = enclave_calls::attestation::Quotes)]
//! trait Vault {
//!     fn evidence(&self) -> Result<Vec<u8>, EvidenceError>;
//! }
//!
//! struct Keys(QuotesProxy, [u8; 64]);
//!
//! impl Vault for Keys {
//!     fn evidence(&self) -> Result<Vec<u8>, EvidenceError> {
//!         self.0.evidence(&self.1)
//!     }
//! }
//! ```
//!
//! **Quotes have never been made on SGX hardware.** Their path is tested against a stand-in for Intel's library.

mod error;
mod expected;
mod identity;
mod quotes;
mod reports;
#[cfg(feature = "verify")]
mod verifier;

pub use error::{EvidenceError, Refusal};
pub use expected::{Expected, Weakness};
pub use identity::{Claims, Identity, Measurement};
#[cfg(feature = "host")]
pub use quotes::QuotingEnclave;
pub use quotes::{MOST_EVIDENCE_BYTES, Quotes, QuotesProxy};
pub use reports::{Attestation, Report, Target};
#[cfg(feature = "verify")]
pub use verifier::{Collateral, Verifier};
