//! One call of a graph: its arguments, its run and its entry in the reply.

use alloc::vec::Vec;

use crate::boundary::{self, PooledBuffer, clamp};
use crate::composition::Dispatcher;
use crate::error::{CallError, Failure, Fallible};
use crate::graph::{FEEDS, KEPT, MAX_NODES, Piece, outcome, too_many_nodes};
use crate::interface::Call;
use crate::protocol::report;
use crate::wire::{Message, OK_TAG};

const FLAGS: u16 = FEEDS | KEPT;

/// A call of a graph.
pub struct Node<'a> {
    method: u16,
    /// Whether its result goes back to the host.
    pub is_returned: bool,
    /// Its arguments, or why it has none.
    arguments: Fallible<&'a mut [u8]>,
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
    /// Takes node number `index` off the front of `rest`, if it is whole and needs only earlier nodes. Its arguments
    /// stay in place if they are one run of bytes, and else go to `joined`.
    #[inline(always)]
    pub fn read<'n: 'a, 'r>(
        rest: &mut &'n mut [u8],
        index: usize,
        joined: &'a mut PooledBuffer,
        limit: usize,
        mut result_of: impl FnMut(usize) -> Option<&'r [u8]>,
    ) -> Result<Self, Failure> {
        let [low, high, count, pieces @ ..] = core::mem::take(rest) else { return Err(unsound()) };
        if index == MAX_NODES {
            return Err(too_many_nodes());
        }
        let head = u16::from_le_bytes([*low, *high]);
        let node = |arguments| Ok(Self { method: head & !FLAGS, is_returned: head & FLAGS != FEEDS, arguments });
        let (mut unread, mut gathered) = (&*pieces, Ok(()));
        joined.clear();
        for _ in 0..*count {
            let part = match next_piece(&mut unread).ok_or_else(unsound)? {
                (Piece::Bytes(_), bytes) if *count == 1 => {
                    let (piece, after) = pieces.split_at_mut(4 + bytes.len());
                    *rest = after;
                    return node(Ok(&mut piece[4..]));
                }
                (Piece::Bytes(_), bytes) => Some(bytes),
                (Piece::Result(need) | Piece::Ok(need), _) if need >= index => return Err(unsound()),
                (Piece::Result(need), _) => result_of(clamp(need, index.saturating_sub(1))),
                (Piece::Ok(need), _) => {
                    result_of(clamp(need, index.saturating_sub(1))).and_then(|result| result.strip_prefix(OK_TAG))
                }
            };
            if gathered.is_ok() {
                gathered = match part {
                    Some(part) => within(limit, joined.len() + part.len()).and_then(|()| joined.append(part)),
                    None => Err(Failure::Dependency),
                }
                .map_err(Failure::before_running);
            }
        }
        let len = pieces.len() - unread.len();
        *rest = &mut pieces[len..];
        node(gathered.map(|()| &mut joined[..]))
    }

    /// Runs the method, and appends its result to `target`. `charge` adds the result's size to the graph's, and
    /// returns the sum.
    #[inline(always)]
    pub fn run(
        self,
        service: &Dispatcher,
        limit: usize,
        target: &mut PooledBuffer,
        charge: impl Fn(usize) -> usize,
    ) -> Fallible {
        let mut reply = move |result: &Message<'_>| {
            let fits = result.check().and_then(|()| within(limit, charge(result.len())));
            fits.and_then(|()| result.append_to(target, 0)).map_err(Failure::after_starting)
        };
        service.dispatch(Call { method: self.method, arguments: self.arguments?, limit, reply: &mut reply })
    }
}

/// Makes room for so many more items.
#[inline(always)]
pub fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<(), Failure> {
    if items.capacity() - items.len() < more {
        return boundary::reserve(items, more.max(items.len()).max(16));
    }
    Ok(())
}

#[cold]
pub fn unsound() -> Failure {
    Failure::Encoding("a call of a graph is cut short, or needs a later one".into())
}

#[inline(always)]
pub fn within(limit: usize, size: usize) -> Result<(), Failure> {
    if size > limit {
        return Err(Failure::TooLarge { size: size as u64, limit: limit as u64 });
    }
    Ok(())
}

/// How an entry of the reply starts, if it has `len` bytes of content.
#[inline(always)]
pub fn entry_head(outcome: u8, len: usize) -> [u8; 5] {
    let [a, b, c, d] = (len as u32).to_le_bytes();
    [outcome, a, b, c, d]
}

#[cold]
pub fn publish_failure(reply: &mut PooledBuffer, error: &CallError) -> Result<(), Failure> {
    let report = report(error);
    reply.append(&entry_head(outcome::FAILED, report.len())).and_then(|()| report.append_to(reply, 0))
}
