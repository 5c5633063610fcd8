//! Why a launch has no enclave.

use alloc::string::{String, ToString};
use core::fmt;
use core::time::Duration;

use serde::ser::StdError;

use super::{Ending, Inert};

/// Why an enclave did not start.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LaunchError {
    /// A setting is out of range, or the backend cannot run here. The text says which, and what to do.
    Setup(String),
    /// The enclave lacks one of the host's methods, or the two differ in a method or in a type that it carries.
    Mismatch {
        /// The host's ECALL trait.
        host: &'static str,
        /// The enclave's, and the first difference.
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
            Self::Mismatch { host, enclave } => write!(f, "the host's `{host}` does not fit its {}", Inert(enclave)),
            Self::Ended(cause) => cause.fmt(f),
            Self::TimedOut(timeout) => write!(f, "it did not start within {timeout:?}; raise `launch_timeout`"),
        }
    }
}

impl StdError for LaunchError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        let Self::Ended(cause) = self else { return None };
        Some(cause)
    }
}

/// Why an enclave whose constructor can fail did not start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TryLaunchError<E> {
    /// The constructor returned this.
    Constructor(E),
    /// Anything else.
    Launch(LaunchError),
}

impl<E> From<LaunchError> for TryLaunchError<E> {
    fn from(error: LaunchError) -> Self {
        Self::Launch(error)
    }
}

impl From<TryLaunchError<core::convert::Infallible>> for LaunchError {
    fn from(error: TryLaunchError<core::convert::Infallible>) -> Self {
        match error {
            TryLaunchError::Constructor(never) => match never {},
            TryLaunchError::Launch(error) => error,
        }
    }
}

impl<E: fmt::Display> fmt::Display for TryLaunchError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constructor(error) => write!(f, "the enclave's constructor failed: {}", Inert(&error.to_string())),
            Self::Launch(error) => error.fmt(f),
        }
    }
}

impl<E: StdError + 'static> StdError for TryLaunchError<E> {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::Constructor(error) => Some(error),
            Self::Launch(error) => error.source(),
        }
    }
}
