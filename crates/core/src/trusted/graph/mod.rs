//! Runs a graph of calls that the host submitted in one message.
//!
//! A graph runs in turns. When other calls wait for its thread or its slot, it pauses between two nodes: its state
//! stays here, its call returns, and the host lines up again to have it go on.

mod in_order;
mod node;
mod parallel;
mod registry;

use alloc::sync::Arc;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;

use in_order::Buffers;
pub use registry::Graphs;

use super::{Program, Runtime};
use crate::boundary::PooledBuffer;
use crate::boundary::layout::{Demand, Direction};
use crate::error::{Failure, Fallible};
use crate::graph::outcome;
use crate::interface::{Call, no_such_method};
use crate::protocol::{Role, Side, frame, serving};
use crate::wire::{self, Message};

/// A graph that has started, and holds no borrow of its request.
enum Unfinished {
    /// With the nodes from `next` on still to run.
    InOrder {
        buffers: Buffers,
        nodes: PooledBuffer,
        next: usize,
    },
    Parallel(parallel::Run),
}

/// One stay of a graph on a thread.
struct Turn<'a> {
    runtime: &'a Runtime,
    demand: &'a Demand,
    /// The host's tick when a graph that has paused before went on. It keeps its thread until the next tick, or
    /// a batch of tiny calls would queue once for each.
    resumed_at: Option<u64>,
}

impl<'a> Turn<'a> {
    #[inline(always)]
    fn new(runtime: &'a Runtime, is_resumed: bool) -> Self {
        let demand = &*runtime.region().control().demand;
        Self { runtime, demand, resumed_at: is_resumed.then(|| demand.ticks.load(Relaxed)) }
    }

    /// Whether the graph should pause before its next node.
    #[inline(always)]
    fn is_over(&self) -> bool {
        self.demand.for_slots.load(Relaxed) | self.demand.saturated.load(Relaxed) != 0 && self.holds_up_a_call()
    }

    #[cold]
    fn holds_up_a_call(&self) -> bool {
        let Self { runtime, demand, resumed_at } = *self;
        let is_wanted = || {
            demand.for_slots.load(Relaxed) | demand.for_entry.load(Relaxed) != 0
                || serving::has_unclaimed(runtime.region().queue(Direction::Ecall))
        };
        resumed_at != Some(demand.ticks.load(Relaxed)) && is_wanted() && may_pause(runtime)
    }
}

/// A nested graph runs on the thread and the slot of the call around it, so a pause would free neither.
fn may_pause(runtime: &Runtime) -> bool {
    frame::serving(runtime.identity(), |link, depth| link.role() == Role::Callee && depth == 1) == Some(true)
}

/// Starts a graph.
#[inline(never)]
pub fn run(runtime: &Runtime, program: &Arc<Program>, call: Call<'_>) -> Fallible {
    let Call { arguments, limit, reply, .. } = call;
    let (&mut helpers, nodes) = arguments.split_first_mut().ok_or_else(|| node::unsound().before_running())?;
    if runtime.graphs.is_full() && may_pause(runtime) {
        return send(&[outcome::NO_ROOM], limit, reply);
    }
    let turn = Turn::new(runtime, false);
    if helpers > 0 {
        match parallel::Run::new(runtime, program, nodes, helpers, limit) {
            Ok(run) => return take_turn(&turn, program, Unfinished::Parallel(run), limit, reply),
            // In order, a node takes a tenth of the memory.
            Err(Failure::TooLarge { .. } | Failure::NoMemory { .. }) => {}
            Err(unsound) => return Err(unsound.before_running()),
        }
    }
    runtime.graphs.with_buffers(|buffers| {
        let mut next = 0;
        loop {
            next = nodes.len() - buffers.run(&turn, program.service()?, &mut nodes[next..], limit)?;
            if next == nodes.len() {
                return send(&buffers.reply, limit, reply);
            }
            // With no memory for a copy of the rest, the graph keeps its thread.
            let mut rest = PooledBuffer::default();
            if rest.append(&nodes[next..]).is_ok() {
                return pause(
                    runtime,
                    Unfinished::InOrder { buffers: mem::take(buffers), nodes: rest, next: 0 },
                    reply,
                );
            }
        }
    })
}

/// Goes on with the graph that the call names.
#[cold]
pub fn resume(runtime: &Runtime, program: &Program, call: Call<'_>) -> Fallible {
    let name = wire::decode(call.arguments).map_err(Failure::before_running)?;
    let graph = runtime.graphs.take_paused(runtime, name).ok_or_else(no_such_method)?;
    take_turn(&Turn::new(runtime, true), program, graph, call.limit, call.reply)
}

type Reply<'a> = &'a mut dyn FnMut(&Message<'_>) -> Fallible;

fn take_turn(turn: &Turn<'_>, program: &Program, mut graph: Unfinished, limit: usize, reply: Reply<'_>) -> Fallible {
    match &mut graph {
        Unfinished::InOrder { buffers, nodes, next } => {
            *next = nodes.len() - buffers.run(turn, program.service()?, &mut nodes[*next..], limit)?;
            if *next == nodes.len() {
                return send(&buffers.reply, limit, reply);
            }
        }
        Unfinished::Parallel(run) => {
            if let Some(results) = run.advance(turn)? {
                return send(&results, limit, reply);
            }
        }
    }
    pause(turn.runtime, graph, reply)
}

#[inline(always)]
fn send(results: &[u8], limit: usize, reply: Reply<'_>) -> Fallible {
    let mut message = Message::new(limit);
    message.lend(results);
    reply(&message)
}

#[cold]
fn pause(runtime: &Runtime, graph: Unfinished, reply: Reply<'_>) -> Fallible {
    let size = match &graph {
        Unfinished::InOrder { buffers, nodes, .. } => buffers.size() + nodes.len(),
        Unfinished::Parallel(run) => run.size(),
    };
    // The host goes on in the same slot if it can, and every call that waits now comes before that.
    let next_slot = &runtime.region().queue(Direction::Ecall).head.next_slot;
    frame::serving(runtime.identity(), |link, _| next_slot.store(link.index as u64 + 1, Relaxed));
    let mut message = Message::new(usize::MAX);
    message.write(&[outcome::PAUSED]);
    message.write(&runtime.graphs.pause(runtime, graph, size).to_le_bytes());
    reply(&message)
}
