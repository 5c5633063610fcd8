//! Why there is no evidence, and why evidence is refused.

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use enclave_calls_core::error::{CallError, Inert};
use serde::ser::StdError;
use serde::{Deserialize, Serialize};

use super::expected::Weakness;
use super::identity::Claims;

/// Why an enclave has no evidence. It holds no secret, so a method can return it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum EvidenceError {
    /// The backend has no SGX, and the launch has not asked for the development stand-in.
    Unsupported,
    /// The host could not get a quote. The text is the host's, and says what to do.
    Quoting(String),
    /// The OCALL for that failed.
    Call(CallError),
    /// The SDK made no report, with this `sgx_status_t`.
    Sdk(u32),
}

/// Why evidence is not accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// It is malformed, forged or revoked, or cannot be checked. Nothing that it says is known to be true.
    Unproven(String),
    /// It is from another enclave than the one expected, or binds other data.
    Unexpected {
        /// What it says.
        claims: Box<Claims>,
        /// Each difference.
        reason: String,
    },
    /// It is as expected, but has weaknesses that were not accepted.
    Weak {
        /// What it says.
        claims: Box<Claims>,
        /// Those.
        weaknesses: Vec<Weakness>,
    },
}

impl Refusal {
    /// What the evidence says, to show to a person. It is not to be relied on.
    pub fn claims(&self) -> Option<&Claims> {
        match self {
            Self::Unproven(_) => None,
            Self::Unexpected { claims, .. } | Self::Weak { claims, .. } => Some(claims),
        }
    }
}

impl fmt::Display for EvidenceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot make evidence: ")?;
        match self {
            Self::Unsupported => f.write_str(crate::processor::MISSING),
            Self::Quoting(cause) => Inert(cause).fmt(f),
            Self::Call(error) => error.fmt(f),
            Self::Sdk(status) => write!(f, "the SDK's status is {status:#x}"),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the evidence is refused: ")?;
        match self {
            Self::Unproven(reason) | Self::Unexpected { reason, .. } => Inert(reason).fmt(f),
            Self::Weak { weaknesses, .. } => {
                let names = Vec::from_iter(weaknesses.iter().map(ToString::to_string));
                write!(f, "it has weaknesses that are accepted only by name: {}", names.join(", "))
            }
        }
    }
}

impl StdError for EvidenceError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        let Self::Call(error) = self else { return None };
        Some(error)
    }
}

impl StdError for Refusal {}
