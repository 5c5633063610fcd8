//! Runs a graph of calls that the host submitted in one message.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::{size_of, size_of_val};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use spin::Once;

use super::runtime::{Program, Runtime};
use crate::boundary::clamp;
use crate::error::{CallError, Ending, Failure};
use crate::graph::{outcome, too_many_nodes, write_entry, Piece, MAX_NODES, RETURNED};
use crate::interface::Call;
use crate::protocol::report;
use crate::tasks::{JobId, TaskError, Threads, Urgency};
use crate::wire::{append, Message, OK_TAG};

/// A node that has been checked to be whole, and to need only earlier nodes.
#[derive(Clone, Copy)]
struct Node<'a> {
    head: u16,
    pieces: &'a [u8],
}

/// Takes a piece, with its bytes if it has any, off the front of `rest`.
#[inline(always)]
fn next_piece<'a>(rest: &mut &'a [u8]) -> Option<(Piece, &'a [u8])> {
    let (word, after) = (u32::from_le_bytes(rest.get(..4)?.try_into().ok()?), &rest[4..]);
    let len = word as usize;
    // A branch here, rather than a select, lets the processor run ahead to the next piece.
    if len <= Piece::MOST {
        let (bytes, after) = (len <= after.len()).then(|| after.split_at(clamp(len, after.len())))?;
        *rest = after;
        return Some((Piece::Bytes(len), bytes));
    }
    *rest = after;
    Some((Piece::decode(word), &[]))
}

impl<'a> Node<'a> {
    /// Takes node number `index` off the front of `rest`.
    #[inline(always)]
    fn read(rest: &mut &'a [u8], index: usize) -> Option<Self> {
        let [low, high, count, ref pieces @ ..] = **rest else { return None };
        *rest = pieces;
        for _ in 0..count {
            if matches!(next_piece(rest)?.0, Piece::Result(need) | Piece::Ok(need) if need >= index) {
                return None;
            }
        }
        Some(Self { head: u16::from_le_bytes([low, high]), pieces: &pieces[..pieces.len() - rest.len()] })
    }

    /// Joins the arguments. `entry_of` gives the reply entry of an earlier node.
    #[inline(always)]
    fn gather<'e>(
        mut self,
        joined: &mut Vec<u8>,
        limit: usize,
        entry_of: impl Fn(usize) -> &'e [u8],
    ) -> Result<(), Failure> {
        joined.clear();
        while let Some((piece, bytes)) = next_piece(&mut self.pieces) {
            let part = match piece {
                Piece::Bytes(_) => Some(bytes),
                Piece::Result(node) | Piece::Ok(node) => match entry_of(node) {
                    [outcome::VALUE, _, _, _, _, result @ ..] if matches!(piece, Piece::Result(_)) => Some(result),
                    [outcome::VALUE, _, _, _, _, result @ ..] => result.strip_prefix(OK_TAG),
                    _ => None,
                },
            };
            let Some(part) = part else { return Err(Failure::Dependency) };
            let size = (joined.len() + part.len()) as u64;
            if size > limit as u64 {
                return Err(Failure::TooLarge { size, limit: limit as u64 });
            }
            append(joined, part)?;
        }
        Ok(())
    }

    /// Runs the call and appends its entry. `charge` adds a result's size to the graph's, and returns the sum.
    #[inline(always)]
    fn run(
        self,
        program: &Program,
        arguments: Result<&mut [u8], Failure>,
        limit: usize,
        entries: &mut Vec<u8>,
        charge: impl Fn(usize) -> usize,
    ) -> Result<(), Failure> {
        let mut reply = |result: &Message<'_>| {
            let stored = result.check().and_then(|()| match charge(result.len()) {
                size if size > limit => Err(Failure::TooLarge { size: size as u64, limit: limit as u64 }),
                _ => write_entry(entries, outcome::VALUE, result),
            });
            stored.map_err(Failure::after_starting)
        };
        let method = self.head & !RETURNED;
        let ran = arguments.map_err(Failure::before_running);
        let ran = ran.and_then(|arguments| program.dispatch(Call { method, arguments, limit, reply: &mut reply }));
        ran.or_else(|error| write_entry(entries, outcome::FAILED, &report(&error)))
    }

    /// Appends to the reply what the host may see of this node's entry.
    #[inline(always)]
    fn publish(self, entry: &[u8], reply: &mut Message<'_>) {
        if self.head & RETURNED != 0 || entry.first() != Some(&outcome::VALUE) {
            reply.write(entry);
        } else {
            reply.write(&[outcome::INSIDE]);
        }
    }
}

/// The whole graph is checked before any call runs.
#[inline(never)]
pub fn run(runtime: &Runtime, program: &Arc<Program>, call: Call<'_>) -> Result<(), CallError> {
    let unsound = || Failure::Encoding("a call of a graph is cut short, or needs a later one".into()).before_running();
    let (&helpers, mut rest) = call.arguments.split_first().ok_or_else(unsound)?;
    let mut nodes = reserved((rest.len() / 16).min(1024)).map_err(Failure::before_running)?;
    while !rest.is_empty() {
        if nodes.len() == MAX_NODES {
            return Err(too_many_nodes());
        }
        let node = Node::read(&mut rest, nodes.len()).ok_or_else(unsound)?;
        nodes
            .try_reserve(1)
            .map_err(|_| Failure::NoMemory { size: size_of_val(&nodes[..]) as u64 }.before_running())?;
        nodes.push(node);
    }
    let mut reply = Message::new(call.limit);
    match helpers {
        0 => in_order(program, &nodes, call.limit, &mut reply).map_err(Failure::after_starting)?,
        _ => in_parallel(runtime, program, &nodes, helpers, call.limit, &mut reply)?,
    }
    (call.reply)(&reply)
}

