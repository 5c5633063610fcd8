//! Why data is not sealed or unsealed.

use alloc::string::String;
use core::fmt;

use enclave_calls_core::error::Inert;
use enclave_calls_core::trusted::processor::{INVALID_CPUSVN, INVALID_ISVSVN, MAC_MISMATCH, Status};
use serde::{Deserialize, Serialize};

use super::MOST_BYTES;

const OUT_OF_MEMORY: Status = 3;

/// Why data is not sealed or unsealed. It holds no secret, so a method can return it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SealError {
    /// The backend has no SGX, and the launch has not asked for the development stand-in.
    Unsupported,
    /// The bytes are something else.
    NotSealed,
    /// The blob is shorter than its header, or than that says.
    Cut {
        /// Its bytes.
        size: u64,
        /// Those that it needs.
        expected: u64,
    },
    /// It is longer than its header says.
    Extended {
        /// Its bytes.
        size: u64,
        /// Those that it should have.
        expected: u64,
    },
    /// Its header has been changed.
    Altered,
    /// It has been changed, or it is another enclave's or another machine's. SGX cannot tell these apart.
    AlteredOrForeign,
    /// An enclave with a higher security version sealed it.
    NewerVersion,
    /// It was sealed under newer microcode, or on another kind of processor.
    NewerPlatform,
    /// It is not bound as tightly as the `Sealing` asks.
    WeakerBinding,
    /// It is genuine, but was sealed with other associated data.
    OtherAssociatedData,
    /// The development stand-in sealed it, and this is SGX.
    SealedByStandIn,
    /// SGX sealed it, and this is the development stand-in.
    SealedBySgx,
    /// The data is over [`MOST_BYTES`].
    TooLarge {
        /// Its bytes, with the associated data.
        size: u64,
    },
    /// The enclave's heap has no room for a copy.
    NoMemory,
    /// A value cannot be encoded, or does not have the type that is asked for.
    Value(String),
    /// Any other `sgx_status_t`.
    Sdk(u32),
}

impl SealError {
    pub(super) fn of_status(status: Status) -> Self {
        match status {
            MAC_MISMATCH => Self::AlteredOrForeign,
            INVALID_ISVSVN => Self::NewerVersion,
            INVALID_CPUSVN => Self::NewerPlatform,
            OUT_OF_MEMORY => Self::NoMemory,
            _ => Self::Sdk(status),
        }
    }
}

impl fmt::Display for SealError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unsupported => return write!(f, "cannot seal or unseal: {}", crate::processor::MISSING),
            Self::NotSealed => "it is not sealed data",
            Self::Cut { size, expected } => {
                return write!(f, "the sealed data is cut short: it has {size} bytes, and needs at least {expected}");
            }
            Self::Extended { size, expected } => {
                return write!(f, "the sealed data has {size} bytes, but its header says {expected}");
            }
            Self::Altered => "the sealed data's header has been altered",
            Self::AlteredOrForeign => {
                "the sealed data has been altered, or was sealed by another enclave or on another machine"
            }
            Self::NewerVersion => "the data was sealed by a higher security version of the enclave; run that one",
            Self::NewerPlatform => "the data was sealed under newer microcode, or on another machine",
            Self::WeakerBinding => "the sealed data is not bound as asked, so another enclave could have made it",
            Self::OtherAssociatedData => "the data was sealed with other associated data, and so for another use",
            Self::SealedByStandIn => "the data was sealed by the development stand-in, which SGX does not trust",
            Self::SealedBySgx => "the data was sealed by SGX, so the development stand-in cannot open it",
            Self::TooLarge { size } => return write!(f, "{size} bytes are over the limit of {MOST_BYTES} for sealing"),
            Self::NoMemory => "the enclave's heap has no room to seal or unseal this much; raise its `heap`",
            Self::Value(cause) => return write!(f, "the sealed value: {}", Inert(cause)),
            Self::Sdk(status) => return write!(f, "sealing failed with the SDK's status {status:#x}"),
        })
    }
}

impl serde::ser::StdError for SealError {}
