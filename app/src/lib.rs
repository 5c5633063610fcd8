//! The host halves of the showcase. They use the public API of `enclave-calls` alone.

pub mod digest;
pub mod inspect;
mod operand;
pub mod tunnel;
