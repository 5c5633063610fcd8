//! Launches an enclave again when it has ended.

use std::fmt::Display;
use std::future::Future;
use std::ops::Deref;
use std::time::{Duration, Instant};

use enclave_calls_core::error::Ending;
use enclave_calls_policy::settings::Backoff;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::proxy::{AsyncEnclave, Proxy};

/// Holds the async proxy `P` of an enclave, and replaces it when that enclave ends by anything but a shutdown.
///
/// It never repeats a call. Calls on a dead enclave fail, and the new one has none of its state.
pub struct Supervised<P> {
    current: watch::Receiver<(P, u64)>,
    supervisor: AbortHandle,
}

enclave_calls_core::debug_by_name!(Supervised<P>);

impl<I: Proxy, P: Deref<Target = AsyncEnclave<I>> + Clone + Send + Sync + 'static> Supervised<P> {
    /// Runs `set_up`, which launches the enclave and prepares it, now and after each death. If it fails now, that is
    /// the error; a later failure is tried again. The runtime needs its timer enabled.
    pub async fn start<E, F>(backoff: Backoff, mut set_up: impl FnMut() -> F + Send + 'static) -> Result<Self, E>
    where
        E: Display + Send,
        F: Future<Output = Result<P, E>> + Send,
    {
        let (publish, current) = watch::channel((set_up().await?, 0));
        let supervisor = tokio::spawn(async move {
            let mut pause = backoff.first;
            loop {
                let ((proxy, relaunches), started) = (publish.borrow().clone(), Instant::now());
                let cause = proxy.ended().await;
                if cause == Ending::ShutDown {
                    return;
                } else if cause == Ending::KilledByHost || started.elapsed() >= backoff.longest {
                    pause = backoff.first;
                }
                let next = loop {
                    tokio::time::sleep(pause).await;
                    pause = pause.saturating_mul(2).min(backoff.longest);
                    match set_up().await {
                        Ok(next) => break next,
                        Err(_error) => {
                            event!(warn, error = %_error, "the enclave could not be launched again");
                        }
                    }
                };
                publish.send_replace((next, relaunches + 1));
            }
        });
        Ok(Self { current, supervisor: supervisor.abort_handle() })
    }

    /// The latest enclave's proxy. Until a dead one is replaced, its calls fail at once with the cause.
    pub fn current(&self) -> P {
        self.current.borrow().0.clone()
    }

    /// Waits until an enclave runs, and returns its proxy. After a shutdown, that is the last one's.
    pub async fn ready(&self) -> P {
        let _ = self.current.clone().wait_for(|(proxy, _)| proxy.ending().is_none()).await.map(drop);
        self.current()
    }

    /// Kills the latest enclave, waits until another runs, and returns its proxy. Calls that were running fail.
    /// After a shutdown, none is launched.
    pub async fn restart(&self) -> P {
        self.current().kill();
        self.ready().await
    }

    /// How many enclaves have been launched after the first.
    pub fn relaunches(&self) -> u64 {
        self.current.borrow().1
    }

    /// Stops launching, and shuts the latest enclave down as [`AsyncEnclave::shutdown`] does.
    pub async fn shutdown(&self, timeout: Duration) -> bool {
        self.supervisor.abort();
        self.current().shutdown(timeout).await
    }
}

impl<P> Drop for Supervised<P> {
    fn drop(&mut self) {
        self.supervisor.abort();
    }
}
