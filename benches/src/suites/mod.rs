//! The suites.

mod calls;
pub mod host;

use anyhow::Result;
use clap::ValueEnum;

use crate::harness::Bench;

/// A suite's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// Small calls, payloads and the five microbenchmarks, beside their floors.
    Calls,
}

impl Suite {
    /// Runs it.
    pub fn run(self, bench: &mut Bench) -> Result<()> {
        bench.suite = self.to_possible_value().expect("no suite is hidden").get_name().into();
        match self {
            Self::Calls => calls::run(bench),
        }
    }
}
