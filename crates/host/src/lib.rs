//! The host's side of `enclave-calls`: backends, threads, routing and proxies.
//!
//! Programs depend on `enclave-calls`, which re-exports what they need. Nothing else here is stable.
//! `docs/architecture.md` shows the layers that these modules form.

#[cfg(not(target_os = "linux"))]
compile_error!("the host side of enclave-calls runs on Linux only");

/// Emits a `tracing` event, or nothing without that feature. Never pass it an argument or a result.
macro_rules! event {
    ($level:ident, $($fields:tt)*) => {
        #[cfg(feature = "tracing")]
        tracing::$level!(target: "enclave_calls", $($fields)*);
    };
}

mod backend;
mod blocking;
mod call;
mod channel;
mod connection;
mod deadlock;
mod fake;
#[cfg(feature = "tokio")]
mod future;
mod launch;
mod lifecycle;
#[cfg(feature = "log")]
mod logging;
#[cfg(feature = "tokio")]
mod long_requests;
#[cfg(all(loom, test))]
#[path = "../../../tests/host_models/mod.rs"]
mod models;
mod os;
mod pool;
mod proxy;
mod rate;
mod reactor;
mod routing;
#[cfg(feature = "tokio")]
mod runtime;
mod sampled;
#[cfg(feature = "tokio")]
mod staging;
#[cfg(feature = "stand-in")]
pub mod stand_in;
#[cfg(feature = "tokio")]
mod supervisor;
mod workers;

pub use backend::{Backend, attached, behind, sgx};
pub use connection::{Handler, Handlers};
pub use enclave_calls_policy::Reason;
pub use enclave_calls_policy::placement::Affinity;
pub use enclave_calls_policy::stats::{MethodStats, PoolStats, Stats};
pub use fake::{fake_enclave, fake_host};
pub use launch::{check_compatible, launch};
pub use proxy::{Enclave, Endpoint, Graph, Plan, Proxy, begin, plan_of, proxy_of, target_of};
#[cfg(feature = "tokio")]
pub use {
    connection::{AsyncCall, AsyncServices, ServesAsync},
    enclave_calls_policy::settings::Backoff,
    launch::launch_async,
    long_requests::{Elsewhere, Here, is_brief},
    proxy::{AsyncEnclave, call_async, read_reply_async, target_of_async},
    supervisor::Supervised,
};

/// Locks `mutex`. Nothing here panics halfway through an update, so a poisoned lock is still consistent.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
