//! The host's own code under the loom model checker. They need its private modules, so its `lib.rs` includes them.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p enclave-calls-host --lib --target-dir target/loom`

#[allow(dead_code)]
#[path = "../../crates/core/tests/loom/checker.rs"]
pub mod checker;
mod enclave;
mod line;
mod reactor;
mod shutdown;
mod world;
