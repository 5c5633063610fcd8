//! Why an enclave has ended.

use alloc::string::String;
use core::fmt;

use serde::ser::StdError;
use serde::{Deserialize, Serialize};

use super::text::{Inert, signal_name, syscall_name};

const SIGABRT: i32 = 6;

/// Why an enclave ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Ending {
    /// It was shut down, or its last proxy was dropped.
    ShutDown,
    /// Its code panicked.
    Panicked {
        /// The panic's text and place. An SGX image that is not debuggable keeps them inside.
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
    /// The host called `kill`, or had it restarted.
    KilledByHost,
    /// A call had timed out, and was still running after the grace period of `kill_after_timeout`.
    Hung {
        /// The call's method.
        method: String,
    },
    /// The jail's process ended without a report, and the kernel kept no status: the host ignores SIGCHLD, or
    /// something else in it waits for any child.
    StatusLost,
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

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ShutDown => f.write_str("the enclave was shut down"),
            Self::Panicked { message: Some(text) } => write!(f, "the enclave panicked: {}", Inert(text)),
            Self::Panicked { message: None } => {
                f.write_str("the enclave panicked; an SGX image gives the message only in a debug build")
            }
            Self::OutOfMemory => f.write_str("the enclave ran out of memory"),
            Self::StackOverflow => f.write_str("the enclave ran out of stack"),
            Self::ForbiddenSyscall { number } => {
                write!(f, "jailed code made the forbidden system call {number}")?;
                syscall_name(*number).map_or(Ok(()), |name| write!(f, " ({name})"))?;
                f.write_str("; do that work in an OCALL")
            }
            Self::Killed { signal: SIGABRT } => f.write_str("the enclave aborted (SIGABRT); its output may say why"),
            Self::Killed { signal } => {
                write!(f, "the enclave was killed by signal {signal}")?;
                signal_name(*signal).map_or(Ok(()), |name| write!(f, " ({name})"))
            }
            Self::Exited { status } => write!(f, "the jail exited with status {status}"),
            Self::Protocol(violation) => write!(f, "the other side broke the protocol: {violation}"),
            Self::Sgx(text) | Self::Setup(text) => Inert(text).fmt(f),
            Self::Forked => f.write_str("the enclave belongs to the parent of this forked process"),
            Self::KilledByHost => f.write_str("the host killed the enclave"),
            Self::Hung { method } => {
                write!(f, "the enclave was killed because `{}` ran on long after its timeout", Inert(method))
            }
            Self::StatusLost => f.write_str(
                "the jail has ended, most likely by SIGKILL; its status is lost, as the host ignores SIGCHLD or reaps \
                 every child",
            ),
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

impl StdError for Ending {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        let Self::Protocol(violation) = self else { return None };
        Some(violation)
    }
}

impl StdError for Violation {}
