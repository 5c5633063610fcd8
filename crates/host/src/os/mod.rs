//! Thin wrappers for what the kernel provides.

#![allow(unsafe_code)]

#[cfg_attr(all(loom, test), path = "../../tests/loom/clock.rs")]
pub mod clock;
#[cfg_attr(all(loom, test), path = "../../tests/loom/futex.rs")]
pub mod futex;
pub mod memory;
pub mod process;
pub mod threads;
