//! Thin wrappers for what the kernel provides.

#![allow(unsafe_code)]

#[cfg_attr(all(loom, test), path = "../../../../tests/host_models/clock.rs")]
pub mod clock;
pub mod cores;
#[cfg_attr(all(loom, test), path = "../../../../tests/host_models/futex.rs")]
pub mod futex;
pub mod heap;
#[cfg_attr(all(loom, test), path = "../../../../tests/host_models/memory.rs")]
pub mod memory;
pub mod process;
pub mod threads;
pub mod unwinding;
