//! The encoding of a graph of calls, and of its results.
//!
//! A request is a byte that says how many more threads could help, then the nodes. A node is its method and
//! its flags in two bytes, a byte that counts its pieces, and the pieces, which joined are its arguments.
//! A reply has an entry for each node.

mod building;
mod inputs;
mod results;

pub use building::{Builder, Draft, Node, OkOf};
pub use inputs::{Input, InputRef};
pub use results::Results;

use crate::error::{CallError, Failure};
use crate::wire;

/// Set beside a node's method: its result feeds another call, and so stays inside.
pub const FEEDS: u16 = 1 << 15;
/// Set beside that: its result goes back to the host all the same.
pub const KEPT: u16 = 1 << 14;
/// The most calls in one graph.
pub const MAX_NODES: usize = 1 << 22;

/// Part of a node's arguments. Four bytes: the case in the top two bits, and its number below.
#[derive(Clone, Copy)]
pub enum Piece {
    /// So many bytes, which follow.
    Bytes(usize),
    /// The result of an earlier node.
    Result(usize),
    /// The content of an earlier node's `Ok`.
    Ok(usize),
}

impl Piece {
    /// The highest number that a piece can hold.
    pub const MOST: usize = (1 << 30) - 1;

    /// The piece as it is sent.
    #[inline]
    pub fn encode(self) -> [u8; 4] {
        let (case, number) = match self {
            Self::Bytes(len) => (0, len),
            Self::Result(node) => (1, node),
            Self::Ok(node) => (2, node),
        };
        (case << 30 | number.min(Self::MOST) as u32).to_le_bytes()
    }

    /// The piece that was sent.
    #[inline]
    pub fn decode(word: u32) -> Self {
        let number = word as usize & Self::MOST;
        match word >> 30 {
            0 => Self::Bytes(number),
            1 => Self::Result(number),
            _ => Self::Ok(number),
        }
    }
}

/// The first byte of a reply's entry. A length and that many bytes follow all but `INSIDE`.
pub mod outcome {
    /// The call succeeded, and its result stayed inside.
    pub const INSIDE: u8 = 0;
    /// The result.
    pub const VALUE: u8 = 1;
    /// A failure report.
    pub const FAILED: u8 = 2;
    /// In place of all entries: the graph has paused, and eight bytes follow that name it.
    pub const PAUSED: u8 = 3;
    /// In place of all entries: the graph has not started, because there would be no room for it to pause.
    pub const NO_ROOM: u8 = 4;
}

/// What names a graph that has paused, if `reply` says that it has. The host sends that to have it go on.
#[inline]
pub fn paused(reply: &[u8]) -> Option<[u8; 8]> {
    reply.strip_prefix(&[outcome::PAUSED])?.try_into().ok()
}

/// The error for a graph of more than [`MAX_NODES`] calls.
#[cold]
pub fn too_many_nodes() -> Failure {
    Failure::Encoding(alloc::format!("a graph has at most {MAX_NODES} calls"))
}

/// The error in a `FAILED` entry.
pub fn read_failure(report: &[u8]) -> CallError {
    match wire::decode(report) {
        Ok((reason, may_have_run)) => CallError::Failed { reason, may_have_run },
        Err(unreadable) => *unreadable.after_starting(),
    }
}
