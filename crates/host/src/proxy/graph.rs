//! Batches and graphs: many calls in one message.

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::{CallError, Fallible};
use enclave_calls_core::graph::{outcome, Builder, Draft, Node, Results};
use enclave_calls_core::trusted::reserved::GRAPH;
use enclave_calls_policy::graphs;

use super::Enclave;
use crate::call::{Options, Terms};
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

/// One submission of a graph.
struct Run {
    helpers: u8,
    /// When it began, if it is measured.
    start: Option<u64>,
    options: Options,
    deadline: Option<std::time::Instant>,
    /// The enclave has no room for another graph that might pause.
    is_held: bool,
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
        let (mut run, mut inbox) = (self.plan()?, Inbox::default());
        loop {
            self.enclave.call_with(
                &run.options,
                GRAPH,
                &self.builder.request(run.helpers, run.is_held)?,
                &mut inbox,
            )?;
            if let Some(results) = self.conclude(&mut run, &mut inbox)? {
                return Ok(results);
            }
        }
    }

    /// As [`Graph::run`], awaited.
    #[cfg(feature = "tokio")]
    pub async fn run_async(&mut self) -> Result<Results, CallError> {
        let (mut run, mut inbox) = (self.plan()?, Inbox::default());
        loop {
            let request = self.builder.request(run.helpers, run.is_held)?;
            self.enclave.call_async(&run.options, GRAPH, &mut { request }, &mut inbox).await?;
            if let Some(results) = self.conclude(&mut run, &mut inbox)? {
                return Ok(results);
            }
        }
    }

    fn plan(&self) -> Fallible<Run> {
        let (cores, options) =
            (self.enclave.with_connection(|each| each.workers.budget.cores())?, self.enclave.options);
        let start = graphs::is_timed(self.builder.serial, self.longest_time).then(now);
        let helpers = graphs::helpers(self.builder.count, self.longest_time, cores);
        Ok(Run { helpers, start, options, deadline: options.deadline(), is_held: false })
    }

    /// `None` if the enclave had no room. Each further try lines up behind the graphs that fill it, so none spins.
    fn conclude<const N: usize>(&self, run: &mut Run, inbox: &mut Inbox<N>) -> Fallible<Option<Results>> {
        let was_held = std::mem::replace(&mut run.is_held, inbox.bytes() == [outcome::NO_ROOM]);
        if !was_held && !run.is_held {
            run.start.inspect(|&start| self.observe(start, run.helpers));
            return self.builder.results(inbox).map(Some);
        }
        let terms =
            Terms { deadline: run.deadline, refuses_when_busy: run.options.refuses_when_busy, ..Terms::default() };
        (run.start, run.options.timeout) = (None, terms.check_joining().and_then(|()| terms.time_left())?);
        Ok(None)
    }

    fn observe(&self, start: u64, helpers: u8) {
        let per_call = (now() - start) / self.builder.count.max(1) as u64;
        for &method in self.earlier_methods.iter().chain(&self.last_method) {
            let _ = self.enclave.with_connection(|each| each.router.observe_graph(method, per_call, helpers > 0));
        }
    }
}
