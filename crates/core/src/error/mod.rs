//! Why a call has no result.

mod launch;

use alloc::boxed::Box;
use alloc::string::String;
use core::fmt;

pub use launch::LaunchError;
use serde::{Deserialize, Serialize};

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
}

/// Why an enclave ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Ending {
    /// It was shut down, or its last proxy was dropped.
    ShutDown,
    /// Its code panicked.
    Panicked {
        /// The panic's text and place. Release builds keep it inside.
        message: Option<String>,
    },
    /// Its heap was exhausted.
    OutOfMemory,
    /// One of its threads ran out of stack.
    StackOverflow,
    /// Jailed code made a system call that the filter forbids.
    ForbiddenSyscall {
        /// The call's number on x86-64 Linux.
        number: u32,
    },
    /// A signal ended it.
    Killed {
        /// The signal's number.
        signal: i32,
    },
    /// The jail's process exited.
    Exited {
        /// Its exit status.
        status: i32,
    },
    /// The other side broke the protocol.
    Protocol(Violation),
    /// The SGX runtime reported a fault, such as an enclave lost after a suspend.
    Sgx(String),
    /// It could not be set up.
    Setup(String),
    /// This process is a fork of the one that launched it.
    Forked,
}

/// What a peer wrote that no honest peer writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Violation {
    /// A message that does not follow the one before it.
    OutOfTurn,
    /// A kind of message that cannot come at this point.
    UnexpectedKind,
    /// A reply that names another method than its request.
    WrongMethod,
    /// A position outside the message or the window.
    BadCursor,
    /// A failure report that cannot be read.
    BadReport,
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

/// Prints text that the other side may have chosen, with its control characters escaped.
pub struct Inert<'a>(pub &'a str);

impl fmt::Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| if c.is_control() { c.escape_debug().fmt(f) } else { c.fmt(f) })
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
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ShutDown => f.write_str("the enclave was shut down"),
            Self::Panicked { message: Some(text) } => write!(f, "the enclave panicked: {}", Inert(text)),
            Self::Panicked { message: None } => f.write_str("the enclave panicked; a debug build shows the message"),
            Self::OutOfMemory => f.write_str("the enclave ran out of memory"),
            Self::StackOverflow => f.write_str("the enclave ran out of stack"),
            Self::ForbiddenSyscall { number: 1 } => {
                f.write_str("jailed code made the forbidden system call 1 (write); print through an OCALL instead")
            }
            Self::ForbiddenSyscall { number } => {
                write!(f, "jailed code made the forbidden system call {number}; do that work in an OCALL")
            }
            Self::Killed { signal } => write!(f, "the enclave was killed by signal {signal}"),
            Self::Exited { status } => write!(f, "the jail exited with status {status}"),
            Self::Protocol(violation) => write!(f, "the other side broke the protocol: {violation}"),
            Self::Sgx(text) | Self::Setup(text) => Inert(text).fmt(f),
            Self::Forked => f.write_str("the enclave belongs to the parent of this forked process"),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfTurn => "a message came out of turn",
            Self::UnexpectedKind => "a message was of the wrong kind",
            Self::WrongMethod => "a reply named another method",
            Self::BadCursor => "a position lay outside its message",
            Self::BadReport => "a failure report could not be read",
        })
    }
}

// serde's name for `core::error::Error`, which Rust 1.75 lacks.
impl serde::ser::StdError for CallError {}
impl serde::ser::StdError for Failure {}
impl serde::ser::StdError for Ending {}
