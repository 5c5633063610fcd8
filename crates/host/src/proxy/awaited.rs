//! What every async proxy can do.

use std::ops::Deref;
use std::time::Duration;

use enclave_calls_core::boundary::SmallInbox;
use enclave_calls_core::composition::{AsAwaited, Chain, Target};
use enclave_calls_core::error::{CallError, Ending, Failure, Fallible};
use enclave_calls_core::interface::{read_reply, split_reply};
use enclave_calls_core::objects::Carrier;
use enclave_calls_core::trusted::Ecalls;
use enclave_calls_core::wire::{Message, Reader, WireError};
use enclave_calls_policy::stats::Stats;

use super::{Enclave, Endpoint, Others, Proxy};
use crate::call::{Messages, Options};
use crate::future::{self, Begun};
use crate::runtime::off_thread;
use crate::staging::SLICE;

/// A running enclave, as its async proxy has it. That proxy dereferences to this.
///
/// Its futures are `Send`. Dropping one withdraws its call if that has not started; otherwise the call runs on,
/// and its result is dropped.
pub struct AsyncEnclave<I: Ecalls> {
    others: Others<I, AsAwaited, Endpoint>,
    first: u16,
}

impl<I: Ecalls> Deref for AsyncEnclave<I> {
    type Target = Others<I, AsAwaited, Endpoint>;

    fn deref(&self) -> &Self::Target {
        &self.others
    }
}

impl<I: Ecalls> AsyncEnclave<I> {
    pub(super) fn new(endpoint: Endpoint, first: u16) -> Self {
        Self { others: Chain::new(endpoint), first }
    }

    #[inline(always)]
    fn endpoint(&self) -> &Endpoint {
        Chain::end(&self.others)
    }

    fn blocking(&self) -> Enclave<I> {
        Enclave::new(self.endpoint().clone())
    }
}

/// Where the methods of the trait of `I` itself go.
#[inline(always)]
pub fn target_of_async<I: Proxy>(enclave: &AsyncEnclave<I>) -> Target<'_, Endpoint> {
    Target::new(enclave.endpoint(), enclave.first)
}

impl<I: Proxy> AsyncEnclave<I> {
    /// As [`Enclave::with_timeout`]. The runtime needs its timer enabled.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> I::Async {
        self.blocking().with_timeout(timeout).to_async()
    }

    /// As [`Enclave::refusing_when_busy`].
    #[must_use]
    pub fn refusing_when_busy(&self) -> I::Async {
        self.blocking().refusing_when_busy().to_async()
    }

    /// A proxy for the same enclave whose calls block.
    pub fn to_blocking(&self) -> I {
        I::from_enclave(self.blocking())
    }

    /// As [`Enclave::graph`]. Submit it with `run_async`.
    pub fn graph(&self) -> I::Graph {
        self.blocking().graph()
    }

    /// As [`Enclave::stats`].
    pub fn stats(&self) -> Stats {
        self.blocking().stats()
    }

    /// As [`Enclave::ending`].
    pub fn ending(&self) -> Option<Ending> {
        self.blocking().ending()
    }

    /// As [`Enclave::jail_id`].
    pub fn jail_id(&self) -> Option<u32> {
        self.blocking().jail_id()
    }

    /// As [`Enclave::kill`].
    pub fn kill(&self) {
        self.blocking().kill();
    }

    /// Waits until the enclave has ended, and says why.
    pub async fn ended(&self) -> Ending {
        let Ok(instance) = self.endpoint().instance() else { return Ending::ShutDown };
        let notified = instance.reactor.connection.channel.ended.notified();
        if self.ending().is_none() {
            notified.await;
        }
        self.ending().unwrap_or(Ending::ShutDown)
    }

    /// As [`Enclave::shutdown`], without blocking the runtime.
    pub async fn shutdown(&self, timeout: Duration) -> bool {
        let enclave = self.blocking();
        off_thread(move || enclave.shutdown(timeout)).await.unwrap_or(false)
    }
}

/// As [`Target::call`], awaited.
#[inline]
pub async fn call_async(
    target: &Target<'_, Endpoint>,
    method: u16,
    request: &mut Message<'_>,
    inbox: &mut SmallInbox,
    carrier: &Carrier,
) -> Fallible {
    let options = target.peer.options_for(carrier.receipt());
    carrier.after(target.peer.call_async(&options, target.number(method)?, request, inbox).await)
}

/// Decodes a result and fills the caller's buffers. A long reply is decoded on another thread.
#[inline]
pub async fn read_reply_async<R: Send + 'static, const N: usize>(
    inbox: &mut SmallInbox,
    limit: usize,
    read: impl FnOnce(&mut Reader<'_>) -> Result<R, WireError> + Send + 'static,
    buffers: [&mut [u8]; N],
) -> Result<R, CallError> {
    if inbox.bytes().len() > SLICE {
        return Box::pin(read_long_reply(std::mem::take(inbox), limit, read, buffers)).await;
    }
    read_reply(inbox.bytes(), limit, read, buffers)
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

impl Endpoint {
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

impl<I: Ecalls> Clone for AsyncEnclave<I> {
    fn clone(&self) -> Self {
        Self::new(self.endpoint().clone(), self.first)
    }
}

impl<I: Ecalls> std::fmt::Debug for AsyncEnclave<I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.endpoint().fmt(f)
    }
}
