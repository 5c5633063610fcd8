//! Values as bytes. `docs/protocol.md` specifies the two forms that a value can take.
//!
//! At launch, `tracing` finds the [`Schema`] of each type: what its `Deserialize` impl asks for. A value that writes
//! just that goes in the `compact` form, which has no names and no types in it. Any other goes in the `described` one.
//!
//! Each module imports only those that come before it here.

mod error;

mod bulk;
mod message;
mod schema;
mod sink;

mod budget;
mod fixed;
mod input;

mod collections;

mod described;

mod compact;

mod compare;
mod value;

mod adapters;
#[cfg(feature = "std")]
mod io_error;

mod tracing;

mod codec;
#[cfg(test)]
mod tests;

pub use adapters::{Parts, Pick, PickContainer, PickOther, Reads, Same, Writes};
pub use budget::Budget;
pub use codec::{Codec, Put, PutAny, Traced, decode, decode_within};
pub use error::WireError;
#[cfg(feature = "std")]
pub use io_error::PickIo;
pub use message::{Message, Pace};
pub use schema::{DEPTH_LIMIT, OK_TAG, Schema, mix, mix_bytes};
pub use tracing::{Probe, outline};
pub use value::Reader;
