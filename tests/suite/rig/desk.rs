//! The OCALL handler, whose gates let a test keep a call in the enclave for exactly as long as it likes.

use std::sync::{Arc, Condvar, Mutex};

use conformance_enclave::shapes::Everything;
use conformance_enclave::{Outside, SubjectAsyncProxy, SubjectProxy, pattern};
use enclave_calls::{Backend, CallError};

#[derive(Clone, Default)]
pub struct Desk(Arc<(Mutex<Record>, Condvar)>);

#[derive(Default)]
struct Record {
    open: Vec<u32>,
    arrivals: Vec<u32>,
    farewells: usize,
    call_back: Option<Arc<CallBack>>,
}

type CallBack = dyn Fn(&SubjectProxy, u32) -> Result<u32, CallError> + Send + Sync;

pub struct Handler(Desk, SubjectProxy);

impl Desk {
    pub fn serving(self, enclave: SubjectProxy) -> Handler {
        Handler(self, enclave)
    }

    pub async fn launch_async(backend: Backend<SubjectProxy>) -> (SubjectAsyncProxy, Self) {
        let desk = Self::default();
        let handler = desk.clone();
        (SubjectProxy::launch_async_with(backend, |proxy| handler.serving(proxy.to_blocking())).await.unwrap(), desk)
    }

    /// Has the OCALL `call_back` run `body`, with the proxy that the handler was given.
    pub fn on_call_back(&self, body: impl Fn(&SubjectProxy, u32) -> Result<u32, CallError> + Send + Sync + 'static) {
        self.record().call_back = Some(Arc::new(body));
    }

    pub fn open(&self, gate: u32) {
        self.record().open.push(gate);
        self.0.1.notify_all();
    }

    /// The gates that calls have come to, in order.
    pub fn arrivals(&self) -> Vec<u32> {
        self.record().arrivals.clone()
    }

    pub fn farewells(&self) -> usize {
        self.record().farewells
    }

    fn record(&self) -> std::sync::MutexGuard<'_, Record> {
        self.0.0.lock().unwrap()
    }
}

impl Outside for Handler {
    fn double(&self, value: u64) -> u64 {
        2 * value
    }

    fn reflect(&self, bytes: &[u8]) -> Vec<u8> {
        bytes.to_vec()
    }

    fn reflect_value(&self, value: &Everything) -> Everything {
        value.clone()
    }

    fn provide(&self, len: usize) -> Vec<u8> {
        pattern(len)
    }

    fn raise(&self, blank: &mut [u8], shown: &mut [u8]) {
        blank.iter_mut().chain(shown).for_each(|byte| *byte = byte.wrapping_add(1));
    }

    fn wait_at(&self, gate: u32) {
        let mut record = self.0.record();
        record.arrivals.push(gate);
        drop(self.0.0.1.wait_while(record, |record| !record.open.contains(&gate)));
    }

    fn open(&self, gate: u32) {
        self.0.open(gate);
    }

    fn call_back(&self, levels: u32) -> Result<u32, CallError> {
        let body = self.0.record().call_back.clone();
        body.map_or_else(|| self.1.descend(levels)?, |body| body(&self.1, levels))
    }

    fn give_way(&self) {
        // Unlike `panic!`, this prints no backtrace, which takes long to make.
        std::panic::resume_unwind(Box::new("the handler gives way"));
    }

    fn farewell(&self) {
        self.0.record().farewells += 1;
    }
}
