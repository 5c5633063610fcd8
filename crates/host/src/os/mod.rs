//! Thin wrappers for what the kernel provides.

#![allow(unsafe_code)]

pub mod futex;
pub mod memory;
pub mod process;
