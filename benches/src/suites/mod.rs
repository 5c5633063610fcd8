//! The suites.

#[cfg(feature = "pools")]
mod awaited;
mod calls;
#[cfg(feature = "pools")]
mod conditions;
#[cfg(feature = "showcase")]
mod digest;
#[cfg(feature = "pools")]
mod gaps;
pub mod host;
mod intel;
pub(crate) mod micro;
pub mod micro_host;
#[cfg(feature = "showcase")]
mod middlebox;
pub mod papers;
pub(crate) mod peers;
#[cfg(feature = "pools")]
mod pools;
#[cfg(feature = "pools")]
mod routing;
#[cfg(feature = "showcase")]
mod service;
mod sgx;
#[cfg(feature = "pools")]
mod sparse;
#[cfg(feature = "values")]
mod values;
#[cfg(feature = "pools")]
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
    /// Inputs that the routing was not fitted on, through each way to call.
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
        bench.check_load();
        // `cargo xtask bench` turns on the features that its suites need, and builds no more.
        macro_rules! with {
            ($feature:literal, $part:ident) => {{
                #[cfg(not(feature = $feature))]
                bench.skip(stringify!($part), concat!("this build lacks the feature ", $feature));
                #[cfg(feature = $feature)]
                $part::run(bench)?;
                anyhow::Ok(())
            }};
        }
        match self {
            Self::Calls => micro::run(bench).and_then(|()| calls::run(bench)),
            Self::Sgx => sgx::run(bench).and_then(|()| with!("showcase", digest)),
            Self::Pools => with!("pools", pools),
            Self::Gaps => with!("pools", gaps),
            Self::Async => with!("pools", awaited).and_then(|()| with!("showcase", service)),
            Self::Values => with!("values", values),
            Self::Middlebox => with!("showcase", middlebox),
            Self::Papers => papers::run(bench),
            Self::Peers => peers::run(bench),
        }
    }
}
