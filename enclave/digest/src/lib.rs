//! An enclave that hashes files, which it reads from the host a block at a time.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use sha2::{Digest as _, Sha256};

/// A block fits in a slot's window, and in the cache of the core that hashes it.
pub const BLOCK_BYTES: u32 = 128 * 1024;

/// The host's files. It names them by number, so the enclave can read none that it was not given.
#[enclave_calls::ocalls]
pub trait Files {
    /// The next block of `file`, of at most `most` bytes. It is empty at the end.
    fn read(&self, file: u32, most: u32) -> Result<Vec<u8>, String>;
}

/// Hashing, in the enclave.
#[enclave_calls::ecalls(ocalls = Files)]
pub trait Digest {
    /// The SHA-256 of `file`.
    fn sha256(&self, file: u32) -> Result<[u8; 32], String>;
}

/// The enclave's state.
pub struct Hasher(pub FilesProxy);

impl Digest for Hasher {
    fn sha256(&self, file: u32) -> Result<[u8; 32], String> {
        sha256(|| self.0.read(file, BLOCK_BYTES).map_err(|error| error.to_string())?)
    }
}

/// Hashes blocks up to the first empty one.
pub fn sha256(mut next_block: impl FnMut() -> Result<Vec<u8>, String>) -> Result<[u8; 32], String> {
    let mut hash = Sha256::new();
    loop {
        match next_block()? {
            block if block.is_empty() => return Ok(hash.finalize().into()),
            block => hash.update(block),
        }
    }
}

enclave_calls::export!(DigestProxy, Hasher);
