//! What the host of `enclave-calls` decides, as functions of what it has measured. The crate is `no_std`, so nothing
//! here can read a clock, sleep or make a system call. `docs/routing.md` explains the rules.
//!
//! Programs depend on `enclave-calls`, which re-exports what they need. Nothing else here is stable.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod constants;
pub mod deadlock;
pub mod graphs;
pub mod lanes;
pub mod methods;
pub mod placement;
pub mod poll_delay;
pub mod settings;
pub mod stats;
mod tuner;
pub mod workers;

pub use tuner::{Reason, Sample, Traits, Tuner};
