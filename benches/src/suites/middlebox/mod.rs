//! The two middleboxes, beside the same code with no boundary.

mod inspect;
mod inspect_load;

use anyhow::Result;

use crate::harness::Bench;

pub fn run(bench: &mut Bench) -> Result<()> {
    inspect::run(bench)
}
