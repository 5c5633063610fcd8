//! What a task can depend on.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{JobId, Task, TaskError, Tasks};

/// A [`Task`], or a tuple or vector of dependencies.
pub trait Dependencies: Send + 'static {
    /// References to their values, in the same shape.
    type Values<'a>;

    #[doc(hidden)]
    fn list(&self, tasks: &Tasks, needs: &mut Vec<JobId>) -> Result<(), TaskError>;

    #[doc(hidden)]
    fn values(&self) -> Result<Self::Values<'_>, TaskError>;
}

impl<T: Send + Sync + 'static> Dependencies for Task<T> {
    type Values<'a> = &'a T;

    fn list(&self, tasks: &Tasks, needs: &mut Vec<JobId>) -> Result<(), TaskError> {
        // Only in-process enclaves can get hold of each other's tasks.
        Arc::ptr_eq(&self.tasks.0, &tasks.0).then(|| needs.push(self.id)).ok_or(TaskError::Undeclared)
    }

    fn values(&self) -> Result<&T, TaskError> {
        self.value()
    }
}

impl<D: Dependencies> Dependencies for Vec<D> {
    type Values<'a> = Vec<D::Values<'a>>;

    fn list(&self, tasks: &Tasks, needs: &mut Vec<JobId>) -> Result<(), TaskError> {
        self.iter().try_for_each(|dependency| dependency.list(tasks, needs))
    }

    fn values(&self) -> Result<Self::Values<'_>, TaskError> {
        self.iter().map(D::values).collect()
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Dependencies),*> Dependencies for ($($part,)*) {
            type Values<'a> = ($($part::Values<'a>,)*);

            fn list(&self, _tasks: &Tasks, _needs: &mut Vec<JobId>) -> Result<(), TaskError> {
                $(self.$index.list(_tasks, _needs)?;)*
                Ok(())
            }

            fn values(&self) -> Result<Self::Values<'_>, TaskError> {
                Ok(($(self.$index.values()?,)*))
            }
        }
    )*};
}

tuples!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));
