//! Decrypts observed TLS 1.2 and 1.3 connections with the secrets of a key log.
//!
//! Put each line of the log into [`Keys`], and give a [`Connection`] the bytes of both its directions, each in order.
//! Only plaintext whose tag is right comes out. A direction that cannot be followed stops with a [`Fault`].

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod cipher;
mod connection;
mod direction;
mod handshake;
mod keylog;
mod schedule;

use core::fmt;

pub use connection::Connection;
pub use keylog::{BadLine, Entry, Keys};
use serde::{Deserialize, Serialize};

/// Why some of a direction's application data was not decrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// It does not start as TLS does.
    NotTls,
    /// One of the two hello messages was not seen.
    NoHandshake,
    /// The key log lacks its secret.
    NoKey,
    /// Its early data could not be decrypted. The rest was.
    EarlyData,
    /// It uses this version, which is neither 1.2 nor 1.3.
    Version(u16),
    /// It uses this cipher suite, which is neither AES-GCM nor ChaCha20-Poly1305.
    Suite(u16),
    /// It compresses its records.
    Compressed,
    /// A record was altered, or the secret is wrong.
    BadTag,
    /// A record or a handshake message breaks the protocol.
    Malformed,
    /// It ends within a record.
    CutOff,
}

impl Fault {
    /// A name for programs to read.
    pub fn name(self) -> &'static str {
        match self {
            Self::NotTls => "not-tls",
            Self::NoHandshake => "no-handshake",
            Self::NoKey | Self::EarlyData => "no-key",
            Self::Version(_) | Self::Suite(_) | Self::Compressed => "unsupported",
            Self::BadTag => "bad-tag",
            Self::Malformed => "malformed",
            Self::CutOff => "cut-off",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NotTls => f.write_str("it does not start with a TLS record"),
            Self::NoHandshake => f.write_str("the start of the TLS handshake was not seen"),
            Self::NoKey => f.write_str("the key log has no key for it"),
            Self::EarlyData => f.write_str("the key log has no key that opens its early data"),
            Self::Version(0x300) => f.write_str("SSL 3.0 is not supported"),
            Self::Version(version @ 0x301..=0x302) => write!(f, "TLS 1.{} is not supported", version - 0x301),
            Self::Version(version) => write!(f, "TLS version {version:#06x} is not supported"),
            Self::Suite(id) => write!(f, "the cipher suite {id:#06x} is not supported"),
            Self::Compressed => f.write_str("TLS compression is not supported"),
            Self::BadTag => f.write_str("a record has a bad tag: it was altered, or the key is wrong"),
            Self::Malformed => f.write_str("a record or handshake message is malformed"),
            Self::CutOff => f.write_str("it is cut off within a record"),
        }
    }
}
