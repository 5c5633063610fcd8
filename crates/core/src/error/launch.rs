//! Why a launch has no enclave.

use alloc::string::String;
use core::fmt;
use core::time::Duration;

use super::{Ending, Inert};

/// Why an enclave did not start.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LaunchError {
    /// A setting is out of range, or the backend cannot run here. The text says which, and what to do.
    Setup(String),
    /// The two halves were built from different versions of a trait, or of a type that it carries.
    Mismatch {
        /// The host's ECALL trait.
        host: &'static str,
        /// The enclave's.
        enclave: String,
    },
    /// The enclave ended while it was making its state.
    Ended(Ending),
    /// It did not answer within the launch timeout.
    TimedOut(Duration),
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot launch the enclave: ")?;
        match self {
            Self::Setup(cause) => Inert(cause).fmt(f),
            Self::Mismatch { host, enclave } => write!(
                f,
                "its interface `{}` is not the host's `{host}`; a method, an OCALL or a type that they carry differs, \
                 so build both halves from the same source",
                Inert(enclave)
            ),
            Self::Ended(cause) => cause.fmt(f),
            Self::TimedOut(timeout) => write!(f, "it did not start within {timeout:?}; raise `launch_timeout`"),
        }
    }
}

impl serde::ser::StdError for LaunchError {}
