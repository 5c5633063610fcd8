//! Batches and graphs: many calls in one message.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::{CallError, Failure};
use enclave_calls_core::graph::{outcome, read_failure, Piece, MAX_NODES, RETURNED};
use enclave_calls_core::trusted::reserved;
use enclave_calls_core::wire::{self, Message, Reader, WireError};
use serde::de::DeserializeOwned;
use serde::Serialize;

use crate::handle::Enclave;

/// Calls that together take longer than this are worth waking other threads for.
const WORTH_SHARING: Duration = Duration::from_micros(100);

/// Calls to submit in one go. The builder that [`Enclave::graph`] returns dereferences to this, and has a method
/// for each of the trait's that takes no `&mut [u8]`.
///
/// An argument is a value or the [`Node`] of an earlier call. Calls that do not depend on each other may run in
/// any order, and in parallel. A result that feeds another call stays inside, unless it is [kept](Graph::keep).
pub struct Graph<I> {
    pub(crate) enclave: Enclave<I>,
    id: u32,
    /// The request, whose first byte is filled in last.
    bytes: Vec<u8>,
    /// Where each node starts, and whether it was kept.
    nodes: Vec<(u32, bool)>,
    /// The start of the last piece, if that is of bytes and can grow.
    open_piece: Option<usize>,
    problem: Option<Failure>,
}

/// A call in a [`Graph`], whose result is a `T`.
pub struct Node<T> {
    graph: u32,
    index: u32,
    content_of_ok: bool,
    result: PhantomData<fn() -> T>,
}

/// The content of a call's `Ok`, as an argument. See [`Node::ok`].
pub struct OkOf<T>(Node<T>);

/// The outcome of each call of a graph.
pub struct Results {
    graph: u32,
    limit: usize,
    reply: Vec<u8>,
    entries: Vec<(u8, Range<u32>)>,
}

impl<I> Graph<I> {
    pub(crate) fn new(enclave: Enclave<I>) -> Self {
        static GRAPHS: AtomicU32 = AtomicU32::new(0);
        let mut bytes = Vec::with_capacity(1000);
        bytes.push(0);
        let (id, nodes) = (GRAPHS.fetch_add(1, Relaxed), Vec::with_capacity(64));
        Self { enclave, id, bytes, nodes, open_piece: None, problem: None }
    }

    /// Has the result of `node` returned even though it feeds another call.
    pub fn keep<T>(&mut self, node: Node<T>) {
        if let Some(start) = self.find(node) {
            self.nodes[node.index as usize].1 = true;
            self.bytes[start + 1] |= RETURNED.to_le_bytes()[1];
        }
    }

    /// Runs the calls, and waits for all of them. A call that fails fails those that depend on it, and no others.
    /// The error here is for the graph as a whole: its request and its results each have to fit the message limit.
    pub fn run(&mut self) -> Result<Results, CallError> {
        let (mut inbox, start) = (Inbox::default(), self.seal()?);
        self.enclave.call(reserved::GRAPH, &self.request(), &mut inbox)?;
        let results = self.results(inbox.bytes(), start);
        self.enclave.recycle(&mut inbox);
        results
    }

    /// Decides whether other threads should help, from how long these methods have taken. Returns the time if
    /// this run should be measured.
    pub(crate) fn seal(&mut self) -> Result<Option<Instant>, CallError> {
        if let Some(problem) = self.problem.clone() {
            return Err(problem.before_running());
        }
        let shared = self.enclave.shared()?;
        let expected =
            self.methods().try_fold(Duration::ZERO, |sum, method| Some(sum + shared.router.graph_time(method)?));
        let is_short =
            expected.is_some_and(|time| time < WORTH_SHARING || time / (self.nodes.len() as u32) < WORTH_SHARING / 50);
        let helpers = if is_short { 0 } else { shared.workers.cores.min(self.nodes.len()).saturating_sub(1) };
        drop(shared);
        self.bytes[0] = helpers.min(255) as u8;
        Ok(Some(Instant::now()))
    }

