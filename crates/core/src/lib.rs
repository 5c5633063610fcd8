//! The parts of `enclave-calls` that an enclave links: the wire format, the slot protocol that both sides
//! speak, and the trusted side with its tasks.
//!
//! Programs depend on `enclave-calls`, which re-exports what they need. Nothing else here is stable.

#![no_std]

#[cfg(not(target_arch = "x86_64"))]
compile_error!("enclave-calls runs on x86-64 only");

extern crate alloc;
#[cfg(any(feature = "std", loom, test))]
extern crate std;

pub mod boundary;
pub mod error;
pub mod graph;
pub mod interface;
pub mod memory;
pub mod protocol;
mod rare;
pub mod sync;
pub mod tasks;
pub mod trusted;
pub mod wire;
