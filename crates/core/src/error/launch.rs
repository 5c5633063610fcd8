//! Why a launch has no enclave.

use alloc::format;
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
    /// The operating system refused the host some memory, a thread or a process. `source()` is the `io::Error`.
    #[cfg(feature = "std")]
    System(SystemError),
}

/// What the host could not do, and the operating system's error.
#[cfg(feature = "std")]
#[derive(Clone, Debug)]
pub struct SystemError(String, alloc::sync::Arc<std::io::Error>);

#[cfg(feature = "std")]
impl PartialEq for SystemError {
    fn eq(&self, other: &Self) -> bool {
        (&self.0, self.1.kind()) == (&other.0, other.1.kind())
    }
}

#[cfg(feature = "std")]
impl Eq for SystemError {}

#[doc(hidden)]
impl From<String> for LaunchError {
    fn from(cause: String) -> Self {
        Self::Setup(cause)
    }
}

#[doc(hidden)]
impl LaunchError {
    /// `action` completes "cannot".
    #[cfg(feature = "std")]
    pub fn system(action: impl Into<String>, source: impl Into<std::io::Error>) -> Self {
        Self::System(SystemError(action.into(), source.into().into()))
    }

    /// The text without its opening words, and not yet escaped.
    pub fn cause(&self) -> String {
        match self {
            Self::Setup(cause) => cause.clone(),
            Self::Mismatch { host, enclave } => format!("the host's `{host}` does not fit its {enclave}"),
            Self::Ended(cause) => cause.to_string(),
            Self::TimedOut(timeout) => format!("it did not start within {timeout:?}; raise `launch_timeout`"),
            #[cfg(feature = "std")]
            Self::System(SystemError(action, source)) => format!("cannot {action}: {source}"),
        }
    }
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot launch the enclave: {}", Inert(&self.cause()))
    }
}

impl StdError for LaunchError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::Ended(cause) => Some(cause),
            #[cfg(feature = "std")]
            Self::System(SystemError(_, source)) => Some(&**source),
            _ => None,
        }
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
