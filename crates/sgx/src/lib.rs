//! Joins the trusted side of `enclave-calls` to an SGX runtime, through the two functions of `enclave_calls.edl`.
//!
//! Programs depend on `enclave-calls`, whose `sgx` features bring this in.

#![no_std]
#![allow(unsafe_code)]

extern crate alloc;

#[cfg(feature = "image")]
mod bridge;
#[cfg(any(feature = "image", test))]
mod cpuid;
#[cfg(feature = "image")]
mod cpuid_table;
#[cfg(not(test))]
mod entry;
#[cfg(not(test))]
mod instance;
#[cfg(not(test))]
mod memory;
#[cfg(not(test))]
pub mod processor;
#[cfg(feature = "image")]
mod random;
#[cfg(feature = "runtime")]
mod runtime;
