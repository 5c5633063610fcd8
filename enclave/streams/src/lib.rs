//! TCP reassembly in bounded memory.
//!
//! Give [`Streams`] each [`Segment`], and it tells a [`Sink`] when a flow opens, the bytes of each direction in order
//! and once, and how the flow ends. Where segments overlap, the bytes that came first win. Checksums are not checked,
//! as a capture on the sender's machine has none yet.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod half;
mod segment;
mod table;

use core::fmt;
use core::net::SocketAddr;

pub use half::Half;
pub use segment::Segment;
use serde::{Deserialize, Serialize};
pub use table::Streams;

/// Takes what [`Streams`] puts together. Side 0 of a flow is what `ends[0]` sends, and side 1 what `ends[1]` does.
pub trait Sink {
    /// What the sink keeps for each flow.
    type Flow;

    /// A flow has begun. `ends[0]` opened it, or if that was not seen, sent its first data.
    fn open(&mut self, ends: [SocketAddr; 2]) -> Self::Flow;

    /// The next bytes of one side. They are never empty.
    fn data(&mut self, flow: &mut Self::Flow, side: usize, bytes: &[u8]);

    /// The flow is over. Each side has its loss, unless all that is known to have been sent was passed on.
    fn close(&mut self, flow: Self::Flow, losses: [Option<Loss>; 2]);
}

/// Why one side's bytes stopped early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Loss {
    /// The byte at this offset never came, or not before the memory for later ones ran out.
    Gap(u64),
    /// The flow had been idle the longest when there were too many.
    Evicted,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gap(offset) => write!(f, "there is a gap in the TCP stream after {offset} bytes"),
            Self::Evicted => f.write_str("too many flows were open, and this one had been idle the longest"),
        }
    }
}

/// What bounds the memory of [`Streams`].
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Open flows, of about 300 bytes each. As many closed ones are remembered, up to 16,384.
    pub flows: usize,
    /// Bytes that one side may hold beyond a hole.
    pub held_per_side: usize,
    /// Bytes that all may hold together.
    pub held: usize,
}
