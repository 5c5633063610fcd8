//! What every async proxy can do.

use std::future::Future;
use std::time::Duration;

use enclave_calls_core::boundary::SmallInbox;
use enclave_calls_core::error::{CallError, Ending, Failure, Fallible};
use enclave_calls_core::interface::{read_reply, split_reply};
use enclave_calls_core::wire::{Message, Reader, WireError};
use enclave_calls_policy::stats::Stats;

use super::{Enclave, Proxy};
use crate::call::{Messages, Options};
use crate::future::{self, Begun};
use crate::runtime::off_thread;
use crate::staging::SLICE;

/// A running enclave, as its async proxy has it. That proxy dereferences to this.
///
/// Its futures are `Send`. Dropping one withdraws its call if that has not started; otherwise the call runs on,
/// and its result is dropped.
pub struct AsyncEnclave<I>(pub(super) Enclave<I>);

impl<I: Proxy> AsyncEnclave<I> {
    /// As [`Enclave::with_timeout`]. The runtime needs its timer enabled.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> I::Async {
        self.0.with_timeout(timeout).to_async()
    }

    /// As [`Enclave::refusing_when_busy`].
    #[must_use]
    pub fn refusing_when_busy(&self) -> I::Async {
        self.0.refusing_when_busy().to_async()
    }

    /// A proxy for the same enclave whose calls block.
    pub fn to_blocking(&self) -> I {
        I::from_enclave(self.0.clone())
    }

    /// As [`Enclave::graph`]. Submit it with `run_async`.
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

    /// As [`Enclave::kill`].
    pub fn kill(&self) {
        self.0.kill();
    }

    /// Waits until the enclave has ended, and says why.
    pub async fn ended(&self) -> Ending {
        let Ok(instance) = self.0.instance() else { return Ending::ShutDown };
        let notified = instance.reactor.connection.channel.ended.notified();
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
    pub fn call<'a, 'm>(
        &'a self,
        method: u16,
        request: &'a mut Message<'m>,
        inbox: &'a mut SmallInbox,
    ) -> impl Future<Output = Fallible> + Send + use<'a, 'm, I> {
        self.0.call_async(&self.0.options, method, request, inbox)
    }

    /// Decodes a result and fills the caller's buffers. A long reply is decoded on another thread.
    #[doc(hidden)]
    #[inline]
    pub async fn read_reply<R: Send + 'static, const N: usize>(
        &self,
        inbox: &mut SmallInbox,
        read: impl FnOnce(&mut Reader<'_>) -> Result<R, WireError> + Send + 'static,
        buffers: [&mut [u8]; N],
    ) -> Result<R, CallError> {
        if inbox.bytes().len() > SLICE {
            return Box::pin(read_long_reply(std::mem::take(inbox), self.message_limit(), read, buffers)).await;
        }
        read_reply(inbox.bytes(), self.message_limit(), read, buffers)
    }
}

async fn read_long_reply<R: Send + 'static, const N: usize>(
    mut inbox: SmallInbox,
    limit: usize,
    read: impl FnOnce(&mut Reader<'_>) -> Result<R, WireError> + Send + 'static,
    buffers: [&mut [u8]; N],
) -> Result<R, CallError> {
    let lengths = std::array::from_fn(|index| buffers[index].len());
    let decoded =
        off_thread(move || (split_reply::<R, N>(inbox.bytes(), limit, read, lengths), (N > 0).then_some(inbox))).await;
    let (decoded, inbox) = decoded.ok_or_else(|| Failure::Unavailable.after_starting())?;
    let (result, starts) = decoded?;
    let Some(mut inbox) = inbox else { return Ok(result) };
    let reply = &*inbox.bytes();
    let parts = buffers
        .into_iter()
        .zip(starts)
        .flat_map(|(buffer, start)| buffer.chunks_mut(SLICE).zip(reply[start..].chunks(SLICE)));
    let mut unfilled = Unfilled(Vec::from_iter(parts));
    while let Some((part, content)) = unfilled.0.pop() {
        part.copy_from_slice(&content[..part.len()]);
        tokio::task::yield_now().await;
    }
    drop(unfilled);
    // Unmapping many pages takes milliseconds.
    tokio::task::spawn_blocking(move || drop(inbox));
    Ok(result)
}

/// Parts of the caller's buffers, each with its content. A future that is dropped halfway fills the rest.
struct Unfilled<'a>(Vec<(&'a mut [u8], &'a [u8])>);

impl Drop for Unfilled<'_> {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|(part, content)| part.copy_from_slice(&content[..part.len()]));
    }
}

impl<I> Enclave<I> {
    #[inline]
    pub(super) async fn call_async(
        &self,
        options: &Options,
        method: u16,
        request: &mut Message<'_>,
        inbox: &mut SmallInbox,
    ) -> Fallible {
        // This makes a task that loops on small calls yield now and then.
        tokio::task::coop::consume_budget().await;
        let instance = self.instance()?;
        #[cfg(feature = "tracing")]
        let span = instance.reactor.connection.router.span(method).entered();
        let submitted = match future::begin(&instance.reactor, options, method, Messages { request, inbox })? {
            Begun::Done => return Ok(()),
            Begun::Submitted(submitted) => Some(submitted),
            Begun::NeedsCopy => None,
        };
        let rest = async {
            match submitted {
                Some(submitted) => future::wait(submitted, inbox),
                None => future::wait(Box::pin(future::submit(&instance, options, method, request)).await?, inbox),
            }
            .await
        };
        #[cfg(feature = "tracing")]
        let rest = tracing::Instrument::instrument(rest, span.exit());
        rest.await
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
