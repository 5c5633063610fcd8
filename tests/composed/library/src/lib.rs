//! Traits that another crate's enclave serves and calls.

#![no_std]
#![forbid(unsafe_code, unused_must_use, dead_code, deprecated)]

extern crate alloc;

use alloc::vec::Vec;

/// A type that only this crate's signatures name.
pub type Version = (u8, u8);

/// A supertrait's supertrait.
#[enclave_calls::ecalls]
pub trait Named {
    /// The enclave's number.
    fn id(&self) -> u32;
}

/// A supertrait, some of whose methods are named like the library's.
#[enclave_calls::ecalls]
pub trait Versioned: Named + Send {
    /// The version.
    fn version(&self) -> Version;
    /// 11.
    fn stats(&self) -> u8;
    /// 12.
    fn run(&self) -> u8;
}

/// A trait that comes with its own state.
#[enclave_calls::ecalls]
pub trait Health {
    /// One more than `number`.
    fn ping(&self, number: u32) -> u32;
}

/// That state.
pub struct Healthy;

impl Health for Healthy {
    fn ping(&self, number: u32) -> u32 {
        number + 1
    }
}

/// An OCALL trait that comes with its own handler.
#[enclave_calls::ocalls]
pub trait Storage {
    /// The bytes of `key`, reversed.
    fn load(&self, key: &str) -> Vec<u8>;
}

/// That handler.
pub struct Mirror;

impl Storage for Mirror {
    fn load(&self, key: &str) -> Vec<u8> {
        key.bytes().rev().collect()
    }
}

/// A supertrait of an OCALL trait.
#[enclave_calls::ocalls]
pub trait Clock {
    /// The time.
    fn now(&self) -> u64;
}
