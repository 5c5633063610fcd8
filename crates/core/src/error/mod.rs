//! Why a call has no result.

mod ending;
mod launch;
mod text;

use alloc::boxed::Box;
use alloc::string::String;
use core::fmt;

pub use ending::{Ending, Violation};
#[cfg(feature = "std")]
pub use launch::SystemError;
pub use launch::{LaunchError, TryLaunchError};
// serde's name for `core::error::Error`, which Rust 1.75 lacks.
use serde::ser::StdError;
use serde::{Deserialize, Serialize};
pub use text::{Inert, syscall_name};

/// A call that gave no result. The method's own errors are not here: they are part of its result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallError {
    /// This call failed. The enclave lives, and the next call can succeed.
    Failed {
        /// What went wrong.
        reason: Failure,
        /// False if the method certainly did not start.
        may_have_run: bool,
    },
    /// The enclave has ended. Every later call gets the same cause.
    Ended {
        /// What ended it.
        cause: Ending,
        /// False if the method certainly did not start.
        may_have_run: bool,
    },
}

/// A result inside the library. With its error in a box, it stays in a register.
pub type Fallible<T = ()> = Result<T, Box<CallError>>;

#[doc(hidden)]
impl From<Box<Self>> for CallError {
    #[cold]
    fn from(boxed: Box<Self>) -> Self {
        *boxed
    }
}

/// Why one call failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Failure {
    /// The arguments or the result are over the message limit, or would take more than twice that once decoded.
    TooLarge {
        /// Bytes needed.
        size: u64,
        /// Bytes allowed.
        limit: u64,
    },
    /// One side had no room on its heap for the message.
    NoMemory {
        /// Bytes needed.
        size: u64,
    },
    /// A value could not be encoded or decoded.
    Encoding(String),
    /// A `Serialize` or `Deserialize` impl refused a value.
    Rejected(String),
    /// Calls were nested past the limit.
    TooDeep {
        /// Levels allowed.
        limit: u32,
    },
    /// The call's time ran out.
    TimedOut,
    /// No slot or thread was free, and the call could not wait for one.
    Busy,
    /// A blocking call was made on the only thread of the runtime that its `async` OCALL handler runs on.
    WouldDeadlock,
    /// The host's OCALL handler panicked, or its runtime dropped it.
    HandlerPanicked,
    /// The other side has no such method, or is not ready to run it.
    Unavailable,
    /// A call of the same graph, whose result this one needed, failed.
    Dependency,
    /// The graph holds no such result: it stayed inside, or its node is from another graph.
    NotReturned,
    /// A handle names no such object: it is forged, its object has been freed, or it is from another enclave.
    BadHandle,
    /// Another call has the object, and one of the two takes `&mut self`.
    ObjectInUse,
    /// The other side holds handles to as many objects as it may.
    TooManyObjects {
        /// Objects allowed.
        limit: u64,
    },
}

impl CallError {
    /// Whether the method may have started. If not, repeating the call is safe.
    pub fn may_have_run(&self) -> bool {
        let (Self::Failed { may_have_run, .. } | Self::Ended { may_have_run, .. }) = self;
        *may_have_run
    }

    /// Why the call failed, if the enclave lives on.
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed { reason, .. } => Some(reason),
            Self::Ended { .. } => None,
        }
    }

    /// Why the enclave ended, if it has.
    pub fn ending(&self) -> Option<&Ending> {
        match self {
            Self::Failed { .. } => None,
            Self::Ended { cause, .. } => Some(cause),
        }
    }

    #[doc(hidden)]
    #[cold]
    pub fn never_ran(self: Box<Self>) -> Box<Self> {
        self.with_may_have_run(false)
    }

    #[doc(hidden)]
    #[cold]
    pub fn with_may_have_run(mut self: Box<Self>, answer: bool) -> Box<Self> {
        let (Self::Failed { may_have_run, .. } | Self::Ended { may_have_run, .. }) = &mut *self;
        *may_have_run = answer;
        self
    }
}

#[doc(hidden)]
impl Failure {
    #[cold]
    pub fn before_running(self) -> Box<CallError> {
        Box::new(CallError::Failed { reason: self, may_have_run: false })
    }

    #[cold]
    pub fn after_starting(self) -> Box<CallError> {
        Box::new(CallError::Failed { reason: self, may_have_run: true })
    }
}

#[doc(hidden)]
impl Ending {
    #[cold]
    pub fn after_starting(self) -> Box<CallError> {
        Box::new(CallError::Ended { cause: self, may_have_run: true })
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { reason, .. } => reason.fmt(f)?,
            Self::Ended { cause, .. } => cause.fmt(f)?,
        }
        f.write_str(if self.may_have_run() { " (the call may have run)" } else { " (the call did not run)" })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge { size, limit } => {
                write!(f, "a message of {size} bytes is over the limit of {limit}; split it or raise `message_limit`")?;
                f.write_str(if *size > limit.saturating_mul(2) {
                    " (this may be the memory for its decoded values)"
                } else {
                    ""
                })
            }
            Self::NoMemory { size } => {
                write!(f, "a message of {size} bytes does not fit in the free heap; split it or allow more memory")
            }
            Self::Encoding(cause) => write!(f, "a value cannot cross the boundary: {}", Inert(cause)),
            Self::Rejected(cause) => write!(f, "a value was rejected by its type: {}", Inert(cause)),
            Self::TooDeep { limit } => write!(f, "calls are nested more than {limit} deep"),
            Self::TimedOut => f.write_str("the call timed out"),
            Self::Busy => f.write_str("no slot or enclave thread is free"),
            Self::WouldDeadlock => f.write_str(
                "a blocking call would stop the only thread that can run the async OCALL handler; await the call",
            ),
            Self::HandlerPanicked => f.write_str("the host's OCALL handler panicked or was dropped"),
            Self::Unavailable => f.write_str("the other side has no such method, or is starting or stopping"),
            Self::Dependency => f.write_str("a call that this one depends on failed"),
            Self::NotReturned => {
                f.write_str("the result stayed inside (see `keep`), or its node is from another graph")
            }
            Self::BadHandle => {
                f.write_str("a handle names no such object; it may be from another or an earlier enclave")
            }
            Self::ObjectInUse => f.write_str("the object is still in another call, such as one that has timed out"),
            Self::TooManyObjects { limit } => {
                write!(f, "there are handles to {limit} objects already; drop some, or raise `object_limit`")
            }
        }
    }
}

impl StdError for CallError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(match self {
            Self::Failed { reason, .. } => reason,
            Self::Ended { cause, .. } => cause,
        })
    }
}

impl StdError for Failure {}
