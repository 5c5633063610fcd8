//! The reply to a graph.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Node, outcome, read_failure};
use crate::boundary::PooledBuffer;
use crate::error::{CallError, Failure};
use crate::wire::Reader;

/// The outcome of each call of a graph.
pub struct Results {
    graph: u32,
    limit: usize,
    reply: PooledBuffer,
    /// Where each node's entry starts.
    starts: Vec<u32>,
}

crate::debug_by_name!(Results);

/// The outcome in the entry at `start`, and where its content should lie.
#[inline(always)]
fn entry_at(reply: &[u8], start: usize) -> Option<(u8, Range<usize>)> {
    match *reply.get(start..)? {
        [outcome::INSIDE, ..] => Some((outcome::INSIDE, start + 1..start + 1)),
        [outcome, a, b, c, d, ..] => Some((outcome, start + 5..start + 5 + u32::from_le_bytes([a, b, c, d]) as usize)),
        _ => None,
    }
}

impl Results {
    /// Finds the entries of `count` calls in `reply`, from `first` on.
    pub(super) fn read(
        graph: u32,
        limit: usize,
        (reply, first): (PooledBuffer, usize),
        count: usize,
    ) -> Result<Self, Failure> {
        let mut next = first;
        let start_of = |_| {
            let end = entry_at(&reply, next).map_or(usize::MAX, |(_, content)| content.end);
            core::mem::replace(&mut next, end) as u32
        };
        let starts = (0..count).map(start_of).collect();
        if next != reply.len() {
            return Err(Failure::Encoding("a graph's reply has not one entry for each call".into()));
        }
        Ok(Self { graph, limit, reply, starts })
    }

    /// The result of one call, or why it has none.
    #[inline(always)]
    pub fn get<T>(&self, node: Node<T>) -> Result<T, CallError> {
        let start = self.starts.get(node.place.index as usize).filter(|_| node.place.graph == self.graph);
        let entry = start.and_then(|&start| entry_at(&self.reply, start as usize));
        match entry.map(|(outcome, content)| (outcome, &self.reply[content])) {
            Some((outcome::VALUE, bytes)) => {
                // A scalar is read here, which saves each result of a batch an indirect call.
                let mut reader = Reader::of(bytes, 0);
                let scalar = reader.scalar().and_then(Result::ok).filter(|_| reader.finish().is_ok());
                Ok(scalar.map_or_else(|| (node.decode)(bytes, self.limit), Ok).map_err(Failure::after_starting)?)
            }
            Some((outcome::FAILED, report)) => Err(read_failure(report)),
            _ => Err(*Failure::NotReturned.after_starting()),
        }
    }
}
