//! Runs a graph's calls one after the other, for calls so short that handing one to another thread would cost more
//! than running it.

use alloc::vec::Vec;
use core::mem::size_of_val;

use super::Turn;
use super::node::{self, Node, entry_head, reserve, within};
use crate::boundary::PooledBuffer;
use crate::composition::Dispatcher;
use crate::error::{Failure, Fallible};
use crate::graph::outcome;

/// Each of the buffers that one graph leaves to the next has at most this many items.
const MOST_KEPT: usize = 4096;

/// What a graph works in. Allocating it would cost a small one as much as four of its calls.
#[derive(Default)]
pub struct Buffers {
    pub reply: PooledBuffer,
    /// The results that are not returned.
    inside: PooledBuffer,
    joined: PooledBuffer,
    locations: Vec<Location>,
}

/// Where a node's result lies, in one word so that it moves in one step: the buffer, the start and the end.
#[derive(Clone, Copy)]
struct Location(u64);

impl Location {
    /// For a call that failed. It ends before it starts.
    const NOWHERE: Self = Self::new(false, 1, 0);

    /// A message is shorter than 1 GiB.
    #[inline(always)]
    const fn new(is_returned: bool, start: usize, end: usize) -> Self {
        Self((is_returned as u64) << 63 | (start as u64) << 32 | end as u64)
    }

    #[inline(always)]
    fn find<'a>(self, reply: &'a [u8], inside: &'a [u8]) -> Option<&'a [u8]> {
        let buffer = if self.0 >> 63 == 1 { reply } else { inside };
        buffer.get((self.0 << 1 >> 33) as usize..self.0 as u32 as usize)
    }
}

impl Buffers {
    pub fn clear(&mut self) {
        let Self { reply, inside, joined, locations } = self;
        if [reply.capacity(), inside.capacity(), joined.capacity(), locations.capacity()]
            .iter()
            .any(|&size| size > MOST_KEPT)
        {
            return *self = Self::default();
        }
        reply.clear();
        inside.clear();
        locations.clear();
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.reply.len() + self.inside.len() + size_of_val(&self.locations[..])
    }

    /// Runs nodes from the front of `rest` until the turn is over, and returns how many bytes of them are left.
    /// Each result is copied once: to the reply if it is returned, and else to `inside`.
    #[inline(never)]
    pub fn run(&mut self, turn: &Turn<'_>, service: &Dispatcher, mut rest: &mut [u8], limit: usize) -> Fallible<usize> {
        let Self { reply, inside, joined, locations } = self;
        let mut last = locations.last().copied().unwrap_or(Location::NOWHERE);
        while !rest.is_empty() {
            turn.runtime.check_before_starting()?;
            let (index, entry, used) = (locations.len(), reply.len(), reply.len() + inside.len());
            // In a chain, `last` spares each call a trip through memory.
            let result_of =
                |need: usize| if need + 1 == index { last } else { *locations.get(need)? }.find(reply, inside);
            let refused = |reason: Failure| if index == 0 { reason.before_running() } else { reason.after_starting() };
            let node = Node::read(&mut rest, index, joined, limit, result_of).map_err(refused)?;
            within(limit, entry)
                .and_then(|()| reserve(locations, 1))
                .and_then(|()| reply.reserve(5))
                .map_err(refused)?;
            let ran = if node.is_returned {
                reply.extend_from_slice(&entry_head(outcome::VALUE, 0));
                node.run(service, limit, reply, move |size| used + size).map(|()| {
                    let (start, end) = (entry + 5, reply.len());
                    reply[entry..start].copy_from_slice(&entry_head(outcome::VALUE, end - start));
                    Location::new(true, start, end)
                })
            } else {
                reply.push(outcome::INSIDE);
                let ran = node.run(service, limit, inside, move |size| used + size);
                ran.map(|()| Location::new(false, used - entry, inside.len()))
            };
            last = match ran {
                Ok(location) => location,
                Err(error) => {
                    reply.truncate(entry);
                    node::publish_failure(reply, &error).map(|()| Location::NOWHERE).map_err(Failure::after_starting)?
                }
            };
            locations.push(last);
            if turn.is_over() {
                break;
            }
        }
        Ok(rest.len())
    }
}
