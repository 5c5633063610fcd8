//! Writes a graph's request, one argument at a time. For a few scalars, a call compiles to a few stores.

use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::{FEEDS, KEPT, MAX_NODES, Piece, Results, too_many_nodes};
use crate::boundary::{Inbox, PooledBuffer};
use crate::error::{Failure, Fallible};
use crate::wire::{Codec, Message, Writes};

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
    pub(super) place: Place,
    /// Decodes its result, within a message limit.
    pub(super) decode: fn(&[u8], usize) -> Result<T, Failure>,
}

/// The content of a call's `Ok`, as an argument. See [`Node::ok`].
pub struct OkOf<T>(pub(super) Place, core::marker::PhantomData<fn() -> T>);

crate::debug_by_name!(Node<T>);
crate::debug_by_name!(OkOf<T>);

/// Which call of which graph.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub graph: u32,
    pub index: u32,
    /// Where it starts in the request.
    start: u32,
}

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

    /// Has the whole graph refused.
    #[cold]
    pub fn fail(&mut self, problem: Failure) {
        self.problem.get_or_insert(problem);
    }

    /// Has the result of `node` returned even though it feeds another call.
    pub fn keep<T>(&mut self, node: Node<T>) {
        self.flag(node.place, KEPT);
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
    fn flag(&mut self, node: Place, flag: u16) {
        match self.bytes.get_mut(node.start as usize + 1).filter(|_| node.graph == self.serial) {
            Some(flags) => *flags |= flag.to_le_bytes()[1],
            None => self.fail(Failure::NotReturned),
        }
    }
}

impl Draft<'_> {
    /// Ends the call, after its last argument.
    #[inline(always)]
    pub fn finish<T>(self, decode: fn(&[u8], usize) -> Result<T, Failure>) -> Node<T> {
        let Self { graph, start, pieces, .. } = self;
        let (index, size) = (graph.count as u32, graph.bytes.len());
        graph.bytes[start + 2] = pieces;
        graph.count += 1;
        if size > graph.limit {
            // The graph is refused, so it need not grow.
            graph.bytes.truncate(start);
            graph.fail(Failure::TooLarge { size: size as u64, limit: graph.limit as u64 });
        }
        Node { place: Place { graph: graph.serial, index, start: start as u32 }, decode }
    }

    #[inline(always)]
    fn add_piece(&mut self, piece: Piece) -> usize {
        self.pieces += 1;
        self.graph.bytes.extend_from_slice(&piece.encode());
        self.graph.bytes.len() - 4
    }

    #[inline(always)]
    pub(super) fn add_value<T: ?Sized>(&mut self, codec: Codec<impl Writes<T>>, value: &T) {
        let mut encoded = Message::new(self.graph.limit);
        codec.put(value, &mut encoded);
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
    pub(super) fn add_result(&mut self, node: Place, piece: fn(usize) -> Piece) {
        self.graph.flag(node, FEEDS);
        self.add_piece(piece(node.index as usize));
        self.open_piece = None;
    }
}

impl<T, E> Node<Result<T, E>> {
    /// Feeds the content of this call's `Ok` to another, which fails with [`Failure::Dependency`] on an `Err`.
    /// To see that `Err`, `keep` this node.
    pub fn ok(self) -> OkOf<T> {
        OkOf(self.place, core::marker::PhantomData)
    }
}

impl<T> Clone for Node<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Node<T> {}
