//! Carries an `io::Error`: its number if the system gave it, and else its kind and its text.

// This needs `std`, and so the host's compiler.
#![allow(clippy::incompatible_msrv)]

use alloc::format;
use alloc::string::{String, ToString};
use std::io::{self, ErrorKind};

use serde::de::{DeserializeSeed, Deserializer};
use serde::{Deserialize, Serialize, Serializer};

use super::adapters::{Parts, Pick, Reads, Writes};

/// Kinds go by name, as their numbers are not stable. One that is not here arrives as `Other`.
const KINDS: [ErrorKind; 38] = {
    use ErrorKind::*;
    #[rustfmt::skip]
    let kinds = [
        NotFound, PermissionDenied, ConnectionRefused, ConnectionReset, HostUnreachable, NetworkUnreachable,
        ConnectionAborted, NotConnected, AddrInUse, AddrNotAvailable, NetworkDown, BrokenPipe, AlreadyExists,
        WouldBlock, NotADirectory, IsADirectory, DirectoryNotEmpty, ReadOnlyFilesystem, StaleNetworkFileHandle,
        InvalidInput, InvalidData, TimedOut, WriteZero, StorageFull, NotSeekable, QuotaExceeded, FileTooLarge,
        ResourceBusy, ExecutableFileBusy, Deadlock, CrossesDevices, TooManyLinks, InvalidFilename,
        ArgumentListTooLong, Interrupted, Unsupported, UnexpectedEof, OutOfMemory,
    ];
    kinds
};

#[derive(Serialize, Deserialize)]
enum Carried {
    System(i32),
    Other { kind: String, text: String },
}

/// The adapter, and its seed.
#[derive(Clone, Copy)]
pub struct IoError;

impl Writes<io::Error> for IoError {
    fn write<S: Serializer>(self, error: &io::Error, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = if KINDS.contains(&error.kind()) { error.kind() } else { ErrorKind::Other };
        let other = || Carried::Other { kind: format!("{kind:?}"), text: error.to_string() };
        error.raw_os_error().map_or_else(other, Carried::System).serialize(serializer)
    }
}

impl Reads<'_, io::Error> for IoError {
    type Seed = Self;

    fn seed(self) -> Self {
        self
    }
}

impl<'de> DeserializeSeed<'de> for IoError {
    type Value = io::Error;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<io::Error, D::Error> {
        Ok(match Carried::deserialize(deserializer)? {
            Carried::System(number) => io::Error::from_raw_os_error(number),
            Carried::Other { kind: name, text } => {
                let kind = KINDS.into_iter().find(|kind| format!("{kind:?}") == name);
                io::Error::new(kind.unwrap_or(ErrorKind::Other), text)
            }
        })
    }
}

/// The choice for `io::Error`, and for `io::Result`, whose error is not among its type arguments.
pub trait PickIo<P> {
    /// What it chooses.
    type Adapter;

    /// The adapter.
    fn adapter(self, parts: P) -> Self::Adapter;
}

impl<P> PickIo<P> for Pick<io::Error> {
    type Adapter = IoError;

    fn adapter(self, _: P) -> IoError {
        IoError
    }
}

impl<T, A, B, C, D> PickIo<Parts<A, B, C, D>> for Pick<io::Result<T>> {
    type Adapter = Parts<A, IoError, C, D>;

    fn adapter(self, Parts(ok, _, third, fourth): Parts<A, B, C, D>) -> Self::Adapter {
        Parts(ok, IoError, third, fourth)
    }
}
