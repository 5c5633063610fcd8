//! The suites.

mod calls;
pub mod host;
pub(crate) mod micro;
pub mod micro_host;
pub mod papers;
pub(crate) mod peers;
mod service;

use anyhow::Result;
use clap::ValueEnum;

use crate::harness::Bench;

/// A suite's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// Small calls, payloads and the five microbenchmarks, beside their floors.
    Calls,
    /// Awaited calls, and the signing service under wrk.
    Async,
    /// The eleven mitigation settings, and SGXJail's experiments.
    Papers,
    /// iceoryx2, Fortanix's ipc-queue and a Unix socket, which it builds first.
    Peers,
}

impl Suite {
    /// Runs it.
    pub fn run(self, bench: &mut Bench) -> Result<()> {
        bench.suite = self.to_possible_value().expect("no suite is hidden").get_name().into();
        match self {
            Self::Calls => micro::run(bench).and_then(|()| calls::run(bench)),
            Self::Async => service::run(bench),
            Self::Papers => papers::run(bench),
            Self::Peers => peers::run(bench),
        }
    }
}
