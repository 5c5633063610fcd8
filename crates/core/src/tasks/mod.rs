//! Work that the enclave declares, and that idle workers do ahead of time.

mod dependencies;
mod scheduler;
mod stock;

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Serialize};
use spin::Once;

pub use dependencies::Dependencies;
pub use scheduler::{JobId, Scheduler, Threads};
pub use stock::Stock;

use crate::protocol::frame::{self, Activity};

/// The enclave that tasks belong to.
pub(crate) trait Owner: Threads + Send + Sync {
    fn scheduler(&self) -> &Scheduler;
    /// The owner of its frames.
    fn frames(&self) -> usize;
}

/// Why a task has no value, or could not be declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TaskError {
    /// It needs an input that has not been supplied yet. Ask again afterwards.
    Unsupplied,
    /// It needs an input whose [`Supplier`] was dropped.
    Abandoned,
    /// A task's body asked for a value. It has to name that task as a dependency instead, which rules out cycles.
    Undeclared,
    /// Too many tasks are pending, and this thread can finish none of them.
    Full {
        /// The limit in force.
        limit: usize,
    },
    /// The enclave is ending.
    Ended,
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupplied => f.write_str("the task needs an input that has not been supplied yet"),
            Self::Abandoned => f.write_str("the task needs an input whose supplier was dropped"),
            Self::Undeclared => f.write_str("a task asked for another's value; declare it with `after` instead"),
            Self::Full { limit } => write!(f, "the limit of {limit} pending tasks is reached; raise `task_limit`"),
            Self::Ended => f.write_str("the enclave is ending"),
        }
    }
}

impl serde::ser::StdError for TaskError {}

/// Declares tasks. Get it from `Host::tasks`; clones are cheap.
#[derive(Clone)]
pub struct Tasks(Arc<dyn Owner>);

type Outcome<T> = Arc<Once<Result<T, TaskError>>>;

/// A value that is computed once: by an idle worker, or else by the first thread that needs it.
pub struct Task<T> {
    tasks: Tasks,
    id: JobId,
    outcome: Outcome<T>,
}

/// Gives an input its value. Dropping it instead fails the tasks that need the input.
pub struct Supplier<T>(Task<T>);

crate::debug_by_name!(Tasks);
crate::debug_by_name!(Task<T>);
crate::debug_by_name!(Supplier<T>);

impl Tasks {
    pub(crate) fn of(owner: Arc<dyn Owner>) -> Self {
        Self(owner)
    }

    /// Declares a task that depends on nothing.
    pub fn spawn<T: Send + Sync + 'static>(
        &self,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Task<T>, TaskError> {
        self.after((), |()| body())
    }

    /// Declares a task that runs after `dependencies`, and gets references to their values: a task, or a tuple
    /// or vector of them. If one of them fails, so does this task, without running.
    ///
    /// At the limit of pending tasks, the calling thread works some off first.
    pub fn after<D: Dependencies, T: Send + Sync + 'static>(
        &self,
        dependencies: D,
        body: impl for<'a> FnOnce(D::Values<'a>) -> T + Send + 'static,
    ) -> Result<Task<T>, TaskError> {
        let mut needs = Vec::new();
        dependencies.list(self, &mut needs)?;
        let outcome = Outcome::default();
        let result = outcome.clone();
        let job = Box::new(move || {
            result.call_once(|| dependencies.values().map(body));
        });
        self.add(Some(job), needs, !self.is_in_task()).map(|id| Task { tasks: self.clone(), id, outcome })
    }

    /// Declares a value that a later ECALL or an OCALL will supply. Other tasks can depend on it already.
    pub fn input<T>(&self) -> Result<(Supplier<T>, Task<T>), TaskError> {
        let id = self.add(None, Vec::new(), !self.is_in_task())?;
        let task = Task { tasks: self.clone(), id, outcome: Outcome::default() };
        Ok((Supplier(task.clone()), task))
    }

    /// Runs `body`, and lets this thread run ready tasks whenever an OCALL in it has to wait.
    /// The caller must hold no lock that a task takes.
    pub fn help_during<R>(&self, body: impl FnOnce() -> R) -> R {
        if self.is_in_task() {
            return body();
        }
        frame::within(self.0.frames(), Activity::Helping, body)
    }

    fn add(
        &self,
        body: Option<Box<dyn FnOnce() + Send>>,
        needs: Vec<JobId>,
        may_help: bool,
    ) -> Result<JobId, TaskError> {
        self.0.scheduler().add(&*self.0, body, needs, may_help)
    }

    fn is_in_task(&self) -> bool {
        frame::find(self.0.frames(), |activity| matches!(activity, Activity::Task).then_some(())).is_some()
    }
}

impl<T> Task<T> {
    /// The value. If no worker has started on it, this thread computes it now, with all that it depends on.
    pub fn get(&self) -> Result<&T, TaskError> {
        if self.tasks.is_in_task() {
            return Err(TaskError::Undeclared);
        }
        if !self.is_done() {
            self.tasks.0.scheduler().complete(&*self.tasks.0, self.id)?;
        }
        self.value()
    }

    /// Whether the task has run or failed, so that [`Task::get`] returns at once.
    pub fn is_done(&self) -> bool {
        self.outcome.is_completed()
    }

    fn value(&self) -> Result<&T, TaskError> {
        self.outcome.get().ok_or(TaskError::Ended)?.as_ref().map_err(|error| *error)
    }
}

impl<T> Clone for Task<T> {
    fn clone(&self) -> Self {
        Self { tasks: self.tasks.clone(), id: self.id, outcome: self.outcome.clone() }
    }
}

impl<T> Supplier<T> {
    /// Gives the input its value, so that the tasks that wait for it can run.
    pub fn supply(self, value: T) {
        self.0.outcome.call_once(|| Ok(value));
    }
}

impl<T> Drop for Supplier<T> {
    fn drop(&mut self) {
        let Task { tasks: Tasks(owner), id, outcome } = &self.0;
        outcome.call_once(|| Err(TaskError::Abandoned));
        owner.scheduler().supply(&**owner, *id);
    }
}
