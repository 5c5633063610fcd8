//! An enclave of several traits, with a constructor, objects, locks and logging.

mod fakes;
mod locks;
mod logging;
mod objects;
mod traits;
mod upgrades;

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, Condvar, Mutex};

use backends::Kind;
use composed_enclave::{Config, Gates, Reader, ReaderHandle, SumHandle, VaultProxy, open};
use composed_library::{Clock, Mirror};
use enclave_calls::{Backend, CallError, Sgx};
use tokio::runtime::Runtime;

use crate::rig::{Case, Place, eventually};

/// The handler of [`Gates`]. Gate 0 is always open.
#[derive(Default)]
struct Doors {
    /// The gates that are open, and those that calls have come to.
    gates: Mutex<[BTreeSet<u32>; 2]>,
    opened: Condvar,
    /// Each reader has a clone, which counts them.
    readers: Arc<()>,
}

struct Ones(usize, #[allow(dead_code)] Arc<()>);

impl Reader for Ones {
    fn read(&mut self, buffer: &mut [u8]) -> usize {
        let len = buffer.len().min(self.0);
        buffer[..len].fill(1);
        self.0 -= len;
        len
    }
}

impl Doors {
    fn open(&self, gate: u32) {
        self.gates.lock().unwrap()[0].insert(gate);
        self.opened.notify_all();
    }

    fn await_arrival(&self, gate: u32) {
        eventually("the call is at its gate", || self.gates.lock().unwrap()[1].contains(&gate));
    }

    fn live_readers(&self) -> usize {
        Arc::strong_count(&self.readers) - 1
    }
}

impl Clock for Doors {
    fn now(&self) -> u64 {
        77
    }
}

impl Gates for Doors {
    fn wait_at(&self, gate: u32) {
        let mut gates = self.gates.lock().unwrap();
        gates[1].insert(gate);
        drop(self.opened.wait_while(gates, |[open, _]| gate != 0 && !open.contains(&gate)));
    }

    fn open_reader(&self, len: usize) -> ReaderHandle {
        ReaderHandle::new(Ones(len, self.readers.clone()))
    }

    fn borrow(&self, mut sum: SumHandle) -> Result<u64, CallError> {
        sum.add(100)
    }
}

fn backend(place: &Place) -> Backend<VaultProxy> {
    match (place.kind, place.image.clone()) {
        (Kind::Jail, _) => Backend::jail_with(open),
        (_, None) => Backend::in_process_with(open),
        (Kind::SgxSim, Some(image)) => Backend::sgx(image, Sgx::Simulation),
        (_, Some(image)) => Backend::sgx_jail(image, Sgx::Simulation),
    }
}

/// A running vault. Call it with `call!`, or as its blocking proxy.
#[derive(Clone)]
struct Running {
    proxy: VaultProxy,
    doors: Arc<Doors>,
    runtime: Option<&'static Runtime>,
}

impl Running {
    fn launch(case: &Case, configure: impl FnOnce(Backend<VaultProxy>) -> Backend<VaultProxy>) -> Self {
        let (backend, doors) = (configure(backend(&case.place).route(case.route)), Arc::<Doors>::default());
        let (handlers, config) = ((Mirror, doors.clone()), Config { id: 5 });
        let proxy = match case.runtime() {
            None => VaultProxy::launch(backend, handlers, config),
            Some(runtime) => {
                runtime.block_on(VaultProxy::launch_async(backend, handlers, config)).map(|twin| twin.to_blocking())
            }
        };
        Self { proxy: proxy.unwrap(), doors, runtime: case.runtime() }
    }

    fn runtime(&self) -> Option<&'static Runtime> {
        self.runtime
    }

    fn spawn<T: Send + 'static>(&self, body: impl FnOnce(Self) -> T + Send + 'static) -> std::thread::JoinHandle<T> {
        let vault = self.clone();
        std::thread::spawn(move || body(vault))
    }
}

impl Deref for Running {
    type Target = VaultProxy;

    fn deref(&self) -> &VaultProxy {
        &self.proxy
    }
}
