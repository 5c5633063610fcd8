//! A peer that breaks the protocol as a script of bytes tells it to. Each `play` function takes any bytes, and
//! panics only if the honest side misbehaves, so the same code serves property tests and fuzzers.

pub mod arena;
pub mod dispatcher;
pub mod graph;
mod handlers;
pub mod lying_enclave;
pub mod lying_host;
mod moves;
pub mod payload;
mod script;
pub mod values;

pub use moves::{Liar, SlotId, places};
pub use script::Script;

/// The message limit in these runs: above a window, so that messages stream.
pub const MESSAGE_LIMIT: usize = 600 * 1024;
