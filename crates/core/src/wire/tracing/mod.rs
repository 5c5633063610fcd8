//! Finds a type's [`Schema`], by running its `Deserialize` impl once for each node.

mod explorer;
mod finding;
mod finish;
mod outline;
mod pass;
mod probe;
mod samples;
#[cfg(test)]
mod tests;

pub use outline::outline;
pub use probe::Probe;

use super::schema::Schema;

/// The schema of the type that `run` runs its probe on.
pub fn trace(run: &dyn Fn(Probe<'_>)) -> Schema {
    finish::schema(samples::explore(run))
}
