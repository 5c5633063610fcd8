//! The two middleboxes, beside the same code with no boundary.

mod inspect;
mod inspect_load;
mod tunnel;
mod tunnel_ends;
mod tunnel_load;
mod tunnel_peer;

use anyhow::Result;

use crate::harness::Bench;

pub fn run(bench: &mut Bench) -> Result<()> {
    inspect::run(bench).and_then(|()| tunnel::run(bench))
}
