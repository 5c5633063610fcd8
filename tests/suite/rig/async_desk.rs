//! The OCALL handler whose methods are `async fn`.

use std::future::Future;

use conformance_enclave::shapes::Everything;
use conformance_enclave::{AsyncOutside, SubjectAsyncProxy, SubjectProxy, pattern};
use enclave_calls::{Backend, CallError};
use futures_util::future::{BoxFuture, FutureExt};
use tokio::sync::Barrier;

type CallBack = dyn Fn(SubjectAsyncProxy, u32) -> BoxFuture<'static, Result<u32, CallError>> + Send + Sync;

pub struct AsyncDesk {
    enclave: SubjectAsyncProxy,
    gate: Barrier,
    call_back: Box<CallBack>,
}

impl AsyncDesk {
    /// Its gate opens when `quorum` calls have come to it.
    pub fn new(enclave: SubjectAsyncProxy, quorum: usize) -> Self {
        let call_back = |enclave: SubjectAsyncProxy, levels| async move { enclave.descend(levels).await? }.boxed();
        Self { enclave, gate: Barrier::new(quorum), call_back: Box::new(call_back) }
    }

    /// Launches an enclave whose OCALL `call_back` runs `body`, with the proxy that the handler was given.
    pub async fn launch<F: Future<Output = Result<u32, CallError>> + Send + 'static>(
        backend: Backend<SubjectProxy>,
        body: impl Fn(SubjectAsyncProxy, u32) -> F + Send + Sync + 'static,
    ) -> SubjectAsyncProxy {
        let call_back = Box::new(move |enclave, levels| body(enclave, levels).boxed());
        SubjectProxy::launch_async_with(backend, |enclave| Self { call_back, ..Self::new(enclave, 1) }).await.unwrap()
    }
}

impl AsyncOutside for AsyncDesk {
    async fn double(&self, value: u64) -> u64 {
        tokio::task::yield_now().await;
        2 * value
    }

    async fn reflect(&self, bytes: &[u8]) -> Vec<u8> {
        tokio::task::yield_now().await;
        bytes.to_vec()
    }

    async fn reflect_value(&self, value: &Everything) -> Everything {
        value.clone()
    }

    async fn provide(&self, len: usize) -> Vec<u8> {
        pattern(len)
    }

    async fn raise(&self, blank: &mut [u8], shown: &mut [u8]) {
        tokio::task::yield_now().await;
        blank.fill(3);
        shown.reverse();
    }

    async fn wait_at(&self, _: u32) {
        self.gate.wait().await;
    }

    async fn open(&self, _: u32) {}

    async fn call_back(&self, levels: u32) -> Result<u32, CallError> {
        (self.call_back)(self.enclave.clone(), levels).await
    }

    async fn give_way(&self) {
        std::panic::resume_unwind(Box::new("the handler gives way"));
    }

    async fn farewell(&self) {}
}
