//! The protocol's own code under the loom model checker, which tries the orders in which threads can run and the
//! stale values that they can read. A lost wake-up shows as a deadlock.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p enclave-calls-core --test loom --target-dir target/loom`

#[cfg(loom)]
mod checker;
#[cfg(loom)]
mod claims;
#[cfg(loom)]
mod locks;
#[cfg(loom)]
mod model;
#[cfg(loom)]
mod streams;
#[cfg(loom)]
mod tasks;
#[cfg(loom)]
mod wake_ups;

#[cfg(not(loom))]
#[test]
#[ignore = "the models need RUSTFLAGS=\"--cfg loom\""]
fn models() {
    panic!("build with RUSTFLAGS=\"--cfg loom\"");
}
