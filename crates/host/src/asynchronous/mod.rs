//! Awaited calls and `async` OCALL handlers, on the user's tokio runtime.

mod call;
mod handler;
mod supervisor;

use std::future::Future;
use std::time::Duration;

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::error::{CallError, Ending, Failure, Fallible};
use enclave_calls_core::interface::{read_reply, split_reply};
use enclave_calls_core::trusted::reserved;
use enclave_calls_core::wire::Message;
pub use handler::{Awaited, ServesAsync, Spawner};
use serde::de::DeserializeOwned;
pub use supervisor::{Backoff, Supervised};

use crate::calls::Options;
use crate::{Backend, Enclave, Graph, Handler, LaunchError, Proxy, Results, Stats};

/// A future is as large as what it holds, and there may be very many, so little of a reply is held in place.
#[doc(hidden)]
pub type SmallInbox = Inbox<8>;

/// The most bytes that one poll copies or decodes.
const SLICE: usize = 256 * 1024;

/// A running enclave, as its async proxy has it. That proxy dereferences to this.
///
/// Its futures are `Send`. Dropping one withdraws its call if that has not started; otherwise the call runs on,
/// and its result is dropped.
pub struct AsyncEnclave<I>(pub(crate) Enclave<I>);

/// Runs `work` on the runtime's blocking pool, and passes on its panic.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        finished => finished.ok(),
    }
}

/// [`launch`](crate::launch), without blocking the runtime.
pub async fn launch<I: Proxy, H: Handler<I::Ocalls, How>, How>(
    backend: Backend<I>,
    handler: impl FnOnce(I::Async) -> H + Send + 'static,
) -> Result<I::Async, LaunchError> {
    let launch = move || crate::launch(backend, |proxy: I| handler(proxy.to_async())).map(|proxy| proxy.to_async());
    off_thread(launch).await.unwrap_or_else(|| Err(LaunchError::Setup("the runtime is shutting down".into())))
}

impl<I: Proxy> AsyncEnclave<I> {
    /// As [`Enclave::with_timeout`]. The runtime needs its timer enabled.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> I::Async {
        Self(self.0.with_options(Options { timeout: Some(timeout), ..self.0.options })).into()
    }

    /// As [`Enclave::refusing_when_busy`].
    #[must_use]
    pub fn refusing_when_busy(&self) -> I::Async {
        Self(self.0.with_options(Options { refuse_when_busy: true, ..self.0.options })).into()
    }

    /// A proxy for the same enclave whose calls block.
    pub fn to_blocking(&self) -> I {
        I::from_enclave(self.0.clone())
    }

    /// As [`Enclave::graph`]. Submit it with [`Graph::run_async`].
    pub fn graph(&self) -> I::Graph {
        self.0.graph()
    }

    /// As [`Enclave::stats`].
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// As [`Enclave::ending`].
    pub fn ending(&self) -> Option<Ending> {
        self.0.ending()
    }

    /// As [`Enclave::jail_id`].
    pub fn jail_id(&self) -> Option<u32> {
        self.0.jail_id()
    }

    /// Waits until the enclave has ended, and says why.
    pub async fn ended(&self) -> Ending {
        let Ok(shared) = self.0.shared() else { return Ending::ShutDown };
        let notified = shared.keeper.ended.notified();
        if self.ending().is_none() {
            notified.await;
        }
        self.ending().unwrap_or(Ending::ShutDown)
    }

    /// As [`Enclave::shutdown`], without blocking the runtime.
    pub async fn shutdown(&self, timeout: Duration) -> bool {
        let enclave = self.0.clone();
        off_thread(move || enclave.shutdown(timeout)).await.unwrap_or(false)
    }

    #[doc(hidden)]
    #[inline]
    pub fn message_limit(&self) -> usize {
        self.0.message_limit()
    }

    #[doc(hidden)]
    #[inline]
    pub fn call<'a>(
        &'a self,
        method: u16,
        request: &'a Message<'a>,
        inbox: &'a mut SmallInbox,
    ) -> impl Future<Output = Fallible> + Send + 'a {
        call::call(&self.0, method, request, inbox)
    }

    /// Decodes a result and fills the caller's buffers. A long reply is decoded on the blocking pool.
    #[doc(hidden)]
    #[inline]
    pub async fn read_reply<R: DeserializeOwned + Send + 'static, const N: usize>(
        &self,
        inbox: &mut SmallInbox,
        buffers: [&mut [u8]; N],
    ) -> Result<R, CallError> {
        if inbox.bytes().len() > SLICE {
            return Box::pin(read_long_reply(std::mem::take(inbox), self.message_limit(), buffers)).await;
        }
        read_reply(inbox.bytes(), self.message_limit(), buffers)
    }
}

async fn read_long_reply<R: DeserializeOwned + Send + 'static, const N: usize>(
    mut inbox: SmallInbox,
    limit: usize,
    buffers: [&mut [u8]; N],
) -> Result<R, CallError> {
    let lengths = std::array::from_fn(|index| buffers[index].len());
    let decoded =
        off_thread(move || (split_reply::<R, N>(inbox.bytes(), limit, lengths), (N > 0).then_some(inbox))).await;
    let (decoded, inbox) = decoded.ok_or_else(|| Failure::Unavailable.after_starting())?;
    let (result, starts) = decoded?;
    let Some(mut inbox) = inbox else { return Ok(result) };
    for (buffer, start) in buffers.into_iter().zip(starts) {
        for (index, slice) in buffer.chunks_mut(SLICE).enumerate() {
            slice.copy_from_slice(&inbox.bytes()[start + index * SLICE..][..slice.len()]);
            tokio::task::yield_now().await;
        }
    }
    // Unmapping many pages takes milliseconds.
    tokio::task::spawn_blocking(move || drop(inbox));
    Ok(result)
}

impl<I> Graph<I> {
    /// As [`Graph::run`], awaited.
    pub async fn run_async(&mut self) -> Result<Results, CallError> {
        let start = self.seal()?;
        let mut inbox = SmallInbox::default();
        call::call(&self.enclave, reserved::GRAPH, &self.request(), &mut inbox).await?;
        Ok(self.results(&mut inbox, start)?)
    }
}

impl<I> Clone for AsyncEnclave<I> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<I> std::fmt::Debug for AsyncEnclave<I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
