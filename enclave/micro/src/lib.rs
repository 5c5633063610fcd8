//! The workloads of the published benchmarks: five microbenchmarks under eleven mitigation settings, and SGXJail's
//! experiments.
//!
//! An enclave is made by [`Workloads::new`]. [`Workloads::native`] runs the same code with no boundary.

#![no_std]

extern crate alloc;

mod instructions;
mod mitigation;
mod protected_file;
mod workloads;

use alloc::string::String;
use alloc::vec::Vec;

pub use mitigation::Mitigation;
pub use protected_file::{NODE_BYTES, NONCE_BYTES, TAG_BYTES};
pub use workloads::{Direct, MULTIPLIER, Workloads};

/// What the workloads need of the host.
#[enclave_calls::ocalls]
pub trait Outside {
    /// Returns `value + 1`, wrapping.
    fn pong(&self, value: u64) -> u64;
    /// The whole of the benchmark's file.
    fn read_file(&self) -> Result<Vec<u8>, String>;
    /// Closes an invalid descriptor, and returns the error number.
    fn close_invalid(&self) -> i32;
    /// Opens the protected file, empty.
    fn open_protected(&self) -> Result<(), String>;
    /// Appends to the protected file.
    fn write_protected(&self, node: &[u8]) -> Result<(), String>;
    /// Closes the protected file.
    fn close_protected(&self) -> Result<(), String>;
}

/// The workloads. Each result depends on all the work, so that a caller can check it.
///
/// *Operations* come in pairs: pair `i`, from 0, turns `x` into `(x ^ i) * MULTIPLIER`, wrapping. The *checksum* of
/// `n` little-endian words, the last padded with zeros, is the length in bytes plus the sum of `(n - i) * word[i]`.
#[enclave_calls::ecalls(ocalls = Outside)]
pub trait Micro {
    /// 2,000 operations on `seed`.
    fn ecall(&self, setting: Mitigation, seed: u64) -> u64;
    /// 2,000 operations, the OCALL `pong`, and 100 more.
    fn ocall(&self, setting: Mitigation, seed: u64) -> Result<u64, String>;
    /// The OCALL `pong`, at once.
    fn pingpong(&self, setting: Mitigation, value: u64) -> Result<u64, String>;
    /// The checksum of the file, which one OCALL reads.
    fn fileread(&self, setting: Mitigation) -> Result<u64, String>;
    /// As `fileread`, with a barrier every 64 bytes and a secure wipe.
    fn sgxread(&self, setting: Mitigation) -> Result<u64, String>;

    /// Returns `value + 1`, wrapping: SGXJail's ECALL latency.
    fn ping(&self, value: u64) -> u64;
    /// Passes `value` through `pong` `count` times: SGXJail's OCALL latency.
    fn pongs(&self, value: u64, count: u64) -> Result<u64, String>;
    /// Does `operations` operations, then adds what `close_invalid` returns, `ocalls` times over.
    fn sweep(&self, seed: u64, ocalls: u64, operations: u64) -> Result<u64, String>;
    /// Opens the protected file, writes `payload` encrypted with AES-128-GCM, and closes it.
    fn protect(&self, key: [u8; 16], payload: &[u8]) -> Result<(), String>;

    /// One more than the sum of the words in `bytes`, wrapping: the request that other libraries are compared on.
    fn sum(&self, bytes: &[u8]) -> u64;
}

enclave_calls::export!(MicroProxy, Workloads::new);
