//! The only code that touches shared memory. It keeps these rules for everything else:
//!
//! - Shared memory is made of [`Word`]s, so every access is aligned and 8 bytes wide (INTEL-SA-00615, -00657).
//! - Bytes come in by one copy into a private [`Inbox`]. No `&[u8]` into shared memory exists.
//! - Bytes go out padded with zeros.
//! - A [`Region`] is checked once, and its size stays private.

#![allow(unsafe_code)]

mod copy;
mod hints;
mod inbox;
pub mod layout;
mod outbox;
mod pooled_buffer;
mod region;
#[cfg(test)]
mod tests;
mod waits;
mod word;

pub use copy::Writer;
pub use hints::{clamp, prepare_to_read, prepare_to_write, speculation_fence};
pub use inbox::{Inbox, LARGE_INBOX, SMALL_INBOX, SmallInbox};
pub use outbox::Outbox;
pub use pooled_buffer::{PooledBuffer, reserve};
pub use region::{Geometry, Queue, Region};
pub use waits::{EventCount, WaitWord, Waiter, WakeReason, WorkerWord};
pub use word::Word;
