//! Batches and graphs: many calls in one message.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::{CallError, Failure};
use enclave_calls_core::graph::{outcome, read_failure, too_many_nodes, Piece, MAX_NODES, RETURNED};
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
    problem: Option<Failure>,
    last_method: Option<u16>,
    /// The longest that one of its methods is expected to take, if all are known.
    longest_time: Option<Duration>,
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
        let mut bytes = Vec::with_capacity(1024);
        bytes.push(0);
        let (id, nodes) = (GRAPHS.fetch_add(1, Relaxed), Vec::with_capacity(64));
        Self { enclave, id, bytes, nodes, problem: None, last_method: None, longest_time: Some(Duration::ZERO) }
    }

    /// Has the result of `node` returned even though it feeds another call.
    pub fn keep<T>(&mut self, node: Node<T>) {
        if let Some(start) = self.find(node) {
            self.nodes[node.index as usize].1 = true;
            self.bytes[start + 1] |= RETURNED.to_le_bytes()[1];
        }
    }

    /// Runs the calls, and waits for all of them. A call that fails fails those that depend on it, and no others.
    /// The error here is for the graph as a whole: its request has to fit the message limit, and so do all its
    /// results together, those that stay inside included.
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
        if self.nodes.len() > MAX_NODES {
            return Err(too_many_nodes());
        }
        let is_tiny = self.longest_time.is_some_and(|time| time < WORTH_SHARING / 50);
        let is_short =
            is_tiny || self.longest_time.is_some_and(|time| time * (self.nodes.len() as u32) < WORTH_SHARING);
        let helpers =
            if is_short { 0 } else { self.enclave.shared()?.workers.cores.min(self.nodes.len()).saturating_sub(1) };
        self.bytes[0] = helpers.min(255) as u8;
        // Reading the clock would cost a graph of tiny calls a tenth of its time.
        Ok((!is_tiny || self.id.is_multiple_of(16)).then(Instant::now))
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
    #[inline(always)]
    fn find<T>(&mut self, node: Node<T>) -> Option<usize> {
        let found = self.nodes.get(node.index as usize).filter(|_| node.graph == self.id);
        let found = found.map(|&(start, _)| start as usize);
        if found.is_none() {
            self.fail(Failure::NotReturned);
        }
        found
    }

    /// Starts a call. It is put together on the stack, which for a few scalars compiles to a few stores.
    #[doc(hidden)]
    #[inline(always)]
    pub fn begin(&mut self, method: u16) -> Draft {
        if self.last_method != Some(method) {
            self.note_method(method);
        }
        let mut bytes = Message::new(self.enclave.message_limit());
        bytes.put_copy(&(method | RETURNED, 0u8));
        Draft { bytes, pieces: 0, open_piece: None }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn finish<T>(&mut self, draft: &mut Draft) -> Node<T> {
        let (index, start) = (self.nodes.len() as u32, self.bytes.len());
        draft.bytes.patch(2, &[draft.pieces]);
        // Past the limit the graph is refused, so it need not grow.
        let fits = start <= self.enclave.message_limit();
        match draft.bytes.check().and_then(|()| if fits { draft.bytes.append_to(&mut self.bytes, 0) } else { Ok(()) }) {
            Ok(()) if fits => self.nodes.push((start as u32, false)),
            Ok(()) => self.fail(Failure::TooLarge { size: start as u64, limit: self.enclave.message_limit() as u64 }),
            Err(problem) => self.fail(problem),
        }
        Node { graph: self.id, index, content_of_ok: false, result: PhantomData }
    }

    fn note_method(&mut self, method: u16) {
        self.last_method = Some(method);
        let time = self.enclave.shared().ok().and_then(|shared| shared.router.graph_time(method));
        self.longest_time = self.longest_time.zip(time).map(|(longest, time)| longest.max(time));
    }

    #[cold]
    fn fail(&mut self, problem: Failure) {
        self.problem.get_or_insert(problem);
    }

    #[inline(always)]
    fn add_result<T>(&mut self, draft: &mut Draft, node: Node<T>) {
        let index = node.index as usize;
        if let Some(start) = self.find(node).filter(|_| !self.nodes[index].1) {
            self.bytes[start + 1] &= !RETURNED.to_le_bytes()[1];
        }
        draft.add_piece(if node.content_of_ok { Piece::Ok(index) } else { Piece::Result(index) });
        draft.open_piece = None;
    }
}

/// A call that is being added to a graph.
#[doc(hidden)]
pub struct Draft {
    bytes: Message<'static>,
    pieces: u8,
    /// The start of the last piece, if that is of bytes and can grow.
    open_piece: Option<usize>,
}

impl Draft {
    #[inline(always)]
    fn add_piece(&mut self, piece: Piece) -> usize {
        self.pieces += 1;
        self.bytes.write(&piece.encode());
        self.bytes.position() - 4
    }

    #[inline(always)]
    fn add_value<T: Serialize + ?Sized>(&mut self, value: &T) {
        let piece = match self.open_piece {
            Some(piece) => piece,
            None => self.add_piece(Piece::Bytes(0)),
        };
        self.bytes.put_copy(value);
        self.bytes.patch(piece, &Piece::Bytes(self.bytes.position() - piece - 4).encode());
        self.open_piece = Some(piece);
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
    #[inline(always)]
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
    fn add_to<I>(self, graph: &mut Graph<I>, draft: &mut Draft);
}

/// An argument of type `&T` in a [`Graph`]: a reference, or a [`Node`] that gives the `Owned` form.
pub trait InputRef<T: ?Sized, Owned> {
    #[doc(hidden)]
    fn add_to<I>(self, graph: &mut Graph<I>, draft: &mut Draft);
}

impl<T: Serialize> Input<T> for T {
    #[inline(always)]
    fn add_to<I>(self, _: &mut Graph<I>, draft: &mut Draft) {
        draft.add_value(&self);
    }
}

impl<T: Serialize + ?Sized, Owned, Lender: Borrow<T> + ?Sized> InputRef<T, Owned> for &Lender {
    #[inline(always)]
    fn add_to<I>(self, _: &mut Graph<I>, draft: &mut Draft) {
        draft.add_value::<T>(Lender::borrow(self));
    }
}

macro_rules! results_as_inputs {
    ($($source:ident: $this:ident => $node:expr;)*) => {$(
        impl<T> Input<T> for $source<T> {
            #[inline(always)]
            fn add_to<I>($this, graph: &mut Graph<I>, draft: &mut Draft) {
                graph.add_result(draft, $node);
            }
        }

        impl<T: ?Sized, Owned> InputRef<T, Owned> for $source<Owned> {
            #[inline(always)]
            fn add_to<I>($this, graph: &mut Graph<I>, draft: &mut Draft) {
                graph.add_result(draft, $node);
            }
        }
    )*};
}

results_as_inputs! {
    Node: self => self;
    OkOf: self => self.0;
}
