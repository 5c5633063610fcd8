//! The remaining published experiments.

pub mod isolation;
pub mod mitigations;
pub mod sgxjail;

use anyhow::Result;

use super::micro_host::Fixture;
use crate::harness::Bench;

/// Runs the suite.
pub fn run(bench: &mut Bench) -> Result<()> {
    let fixture = Fixture::new(bench.file.as_deref())?;
    mitigations::run(bench, &fixture)?;
    sgxjail::run(bench, &fixture)
}
