//! All that comes out of the enclave.

use alloc::string::String;
use core::fmt;
use core::net::SocketAddr;

use rules::Action;
use serde::{Deserialize, Serialize};
use streams::Loss;
use tls::Fault;

/// Something that the enclave says about one direction of a flow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Finding {
    /// It matched a rule.
    Alert {
        /// Its sender and its receiver.
        ends: [SocketAddr; 2],
        /// The rule's number.
        sid: u32,
        /// The rule's action.
        action: Action,
        /// The rule's `msg`.
        message: String,
    },
    /// It is over.
    Flow {
        /// Its sender and its receiver.
        ends: [SocketAddr; 2],
        /// How much application data was inspected.
        bytes: u64,
        /// Whether that was all of it.
        status: Status,
        /// The hash of those bytes, if the keys' supplier asked for it.
        sha256: Option<[u8; 32]>,
    },
}

/// Whether a direction was fully inspected, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// It was.
    Inspected,
    /// Its TLS could not be followed.
    Tls(Fault),
    /// Its TCP could not be followed.
    Tcp(Loss),
    /// It was open where the capture breaks off.
    CaptureCutOff,
    /// The enclave had no room for its unfinished records and matches.
    OutOfMemory,
}

impl Status {
    /// A name for programs to read.
    pub fn name(self) -> &'static str {
        match self {
            Self::Inspected => "inspected",
            Self::Tls(fault) => fault.name(),
            Self::Tcp(Loss::Gap(_)) => "gap",
            Self::CaptureCutOff => "cut-off",
            Self::Tcp(Loss::Evicted) | Self::OutOfMemory => "over-limit",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inspected => f.write_str("inspected"),
            Self::Tls(fault) => fault.fmt(f),
            Self::Tcp(loss) => loss.fmt(f),
            Self::CaptureCutOff => f.write_str("the capture is cut off while it is open"),
            Self::OutOfMemory => f.write_str("too many flows were in the middle of a record at once"),
        }
    }
}
