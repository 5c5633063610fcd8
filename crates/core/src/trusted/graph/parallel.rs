//! Runs a graph's calls as jobs of the scheduler, so that other threads can help.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use spin::Once;

use super::node::{self, entry_head, within, Node};
use super::{reserve, Program, Runtime};
use crate::boundary::Spare;
use crate::error::{Ending, Failure, Fallible};
use crate::graph::outcome;
use crate::tasks::{JobId, TaskError, Threads, Urgency};

/// What is known of a node before it runs.
struct Outline {
    is_returned: bool,
    /// Of its encoding.
    len: usize,
    needs: Vec<usize>,
}

struct Shared {
    program: Arc<Program>,
    results: Vec<Once<Fallible<Spare>>>,
    /// Bytes of all results.
    size: AtomicUsize,
    limit: usize,
}

#[inline(never)]
pub(super) fn run(
    runtime: &Runtime,
    program: &Arc<Program>,
    request: &mut [u8],
    helpers: u8,
    limit: usize,
    reply: &mut Spare,
) -> Fallible {
    let (mut nodes, mut results, mut jobs) = (Vec::new(), Vec::new(), Vec::<Option<JobId>>::new());
    let (mut unread, mut joined) = (&mut *request, Spare::default());
    while !unread.is_empty() {
        let (left, mut needs) = (unread.len(), Vec::new());
        let note_need = |need| {
            needs.push(need);
            None
        };
        let node =
            reserve(&mut nodes, 1).and_then(|()| Node::read(&mut unread, nodes.len(), &mut joined, limit, note_need));
        nodes.push(Outline {
            is_returned: node.map_err(Failure::before_running)?.is_returned,
            len: left - unread.len(),
            needs,
        });
    }
    reserve(&mut results, nodes.len()).and(reserve(&mut jobs, nodes.len())).map_err(Failure::before_running)?;
    results.resize_with(nodes.len(), Once::new);
    let shared = Arc::new(Shared { program: program.clone(), results, size: AtomicUsize::new(0), limit });
    let (mut completed, mut summoned) = (0, 0);
    let mut complete_all = |jobs: &[Option<JobId>]| {
        let mut pending = jobs[core::mem::replace(&mut completed, jobs.len())..].iter().flatten();
        pending.try_for_each(|&job| runtime.scheduler.complete(runtime, job))
    };
    let mut unread = &*request;
    for (index, Outline { len, needs, .. }) in nodes.iter().enumerate() {
        let (needs, encoded) = (needs.iter().filter_map(|&need| jobs[need]).collect(), &unread[..*len]);
        unread = &unread[*len..];
        let job_of = || -> Fallible<_> {
            let (graph, mut node) = (shared.clone(), Spare::default());
            node.append(encoded).map_err(Failure::after_starting)?;
            Ok(move || {
                let result = graph.run(index, &mut node);
                graph.results[index].call_once(|| result);
            })
        };
        let job = match runtime.scheduler.add(runtime, Some(Box::new(job_of()?)), needs, Urgency::Urgent, false) {
            // With no room to queue it, this thread finishes all before it, and then runs it.
            Err(TaskError::Full { .. }) => {
                let mut job = job_of()?;
                complete_all(&jobs).map(|()| job()).map(|()| None)
            }
            added => added.map(Some),
        };
        let job = job.map_err(|_| Ending::ShutDown.after_starting())?;
        jobs.push(job);
        if job.is_none() {
            summoned = 0;
        } else if index > 0 && summoned < helpers {
            summoned += 1;
            runtime.work_is_ready(Urgency::Urgent);
        }
    }
    complete_all(&jobs).map_err(|_| Ending::ShutDown.after_starting())?;
    for (node, result) in nodes.iter().zip(&shared.results) {
        let published = match result.get().ok_or_else(|| Ending::ShutDown.after_starting())? {
            Ok(result) if node.is_returned => {
                reply.append(&entry_head(outcome::VALUE, result.len())).and_then(|()| reply.append(result))
            }
            Ok(_) => reply.append(&[outcome::INSIDE]),
            Err(error) => node::publish_failure(reply, error),
        };
        published.and_then(|()| within(limit, reply.len())).map_err(Failure::after_starting)?;
    }
    Ok(())
}

impl Shared {
    fn run(&self, index: usize, mut encoded: &mut [u8]) -> Fallible<Spare> {
        let (mut joined, mut result) = (Spare::default(), Spare::default());
        let result_of = |need: usize| Some(self.results[need].get()?.as_ref().ok()?.as_slice());
        let node =
            Node::read(&mut encoded, index, &mut joined, self.limit, result_of).map_err(Failure::before_running)?;
        let charge = |size| self.size.fetch_add(size, Relaxed) + size;
        node.run(self.program.service()?, self.limit, &mut result, charge).map(|()| result)
    }
}
