//! Every Rust block of the README and the manual, as a doc test. `build.rs` collects them.

#![cfg(doctest)]

include!(concat!(env!("OUT_DIR"), "/blocks.rs"));
