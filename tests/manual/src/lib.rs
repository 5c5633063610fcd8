//! Runs the programs in the README and the docs as doc tests. `cargo xtask trial` covers the README's SGX steps.

#![cfg(doctest)]

#[doc = include_str!("../../../README.md")]
mod readme {}

#[doc = include_str!("../../../docs/getting-started.md")]
mod getting_started {}

#[doc = include_str!("../../../docs/jail.md")]
mod jail {}

#[doc = include_str!("../../../docs/tasks.md")]
mod tasks {}

#[doc = include_str!("../../../docs/values.md")]
mod values {}
