//! Batches and graphs: many calls in one message.

mod building;
mod results;

use std::marker::PhantomData;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use building::{Input, InputRef};
use enclave_calls_core::boundary::{Inbox, PooledBuffer};
use enclave_calls_core::error::{CallError, Failure, Fallible};
use enclave_calls_core::graph::{too_many_nodes, KEPT, MAX_NODES};
use enclave_calls_core::trusted::reserved;
use enclave_calls_core::wire::Message;
pub use results::Results;

use super::Enclave;
use crate::os::clock::now;
use crate::policy::graphs;

/// Calls to submit in one go. The builder that [`Enclave::graph`] returns dereferences to this, and has a method
/// for each of the trait's that takes no `&mut [u8]`.
///
/// An argument is a value or the [`Node`] of an earlier call. Calls that do not depend on each other may run in
/// any order, and in parallel. A result that feeds another call stays inside, unless it is [kept](Graph::keep).
pub struct Graph<I> {
    enclave: Enclave<I>,
    id: u32,
    /// The request, whose first byte is filled in last.
    bytes: PooledBuffer,
    count: usize,
    problem: Option<Failure>,
    last_method: Option<u16>,
    /// The methods before that one, without repeats in a row.
    earlier_methods: Vec<u16>,
    /// The longest that one of its methods is expected to take, in nanoseconds.
    longest_time: u64,
}

/// A call in a [`Graph`], whose result is a `T`.
pub struct Node<T> {
    graph: u32,
    index: u32,
    /// Its place in the request.
    start: u32,
    content_of_ok: bool,
    result: PhantomData<fn() -> T>,
}

/// The content of a call's `Ok`, as an argument. See [`Node::ok`].
pub struct OkOf<T>(Node<T>);

impl<I> Graph<I> {
    pub(super) fn new(enclave: Enclave<I>) -> Self {
        static GRAPHS: AtomicU32 = AtomicU32::new(0);
        let mut bytes = PooledBuffer::default();
        *bytes = Vec::with_capacity(1024);
        bytes.push(0);
        let (id, earlier_methods) = (GRAPHS.fetch_add(1, Relaxed), Vec::new());
        Self { enclave, id, bytes, count: 0, problem: None, last_method: None, earlier_methods, longest_time: 0 }
    }

    /// Has the result of `node` returned even though it feeds another call.
    pub fn keep<T>(&mut self, node: Node<T>) {
        self.flag(node, KEPT);
    }

    /// Runs the calls, and waits for all of them. A call that fails fails those that depend on it, and no others.
    /// The error here is for the graph as a whole: its request has to fit the message limit, and so do all its
    /// results together, those that stay inside included.
    pub fn run(&mut self) -> Result<Results, CallError> {
        let (start, mut inbox) = (self.seal()?, Inbox::default());
        self.enclave.call(reserved::GRAPH, &self.request(), &mut inbox)?;
        Ok(self.results(&mut inbox, start)?)
    }

    /// As [`Graph::run`], awaited.
    #[cfg(feature = "tokio")]
    pub async fn run_async(&mut self) -> Result<Results, CallError> {
        let (start, mut inbox) = (self.seal()?, Inbox::default());
        self.enclave.call_async(reserved::GRAPH, &self.request(), &mut inbox).await?;
        Ok(self.results(&mut inbox, start)?)
    }

    /// Decides whether other threads should help. Returns the time if this run should be measured.
    fn seal(&mut self) -> Fallible<Option<u64>> {
        if let Some(problem) = self.problem.clone().or_else(|| (self.count > MAX_NODES).then(too_many_nodes)) {
            return Err(problem.before_running());
        }
        let cores = self.enclave.with_connection(|connection| connection.workers.cores)?;
        self.bytes[0] = graphs::helpers(self.count, self.longest_time, cores);
        Ok(graphs::is_timed(self.id, self.longest_time).then(now))
    }

    fn request(&self) -> Message<'_> {
        let mut request = Message::new(self.enclave.message_limit());
        request.lend(&self.bytes);
        request
    }

    fn results<const N: usize>(&self, inbox: &mut Inbox<N>, start: Option<u64>) -> Fallible<Results> {
        if let Some(per_call) = start.map(|start| (now() - start) / self.count.max(1) as u64) {
            let methods = self.earlier_methods.iter().copied().chain(self.last_method);
            let _ = self.enclave.with_connection(|connection| {
                methods.for_each(|method| connection.router.observe_graph(method, per_call, self.bytes[0] > 0))
            });
        }
        let read = |reply| Results::read(self.id, self.enclave.message_limit(), reply, self.count);
        inbox.take().and_then(read).map_err(Failure::after_starting)
    }

    /// Sets a flag beside the method of `node`, which has to be of this graph.
    #[inline(always)]
    fn flag<T>(&mut self, node: Node<T>, flag: u16) {
        match self.bytes.get_mut(node.start as usize + 1).filter(|_| node.graph == self.id) {
            Some(flags) => *flags |= flag.to_le_bytes()[1],
            None => self.fail(Failure::NotReturned),
        }
    }

    #[cold]
    fn fail(&mut self, problem: Failure) {
        self.problem.get_or_insert(problem);
    }
}

impl<T, E> Node<Result<T, E>> {
    /// Feeds the content of this call's `Ok` to another, which fails with [`Failure::Dependency`] on an `Err`.
    /// To see that `Err`, [keep](Graph::keep) this node.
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
