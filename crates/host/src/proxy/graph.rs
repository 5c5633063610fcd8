//! Batches and graphs: many calls in one message.

use std::ops::{Deref, DerefMut};

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::composition::{AsGraph, Chain, Method, Trait};
use enclave_calls_core::error::{CallError, Failure, Fallible};
use enclave_calls_core::graph::{Builder, Draft, Node, Results, outcome};
use enclave_calls_core::interface::reserved::GRAPH;
use enclave_calls_core::objects::{ABSENT, Peer};
use enclave_calls_core::trusted::Ecalls;
use enclave_calls_policy::graphs;

use super::{Endpoint, Others};
use crate::call::{Options, Terms};
use crate::os::clock::now;

/// Calls to submit in one go. The builder that [`Enclave::graph`](super::Enclave::graph) returns dereferences to this, and has a method
/// for each of the trait's that takes no `&mut [u8]`. One that is named `run`, `run_async` or `keep` gets `call_` in front.
///
/// An argument is a value or the `Node` of an earlier call. Calls that do not depend on each other may run in
/// any order, and in parallel. A result that feeds another call stays inside, unless it is [kept](Graph::keep).
pub struct Graph<I: Ecalls> {
    others: Others<I, AsGraph, Plan>,
    first: u16,
}

enclave_calls_core::debug_by_name!(Graph<I> where I: Ecalls);

impl<I: Ecalls> Deref for Graph<I> {
    type Target = Others<I, AsGraph, Plan>;

    fn deref(&self) -> &Self::Target {
        &self.others
    }
}

impl<I: Ecalls> DerefMut for Graph<I> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.others
    }
}

/// The calls of a graph, whatever their traits.
pub struct Plan {
    enclave: Endpoint,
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

enclave_calls_core::ends_chains!(Plan);

/// A graph's calls, and the number of the first method of the trait of `I` itself.
#[inline(always)]
pub fn plan_of<I: Ecalls>(graph: &mut Graph<I>) -> (&mut Plan, Option<u16>) {
    (Chain::end_mut(&mut graph.others), Some(graph.first))
}

/// Starts on a call of the method of `interface` with this index. `first` saves looking the trait up.
#[inline(always)]
pub fn begin<'a>((plan, first): (&'a mut Plan, Option<u16>), interface: &'static Trait, index: u16) -> Draft<'a> {
    let first = first.unwrap_or_else(|| plan.enclave.first_of(interface.identity()));
    let method = first.saturating_add(index);
    if plan.last_method != Some(method) {
        plan.note(method, &interface.methods[usize::from(index)]);
    }
    plan.builder.begin(method)
}

impl<I: Ecalls> Graph<I> {
    pub(super) fn new(enclave: Endpoint, first: u16) -> Self {
        let builder = Builder::new(enclave.message_limit());
        let plan = Plan { enclave, builder, last_method: None, earlier_methods: Vec::new(), longest_time: 0 };
        Self { others: Chain::new(plan), first }
    }

    /// Has the result of `node` returned even though it feeds another call.
    pub fn keep<T>(&mut self, node: Node<T>) {
        plan_of(self).0.builder.keep(node);
    }

    /// Runs the calls, and waits for all of them. A call that fails fails those that depend on it, and no others.
    /// The error here is for the graph as a whole: its request has to fit the message limit, and so do all its
    /// results together, those that stay inside included.
    pub fn run(&mut self) -> Result<Results, CallError> {
        plan_of(self).0.run()
    }

    /// As [`Graph::run`], awaited.
    #[cfg(feature = "tokio")]
    pub async fn run_async(&mut self) -> Result<Results, CallError> {
        plan_of(self).0.run_async().await
    }
}

impl Plan {
    #[inline]
    fn note(&mut self, number: u16, method: &Method) {
        if number == ABSENT {
            return self.builder.fail(Failure::Unavailable);
        } else if method.handles.exist() {
            let cause = format!("`{}` takes or returns a handle, and so cannot be in a graph", method.name);
            self.builder.fail(Failure::Encoding(cause));
        }
        let time = self.enclave.with_connection(|connection| connection.router.graph_time(number));
        self.longest_time = self.longest_time.max(time.unwrap_or(0));
        self.earlier_methods.extend(self.last_method.replace(number));
    }

    fn run(&mut self) -> Result<Results, CallError> {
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

    #[cfg(feature = "tokio")]
    async fn run_async(&mut self) -> Result<Results, CallError> {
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
            (self.enclave.with_connection(|each| each.workers.budget.cores())?, self.enclave.options.clone());
        let start = graphs::is_timed(self.builder.serial, self.longest_time).then(now);
        let helpers = graphs::helpers(self.builder.count, self.longest_time, cores);
        Ok(Run { helpers, start, deadline: options.deadline(), options, is_held: false })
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
