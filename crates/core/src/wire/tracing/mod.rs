//! Finds a type's [`Schema`], by running its `Deserialize` impl once for each node.

mod explorer;
mod finding;
mod finish;
mod pass;
mod probe;
mod samples;

pub use probe::Probe;

use super::schema::Schema;

/// The schema of the type that `run` runs its probe on.
pub fn trace(run: &dyn Fn(Probe<'_>)) -> Schema {
    let mut explorer = explorer::Explorer::new(run);
    while explorer.look_at_pending(samples::front) {}
    finish::schema(explorer)
}
