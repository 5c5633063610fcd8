//! Runs a graph of calls that the host submitted in one message.

mod node;
mod parallel;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::size_of;

use node::{entry_head, unsound, within, Node};

use super::{Program, Runtime, Service};
use crate::boundary::Spare;
use crate::error::{Failure, Fallible};
use crate::graph::outcome;
use crate::interface::Call;
use crate::wire::Message;

/// Each of the buffers that one graph leaves to the next has at most this many items.
const MOST_KEPT: usize = 4096;

/// What a graph works in. Allocating it would cost a small one as much as four of its calls.
#[derive(Default)]
pub struct Buffers {
    reply: Spare,
    /// The results that are not returned.
    inside: Spare,
    joined: Spare,
    places: Vec<Place>,
}

/// Where a node's result lies, in one word so that it moves in one step: the buffer, the start and the end.
#[derive(Clone, Copy)]
struct Place(u64);

impl Place {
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

#[inline(never)]
pub fn run(runtime: &Runtime, program: &Arc<Program>, call: Call<'_>) -> Fallible {
    let (&mut helpers, nodes) = call.arguments.split_first_mut().ok_or_else(|| unsound().before_running())?;
    let mut run = |buffers: &mut Buffers| {
        match helpers {
            0 => buffers.run_in_order(program.service()?, nodes, call.limit)?,
            _ => parallel::run(runtime, program, nodes, helpers, call.limit, &mut buffers.reply)?,
        }
        let mut reply = Message::new(call.limit);
        reply.lend(&buffers.reply);
        (call.reply)(&reply)
    };
    let Some(mut kept) = runtime.graph_buffers.try_lock() else { return run(&mut Buffers::default()) };
    let outcome = run(&mut kept);
    kept.clear();
    outcome
}

/// Makes room for so many more items.
#[inline(always)]
fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<(), Failure> {
    items.try_reserve(more).map_err(|_| Failure::NoMemory { size: ((items.len() + more) * size_of::<T>()) as u64 })
}

impl Buffers {
    fn clear(&mut self) {
        let Self { reply, inside, joined, places } = self;
        if [reply.capacity(), inside.capacity(), joined.capacity(), places.capacity()]
            .iter()
            .any(|&size| size > MOST_KEPT)
        {
            return *self = Self::default();
        }
        reply.clear();
        inside.clear();
        places.clear();
    }

    /// For calls so short that handing one to another thread would cost more than running it. Each result is
    /// copied once: to the reply if it is returned, and else to `inside`.
    #[inline(never)]
    fn run_in_order(&mut self, service: &dyn Service, mut rest: &mut [u8], limit: usize) -> Fallible {
        let (Self { reply, inside, joined, places }, mut last) = (self, Place::NOWHERE);
        while !rest.is_empty() {
            let (index, entry, used) = (places.len(), reply.len(), reply.len() + inside.len());
            // In a chain, `last` spares each call a trip through memory.
            let result_of = |need: usize| if need + 1 == index { last } else { *places.get(need)? }.find(reply, inside);
            let refused = |reason: Failure| if index == 0 { reason.before_running() } else { reason.after_starting() };
            let node = Node::read(&mut rest, index, joined, limit, result_of).map_err(refused)?;
            within(limit, entry).and_then(|()| reserve(places, 1)).and_then(|()| reply.reserve(5)).map_err(refused)?;
            let ran = if node.is_returned {
                reply.extend_from_slice(&entry_head(outcome::VALUE, 0));
                node.run(service, limit, reply, move |size| used + size).map(|()| {
                    let (start, end) = (entry + 5, reply.len());
                    reply[entry..start].copy_from_slice(&entry_head(outcome::VALUE, end - start));
                    Place::new(true, start, end)
                })
            } else {
                reply.push(outcome::INSIDE);
                let ran = node.run(service, limit, inside, move |size| used + size);
                ran.map(|()| Place::new(false, used - entry, inside.len()))
            };
            last = match ran {
                Ok(place) => place,
                Err(error) => {
                    reply.truncate(entry);
                    node::publish_failure(reply, &error).map(|()| Place::NOWHERE).map_err(Failure::after_starting)?
                }
            };
            places.push(last);
        }
        Ok(())
    }
}
