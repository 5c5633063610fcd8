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

/// `Debug` for a type whose content is the library's own business, or may be a secret.
#[macro_export]
macro_rules! debug_by_name {
    ($name:ident $(<$parameter:ident>)? $(where $($bounds:tt)+)?) => {
        impl$(<$parameter>)? core::fmt::Debug for $name$(<$parameter>)? $(where $($bounds)+)? {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

pub mod boundary;
pub mod composition;
pub mod error;
pub mod graph;
pub mod handle;
pub mod interface;
pub mod locks;
pub mod memory;
pub mod objects;
pub mod protocol;
mod rare;
pub mod sync;
pub mod tasks;
pub mod trusted;
pub mod wire;
