//! One caller's next piece of work, and the check of its result.

use enclave_calls::{CallError, Node, Results};
use fastrand::Rng;

use super::work::{WorkAsyncProxy, WorkGraph, WorkProxy, answer, payload};

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Small,
    Echo(usize),
    Relay(usize),
    Nest(u8),
    Tasks(u8),
    /// So many calls, in chains of four.
    Batch(u64),
}

/// Calls with the numbers from `id` on.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub id: u64,
    pub shape: Shape,
}

impl Shape {
    /// So many in a hundred are small.
    pub fn pick(random: &mut Rng, small: u8) -> Self {
        if random.u8(..100) < small {
            return Self::Small;
        }
        let (most_bytes, most_chains) = (1 << random.u32(..=20), 1 << random.u32(..=9).min(random.u32(..=9)));
        match random.u8(..100) {
            0..=29 => Self::Echo(random.usize(..=most_bytes)),
            30..=49 => Self::Relay(random.usize(..=most_bytes)),
            50..=69 => Self::Nest(random.u8(1..=6)),
            70..=84 => Self::Tasks(random.u8(1..=12)),
            _ => Self::Batch(4 * random.u64(1..=most_chains)),
        }
    }

    /// How many numbers it uses.
    pub fn ids(self) -> u64 {
        match self {
            Self::Small | Self::Echo(_) | Self::Relay(_) => 1,
            Self::Nest(more) | Self::Tasks(more) => u64::from(more) + 1,
            Self::Batch(count) => count,
        }
    }

    /// How many ECALLs it makes.
    pub fn calls(self) -> u64 {
        if matches!(self, Self::Tasks(_)) { 1 } else { self.ids() }
    }
}

fn answers(id: u64, count: u64) -> u64 {
    (id..id + count).fold(0, |all, id| all ^ answer(id))
}

/// A call inside a job has failed, so some of the job has run.
fn of_inner_call(error: CallError) -> CallError {
    match error {
        CallError::Failed { reason, .. } => CallError::Failed { reason, may_have_run: true },
        ended => ended,
    }
}

/// Makes the calls through a proxy of either kind, and says whether the results are right.
macro_rules! perform {
    ($job:ident, $proxy:ident, $run:ident $(, $wait:tt)?) => {{
        let Job { id, shape } = $job;
        let all = || answers(id, shape.ids());
        Ok(match shape {
            Shape::Small => $proxy.small(id, 0)$(.$wait)?? == all(),
            Shape::Echo(len) => $proxy.echo(id, &payload(id, len))$(.$wait)?? == (all(), payload(id, len)),
            Shape::Relay(len) => $proxy.relay(id, &payload(id, len))$(.$wait)?? == Ok((all(), payload(id, len))),
            Shape::Nest(depth) => $proxy.nest(id, depth)$(.$wait)??.map_err(of_inner_call)? == all(),
            Shape::Tasks(count) => $proxy.in_tasks(id, count)$(.$wait)?? == Ok(all()),
            Shape::Batch(count) => {
                let mut graph = $proxy.graph();
                let ends = chains(&mut graph, id, count);
                chains_are_right(&graph.$run()$(.$wait)??, ends)
            }
        })
    }};
}

impl Job {
    pub fn run(self, proxy: &WorkProxy) -> Result<bool, CallError> {
        perform!(self, proxy, run)
    }

    pub async fn run_async(self, proxy: &WorkAsyncProxy) -> Result<bool, CallError> {
        perform!(self, proxy, run_async, await)
    }
}

fn chains(graph: &mut WorkGraph, id: u64, count: u64) -> Vec<(u64, Node<u64>)> {
    let chain = |first| {
        let start = graph.small(first, 0);
        (first, (first + 1..first + 4).fold(start, |earlier, id| graph.small(id, earlier)))
    };
    (id..id + count).step_by(4).map(chain).collect()
}

fn chains_are_right(results: &Results, ends: Vec<(u64, Node<u64>)>) -> bool {
    ends.into_iter().all(|(first, end)| results.get(end) == Ok(answers(first, 4)))
}
