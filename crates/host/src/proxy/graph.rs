//! Batches and graphs: many calls in one message.

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::{CallError, Fallible};
use enclave_calls_core::graph::{Builder, Draft, Node, Results};
use enclave_calls_core::trusted::reserved;
use enclave_calls_policy::graphs;

use super::Enclave;
use crate::os::clock::now;

/// Calls to submit in one go. The builder that [`Enclave::graph`] returns dereferences to this, and has a method
/// for each of the trait's that takes no `&mut [u8]`.
///
/// An argument is a value or the `Node` of an earlier call. Calls that do not depend on each other may run in
/// any order, and in parallel. A result that feeds another call stays inside, unless it is [kept](Graph::keep).
pub struct Graph<I> {
    enclave: Enclave<I>,
    builder: Builder,
    last_method: Option<u16>,
    /// The methods before that one, without repeats in a row.
    earlier_methods: Vec<u16>,
    /// The longest that one of its methods is expected to take, in nanoseconds.
    longest_time: u64,
}

impl<I> Graph<I> {
    pub(super) fn new(enclave: Enclave<I>) -> Self {
        let builder = Builder::new(enclave.message_limit());
        Self { enclave, builder, last_method: None, earlier_methods: Vec::new(), longest_time: 0 }
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn begin(&mut self, method: u16) -> Draft<'_> {
        if self.last_method != Some(method) {
            let time = self.enclave.with_connection(|connection| connection.router.graph_time(method));
            self.longest_time = self.longest_time.max(time.unwrap_or(0));
            self.earlier_methods.extend(self.last_method.replace(method));
        }
        self.builder.begin(method)
    }

    /// Has the result of `node` returned even though it feeds another call.
    pub fn keep<T>(&mut self, node: Node<T>) {
        self.builder.keep(node);
    }

    /// Runs the calls, and waits for all of them. A call that fails fails those that depend on it, and no others.
    /// The error here is for the graph as a whole: its request has to fit the message limit, and so do all its
    /// results together, those that stay inside included.
    pub fn run(&mut self) -> Result<Results, CallError> {
        let ((helpers, start), mut inbox) = (self.plan()?, Inbox::default());
        self.enclave.call(reserved::GRAPH, &self.builder.request(helpers)?, &mut inbox)?;
        start.inspect(|&start| self.observe(start, helpers));
        Ok(self.builder.results(&mut inbox)?)
    }

    /// As [`Graph::run`], awaited.
    #[cfg(feature = "tokio")]
    pub async fn run_async(&mut self) -> Result<Results, CallError> {
        let ((helpers, start), mut inbox) = (self.plan()?, Inbox::default());
        self.enclave.call_async(reserved::GRAPH, &self.builder.request(helpers)?, &mut inbox).await?;
        start.inspect(|&start| self.observe(start, helpers));
        Ok(self.builder.results(&mut inbox)?)
    }

    /// How many threads should help, and the time if this run should be measured.
    fn plan(&self) -> Fallible<(u8, Option<u64>)> {
        let cores = self.enclave.with_connection(|connection| connection.workers.cores)?;
        let start = graphs::is_timed(self.builder.serial, self.longest_time).then(now);
        Ok((graphs::helpers(self.builder.count, self.longest_time, cores), start))
    }

    fn observe(&self, start: u64, helpers: u8) {
        let per_call = (now() - start) / self.builder.count.max(1) as u64;
        for &method in self.earlier_methods.iter().chain(&self.last_method) {
            let _ = self.enclave.with_connection(|each| each.router.observe_graph(method, per_call, helpers > 0));
        }
    }
}