    fn methods(&self) -> impl Iterator<Item = u16> + '_ {
        let head = |start: usize| u16::from_le_bytes([self.bytes[start], self.bytes[start + 1]]);
        self.nodes.iter().map(move |&(start, _)| head(start as usize) & !RETURNED)
    }

    pub(crate) fn request(&self) -> Message<'_> {
        let mut request = Message::new(self.enclave.message_limit());
        request.lend(&self.bytes);
        request
    }

    pub(crate) fn results(&self, reply: &[u8], start: Option<Instant>) -> Result<Results, CallError> {
        if let Some((start, shared)) = start.zip(self.enclave.shared().ok()) {
            shared.router.note_graph(
                self.methods(),
                start.elapsed() / self.nodes.len().max(1) as u32,
                self.bytes[0] > 0,
            );
        }
        let mut reader = Reader::new(reply, 0);
        let mut entries = Vec::with_capacity(self.nodes.len());
        let mut read = || -> Result<(), WireError> {
            for _ in &self.nodes {
                let kind = reader.value()?;
                let len = if kind == outcome::INSIDE { 0 } else { reader.counted(1)?.len() };
                let end = reply.len() - reader.rest().len();
                entries.push((kind, (end - len) as u32..end as u32));
            }
            reader.finish()
        };
        read().map_err(|error| error.0.after_starting())?;
        Ok(Results { graph: self.id, limit: self.enclave.message_limit(), reply: reply.to_vec(), entries })
    }

    /// Where `node` starts, if it is of this graph.
    #[inline]
    fn find<T>(&mut self, node: Node<T>) -> Option<usize> {
        let found = self.nodes.get(node.index as usize).filter(|_| node.graph == self.id);
        if found.is_none() {
            self.problem.get_or_insert(Failure::NotReturned);
        }
        found.map(|&(start, _)| start as usize)
    }

    #[doc(hidden)]
    #[inline]
    pub fn begin<T>(&mut self, method: u16) -> Node<T> {
        let node = Node { graph: self.id, index: self.nodes.len() as u32, content_of_ok: false, result: PhantomData };
        if self.nodes.len() == MAX_NODES {
            self.problem.get_or_insert(Failure::Encoding(format!("a graph has at most {MAX_NODES} calls")));
        }
        if self.problem.is_none() {
            self.nodes.push((self.bytes.len() as u32, false));
            let [low, high] = (method | RETURNED).to_le_bytes();
            self.bytes.extend_from_slice(&[low, high, 0]);
            self.open_piece = None;
        }
        node
    }

    #[inline]
    fn add_piece(&mut self, piece: Piece) {
        let Some(&(start, _)) = self.nodes.last() else { return };
        self.bytes[start as usize + 2] += 1;
        self.bytes.extend_from_slice(&piece.encode());
    }

    #[inline]
    fn add_value<T: Serialize + ?Sized>(&mut self, value: &T) {
        let limit = self.enclave.message_limit();
        let mut message = Message::new(limit);
        message.put(value);
        let size = self.bytes.len() + 4 + message.len();
        let fits = if size > limit {
            Err(Failure::TooLarge { size: size as u64, limit: limit as u64 })
        } else {
            message.check()
        };
        if let Err(problem) = fits {
            self.problem.get_or_insert(problem);
        }
        if self.problem.is_some() {
            return;
        }
        let piece = self.open_piece.unwrap_or_else(|| {
            self.add_piece(Piece::Bytes(0));
            self.bytes.len() - 4
        });
        self.problem = message.append_to(&mut self.bytes, 0).err();
        let head = Piece::Bytes(self.bytes.len() - piece - 4).encode();
        self.bytes[piece..piece + 4].copy_from_slice(&head);
        self.open_piece = Some(piece);
    }

    #[inline]
    fn add_result<T>(&mut self, node: Node<T>) {
        let Some(start) = self.find(node).filter(|_| self.problem.is_none()) else { return };
        let index = node.index as usize;
        if !self.nodes[index].1 {
            self.bytes[start + 1] &= !RETURNED.to_le_bytes()[1];
        }
        self.add_piece(if node.content_of_ok { Piece::Ok(index) } else { Piece::Result(index) });
        self.open_piece = None;
    }
}

impl<T, E> Node<Result<T, E>> {
    /// Feeds the content of this call's `Ok` to another, which fails with [`Failure::Dependency`] on an `Err`.
    /// To see that `Err`, [keep](Graph::keep) this node.
    pub fn ok(self) -> OkOf<T> {
        OkOf(Node { graph: self.graph, index: self.index, content_of_ok: true, result: PhantomData })
    }
}

impl<T> Clone for Node<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Node<T> {}

impl Results {
    /// The result of one call, or why it has none.
    #[inline]
    pub fn get<T: DeserializeOwned>(&self, node: Node<T>) -> Result<T, CallError> {
        let entry = self.entries.get(node.index as usize).filter(|_| node.graph == self.graph);
        match entry.map(|(kind, range)| (*kind, &self.reply[range.start as usize..range.end as usize])) {
            Some((outcome::VALUE, bytes)) => wire::decode(bytes, self.limit).map_err(Failure::after_starting),
            Some((outcome::FAILED, report)) => Err(read_failure(report)),
            _ => Err(Failure::NotReturned.after_starting()),
        }
    }
}

/// An argument of type `T` in a [`Graph`]: a `T`, or a [`Node`] that gives one.
pub trait Input<T> {
    #[doc(hidden)]
    fn add_to<I>(self, graph: &mut Graph<I>);
}

/// An argument of type `&T` in a [`Graph`]: a reference, or a [`Node`] that gives the `Owned` form.
pub trait InputRef<T: ?Sized, Owned> {
    #[doc(hidden)]
    fn add_to<I>(self, graph: &mut Graph<I>);
}

impl<T: Serialize> Input<T> for T {
    #[inline]
    fn add_to<I>(self, graph: &mut Graph<I>) {
        graph.add_value(&self);
    }
}

impl<T: Serialize + ?Sized, Owned, Lender: Borrow<T> + ?Sized> InputRef<T, Owned> for &Lender {
    #[inline]
    fn add_to<I>(self, graph: &mut Graph<I>) {
        graph.add_value::<T>(Lender::borrow(self));
    }
}

macro_rules! results_as_inputs {
    ($($source:ident: $this:ident => $node:expr;)*) => {$(
        impl<T> Input<T> for $source<T> {
            #[inline]
            fn add_to<I>($this, graph: &mut Graph<I>) {
                graph.add_result($node);
            }
        }

        impl<T: ?Sized, Owned> InputRef<T, Owned> for $source<Owned> {
            #[inline]
            fn add_to<I>($this, graph: &mut Graph<I>) {
                graph.add_result($node);
            }
        }
    )*};
}

results_as_inputs! {
    Node: self => self;
    OkOf: self => self.0;
}
