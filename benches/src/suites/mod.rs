//! The suites.

mod awaited;
mod calls;
mod gaps;
pub mod host;
mod intel;
pub(crate) mod micro;
pub mod micro_host;
mod middlebox;
pub mod papers;
pub(crate) mod peers;
mod pools;
mod routing;
mod service;
mod sgx;
mod values;
mod wide;

use anyhow::Result;
use clap::ValueEnum;

use crate::harness::Bench;

/// A suite's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// Small calls, payloads and the five microbenchmarks, beside their floors.
    Calls,
    /// Our switchless calls beside Intel's. It needs the SGX SDK.
    Sgx,
    /// Routing, many callers, idle cost, pre-execution and graphs.
    Pools,
    /// Inputs and conditions that nothing was tuned to.
    Gaps,
    /// Awaited calls, and the signing service under wrk.
    Async,
    /// Large values, beside other serde codecs.
    Values,
    /// TLS inspection and the tunnel, beside the same code with no boundary.
    Middlebox,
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
            Self::Sgx => sgx::run(bench),
            Self::Pools => pools::run(bench),
            Self::Gaps => gaps::run(bench),
            Self::Async => awaited::run(bench).and_then(|()| service::run(bench)),
            Self::Values => values::run(bench),
            Self::Middlebox => middlebox::run(bench),
            Self::Papers => papers::run(bench),
            Self::Peers => peers::run(bench),
        }
    }
}
