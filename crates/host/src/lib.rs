//! The host's side of `enclave-calls`: backends, threads, routing and proxies.
//!
//! Programs depend on `enclave-calls`, which re-exports what they need. Nothing else here is stable.

#[cfg(not(target_os = "linux"))]
compile_error!("the host side of enclave-calls runs on Linux only");

/// Emits a `tracing` event, or nothing without that feature. Never pass it an argument or a result.
macro_rules! event {
    ($level:ident, $($fields:tt)*) => {
        #[cfg(feature = "tracing")]
        tracing::$level!(target: "enclave_calls", $($fields)*);
    };
}

#[cfg(feature = "tokio")]
pub mod asynchronous;
mod backend;
mod calls;
mod graph;
mod handle;
mod inside;
mod jail;
mod keeper;
mod launch;
mod life;
mod os;
mod routing;
pub mod sgx;
mod shared;

pub use backend::{Affinity, Backend};
pub use graph::{Graph, Input, InputRef, Node, OkOf, Results};
pub use handle::{Enclave, Proxy};
pub use launch::{launch, Blocking, Handler, LaunchError};
pub use routing::{MethodStats, PoolStats, Reason, Stats};

#[doc(hidden)]
pub use calls::Served;

/// Locks `mutex`. Nothing here panics halfway through an update, so a poisoned lock is still consistent.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
