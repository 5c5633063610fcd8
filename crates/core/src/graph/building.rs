//! Writes a graph's request, one argument at a time. For a few scalars, a call compiles to a few stores.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::{too_many_nodes, Piece, Results, FEEDS, KEPT, MAX_NODES};
use crate::boundary::{Inbox, PooledBuffer};
use crate::error::{Failure, Fallible};
use crate::wire::Message;

/// The request of a graph.
pub struct Builder {
    /// Tells its nodes from those of other graphs.
    pub serial: u32,
    /// How many calls it has.
    pub count: usize,
    limit: usize,
    /// The first is filled in last.
    bytes: PooledBuffer,
    problem: Option<Failure>,
}

/// A call that is being added to a graph.
pub struct Draft<'a> {
    graph: &'a mut Builder,
    start: usize,
    pieces: u8,
    /// The start and the length of the last piece, if that is of bytes and can grow.
    open_piece: Option<(usize, usize)>,
}

/// A call in a graph, whose result is a `T`.
pub struct Node<T> {
    pub(super) graph: u32,
    pub(super) index: u32,
    /// Its place in the request.
    start: u32,
    content_of_ok: bool,
    result: PhantomData<fn() -> T>,
}

/// The content of a call's `Ok`, as an argument. See [`Node::ok`].
pub struct OkOf<T>(pub(super) Node<T>);

impl Builder {
    /// A graph whose request may have `limit` bytes.
    #[inline]
    pub fn new(limit: usize) -> Self {
        static GRAPHS: AtomicU32 = AtomicU32::new(0);
        let mut bytes = PooledBuffer::default();
        *bytes = Vec::with_capacity(1024);
        bytes.push(0);
        Self { serial: GRAPHS.fetch_add(1, Relaxed), count: 0, limit, bytes, problem: None }
    }

    /// Starts on a call of `method`.
    #[inline(always)]
    pub fn begin(&mut self, method: u16) -> Draft<'_> {
        let (start, [low, high]) = (self.bytes.len(), method.to_le_bytes());
        self.bytes.extend_from_slice(&[low, high, 0]);
        Draft { graph: self, start, pieces: 0, open_piece: None }
    }

    /// Has the result of `node` returned even though it feeds another call.
    pub fn keep<T>(&mut self, node: Node<T>) {
        self.flag(node, KEPT);
    }

    /// The request, which asks for so many helpers. While the graph `is_held` for lack of room, that is a graph of no
    /// calls, which finds out when there is room as well as a long one would.
    #[inline]
    pub fn request(&mut self, helpers: u8, is_held: bool) -> Fallible<Message<'_>> {
        if let Some(problem) = self.problem.clone().or_else(|| (self.count > MAX_NODES).then(too_many_nodes)) {
            return Err(problem.before_running());
        }
        self.bytes[0] = helpers;
        let mut request = Message::new(self.limit);
        request.lend(if is_held { &[0] } else { &self.bytes });
        Ok(request)
    }

    /// Takes the reply to that request.
    #[inline]
    pub fn results<const N: usize>(&self, inbox: &mut Inbox<N>) -> Fallible<Results> {
        let read = |reply| Results::read(self.serial, self.limit, reply, self.count);
        inbox.take().and_then(read).map_err(Failure::after_starting)
    }

    /// Sets a flag beside the method of `node`, which has to be of this graph.
    #[inline(always)]
    fn flag<T>(&mut self, node: Node<T>, flag: u16) {
        match self.bytes.get_mut(node.start as usize + 1).filter(|_| node.graph == self.serial) {
            Some(flags) => *flags |= flag.to_le_bytes()[1],
            None => self.fail(Failure::NotReturned),
        }
    }

    #[cold]
    fn fail(&mut self, problem: Failure) {
        self.problem.get_or_insert(problem);
    }
}

impl Draft<'_> {
    /// Ends the call, after its last argument.
    #[inline(always)]
    pub fn finish<T>(self) -> Node<T> {
        let Self { graph, start, pieces, .. } = self;
        let (index, size) = (graph.count as u32, graph.bytes.len());
        graph.bytes[start + 2] = pieces;
        graph.count += 1;
        if size > graph.limit {
            // The graph is refused, so it need not grow.
            graph.bytes.truncate(start);
            graph.fail(Failure::TooLarge { size: size as u64, limit: graph.limit as u64 });
        }
        Node { graph: graph.serial, index, start: start as u32, content_of_ok: false, result: PhantomData }
    }

    #[inline(always)]
    fn add_piece(&mut self, piece: Piece) -> usize {
        self.pieces += 1;
        self.graph.bytes.extend_from_slice(&piece.encode());
        self.graph.bytes.len() - 4
    }

    #[inline(always)]
    pub(super) fn add_value<T: Serialize + ?Sized>(&mut self, value: &T) {
        let mut encoded = Message::new(self.graph.limit);
        encoded.put(value);
        let (piece, len) = match self.open_piece {
            Some((piece, earlier)) => {
                self.graph.bytes[piece..][..4].copy_from_slice(&Piece::Bytes(earlier + encoded.len()).encode());
                (piece, earlier + encoded.len())
            }
            None => (self.add_piece(Piece::Bytes(encoded.len())), encoded.len()),
        };
        self.open_piece = Some((piece, len));
        if let Err(problem) = encoded.check().and_then(|()| encoded.append_to(&mut self.graph.bytes, 0)) {
            self.graph.fail(problem);
        }
    }

    #[inline(always)]
    pub(super) fn add_result<T>(&mut self, node: Node<T>) {
        let index = node.index as usize;
        self.graph.flag(node, FEEDS);
        self.add_piece(if node.content_of_ok { Piece::Ok(index) } else { Piece::Result(index) });
        self.open_piece = None;
    }
}

impl<T, E> Node<Result<T, E>> {
    /// Feeds the content of this call's `Ok` to another, which fails with [`Failure::Dependency`] on an `Err`.
    /// To see that `Err`, `keep` this node.
    pub fn ok(self) -> OkOf<T> {
        OkOf(Node { graph: self.graph, index: self.index, start: self.start, content_of_ok: true, result: PhantomData })
    }
}

impl<T> Clone for Node<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Node<T> {}