fn reserved<T>(count: usize) -> Result<Vec<T>, Failure> {
    let mut items = Vec::new();
    items.try_reserve(count).map(|()| items).map_err(|_| Failure::NoMemory { size: (count * size_of::<T>()) as u64 })
}

/// For calls so short that handing one to another thread would cost more than running it.
fn in_order(program: &Program, nodes: &[Node<'_>], limit: usize, reply: &mut Message<'_>) -> Result<(), Failure> {
    let count = nodes.len();
    let (mut entries, mut joined) = (reserved::<u8>(16 * count)?, reserved::<u8>(64)?);
    let mut starts = reserved::<usize>(count + 1)?;
    starts.push(0);
    for (index, &node) in nodes.iter().enumerate() {
        let entry_of = |node| {
            let node = clamp(node, index.saturating_sub(1));
            &entries[starts[node]..starts[node + 1]]
        };
        let arguments = node.gather(&mut joined, limit, entry_of).map(|()| &mut joined[..]);
        let start = entries.len();
        node.run(program, arguments, limit, &mut entries, |size| start + size)?;
        node.publish(&entries[start..], reply);
        starts.push(entries.len());
    }
    Ok(())
}

struct Shared {
    program: Arc<Program>,
    entries: Vec<Once<Vec<u8>>>,
    size: AtomicUsize,
}

#[inline(never)]
fn in_parallel(
    runtime: &Runtime,
    program: &Arc<Program>,
    nodes: &[Node<'_>],
    helpers: u8,
    limit: usize,
    reply: &mut Message<'_>,
) -> Result<(), CallError> {
    let count = nodes.len();
    let mut entries = reserved(count).map_err(Failure::before_running)?;
    let mut jobs: Vec<(Node<'_>, Option<JobId>)> = reserved(count).map_err(Failure::before_running)?;
    entries.resize_with(count, Once::new);
    let shared = Arc::new(Shared { program: program.clone(), entries, size: AtomicUsize::new(0) });
    let (mut completed, mut summoned) = (0, 0);
    let mut complete_all = |jobs: &[(Node<'_>, Option<JobId>)]| {
        let pending = jobs[core::mem::replace(&mut completed, jobs.len())..].iter().filter_map(|(_, job)| *job);
        pending.into_iter().try_for_each(|job| runtime.scheduler.complete(runtime, job))
    };
    for (index, &node) in nodes.iter().enumerate() {
        let mut rest = node.pieces;
        let needs = core::iter::from_fn(|| next_piece(&mut rest)).filter_map(|(piece, _)| match piece {
            Piece::Bytes(_) => None,
            Piece::Result(need) | Piece::Ok(need) => jobs[clamp(need, index.saturating_sub(1))].1,
        });
        let needs: Vec<_> = needs.collect();
        let mut pieces = reserved(node.pieces.len()).map_err(Failure::after_starting)?;
        pieces.extend_from_slice(node.pieces);
        let (graph, head) = (shared.clone(), node.head);
        let body = Box::new(move || graph.run(index, Node { head, pieces: &pieces }, limit));
        let job = match runtime.scheduler.add(runtime, Some(body), needs, Urgency::Urgent, false) {
            // With no room to queue it, this thread finishes all before it, and then runs it.
            Err(TaskError::Full { .. }) => complete_all(&jobs).map(|()| shared.run(index, node, limit)).map(|()| None),
            added => added.map(Some),
        };
        let job = job.map_err(|_| Ending::ShutDown.after_starting())?;
        jobs.push((node, job));
        if job.is_none() {
            summoned = 0;
        } else if index > 0 && summoned < helpers {
            summoned += 1;
            runtime.work_is_ready(Urgency::Urgent);
        }
    }
    complete_all(&jobs).map_err(|_| Ending::ShutDown.after_starting())?;
    for ((node, _), entry) in jobs.iter().zip(&shared.entries) {
        let entry = entry.get().filter(|entry| !entry.is_empty());
        node.publish(entry.ok_or_else(|| Failure::NoMemory { size: 0 }.after_starting())?, reply);
    }
    Ok(())
}

impl Shared {
    /// The entry stays empty if there is no memory even for a failure report.
    fn run(&self, index: usize, node: Node<'_>, limit: usize) {
        let (mut entry, mut joined) = (Vec::new(), Vec::new());
        let entry_of = |need| self.entries[clamp(need, index)].get().map_or(&[][..], Vec::as_slice);
        let arguments = node.gather(&mut joined, limit, entry_of).map(|()| &mut joined[..]);
        let charge = |size| self.size.fetch_add(size, Relaxed) + size;
        if node.run(&self.program, arguments, limit, &mut entry, charge).is_err() {
            entry.clear();
        }
        self.entries[index].call_once(|| entry);
    }
}
