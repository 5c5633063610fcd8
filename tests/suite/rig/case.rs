//! One cell of the matrix, and an enclave that was launched in it.

use std::future::Future;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::thread::JoinHandle;

use backends::{Choice, Kind};
use cargo_enclave::{Config, Sdk, Signing};
use conformance_enclave::{State, SubjectProxy};
use enclave_calls::{Backend, CallError, LaunchError, Results, Route};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::Desk;
use super::process::assert_uses_no_cpu;

const ROUTES: [Route; 3] = [Route::Auto, Route::Switchless, Route::Ordinary];

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

/// A backend.
#[derive(Clone)]
pub struct Place {
    pub kind: Kind,
    pub image: Option<PathBuf>,
    _folder: Option<Arc<TempDir>>,
}

/// A backend, a route and a proxy.
#[derive(Clone)]
pub struct Case {
    pub place: Place,
    pub route: Route,
    pub is_awaited: bool,
}

/// A running subject. Call it with `call!`, or as its blocking proxy.
#[derive(Clone)]
pub struct Client {
    proxy: SubjectProxy,
    pub desk: Desk,
    is_awaited: bool,
}

impl Place {
    pub fn new(kind: Kind, image: Option<PathBuf>) -> Self {
        Self { kind, image, _folder: None }
    }

    pub fn each(&self, test: impl Fn(&Self)) {
        test(self);
    }

    pub fn backend(&self) -> Backend<SubjectProxy> {
        Choice { image: self.image.clone(), ..self.kind.into() }.of("conformance-enclave", State::new).unwrap()
    }

    /// With the default route and the blocking proxy.
    pub fn launch(&self, configure: impl FnOnce(Backend<SubjectProxy>) -> Backend<SubjectProxy>) -> Client {
        Case { place: self.clone(), route: Route::Auto, is_awaited: false }.launch_with(configure)
    }

    /// Why a launch with these settings fails.
    #[track_caller]
    pub fn refusal(&self, configure: impl FnOnce(Backend<SubjectProxy>) -> Backend<SubjectProxy>) -> String {
        match SubjectProxy::launch_with(configure(self.backend()), |proxy| Desk::default().serving(proxy)) {
            Err(LaunchError::Setup(cause)) => cause,
            other => panic!("{other:?}"),
        }
    }

    /// The same backend. If it has an image, that is signed again with this heap and number of threads.
    pub fn resized(&self, heap: usize, threads: u32) -> Self {
        let Some(image) = &self.image else { return self.clone() };
        let (folder, mut config) = (TempDir::new().unwrap(), Config { threads, ..Config::default() });
        config.heap.0 = heap as u64;
        let (unsigned, key) = (folder.path().join("resized.so"), development_key());
        std::fs::copy(unsigned_twin(image), &unsigned).unwrap();
        let signed = Sdk::find().unwrap().sign(&unsigned, &config, false, &Signing::default(), &key).unwrap();
        Self { kind: self.kind, image: Some(signed.path), _folder: Some(Arc::new(folder)) }
    }
}

pub fn unsigned_twin(signed: &Path) -> PathBuf {
    signed.with_extension("").with_extension("so")
}

/// This workspace's. Making another would take seconds.
pub fn development_key() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(cargo_enclave::DEVELOPMENT_KEY)
}

/// Runs `test` for each route, on a runtime that has one thread.
pub fn on_one_thread<F: Future<Output = ()>>(place: &Place, test: impl Fn(Backend<SubjectProxy>) -> F) {
    on_runtime(Builder::new_current_thread(), place, test);
}

/// The same for another enclave.
pub fn on_one_thread_with<I, F: Future<Output = ()>>(backend: impl Fn() -> Backend<I>, test: impl Fn(Backend<I>) -> F) {
    on_each_route(Builder::new_current_thread(), backend, test);
}

/// The same on a runtime that has two workers.
pub fn on_two_threads<F: Future<Output = ()>>(place: &Place, test: impl Fn(Backend<SubjectProxy>) -> F) {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(2);
    on_runtime(builder, place, test);
}

pub fn on_runtime<F: Future<Output = ()>>(builder: Builder, place: &Place, test: impl Fn(Backend<SubjectProxy>) -> F) {
    on_each_route(builder, || place.backend(), test);
}

fn on_each_route<I, F: Future<Output = ()>>(
    mut builder: Builder,
    backend: impl Fn() -> Backend<I>,
    test: impl Fn(Backend<I>) -> F,
) {
    for route in ROUTES {
        eprintln!("route: {route:?}");
        builder.enable_all().build().unwrap().block_on(test(backend().route(route)));
    }
}

impl Case {
    pub fn each(place: &Place, test: impl Fn(&Self)) {
        for route in ROUTES {
            for is_awaited in [false, true] {
                eprintln!("route: {route:?}, awaited: {is_awaited}");
                test(&Self { place: place.clone(), route, is_awaited });
            }
        }
    }

    /// The runtime that its calls are awaited on, if they are.
    pub fn runtime(&self) -> Option<&'static Runtime> {
        self.is_awaited.then(|| &*RUNTIME)
    }

    pub fn launch(&self) -> Client {
        self.launch_with(|backend| backend)
    }

    pub fn launch_with(&self, configure: impl FnOnce(Backend<SubjectProxy>) -> Backend<SubjectProxy>) -> Client {
        let (backend, desk) = (configure(self.place.backend().route(self.route)), Desk::default());
        let handler = desk.clone();
        let proxy = if self.is_awaited {
            let launch = SubjectProxy::launch_async_with(backend, |proxy| handler.serving(proxy.to_blocking()));
            RUNTIME.block_on(launch).map(|proxy| proxy.to_blocking())
        } else {
            SubjectProxy::launch_with(backend, |proxy| handler.serving(proxy))
        };
        Client { proxy: proxy.unwrap(), desk, is_awaited: self.is_awaited }
    }
}

impl Client {
    pub fn runtime(&self) -> Option<&'static Runtime> {
        self.is_awaited.then(|| &*RUNTIME)
    }

    /// The same client with another proxy of its enclave, such as one with a timeout.
    pub fn through(&self, proxy: SubjectProxy) -> Self {
        Self { proxy, ..self.clone() }
    }

    /// Runs `body` on a new thread.
    pub fn spawn<T: Send + 'static>(&self, body: impl FnOnce(Self) -> T + Send + 'static) -> JoinHandle<T> {
        let client = self.clone();
        std::thread::spawn(move || body(client))
    }

    /// Starts a call that stays in the enclave until `gate` is opened, and waits until it is there.
    pub fn hold_at(&self, gate: u32) -> JoinHandle<Result<Result<Vec<u8>, CallError>, CallError>> {
        let holder = self.spawn(move |client| call!(client.hold(gate, 0)));
        super::eventually("the call is at its gate", || self.desk.arrivals().contains(&gate));
        holder
    }

    pub fn assert_uses_no_cpu(&self) {
        assert_uses_no_cpu(self.jail_id());
    }

    pub fn run(&self, graph: &mut enclave_calls::Graph<SubjectProxy>) -> Result<Results, CallError> {
        match self.runtime() {
            None => graph.run(),
            Some(runtime) => runtime.block_on(graph.run_async()),
        }
    }
}

impl Deref for Client {
    type Target = SubjectProxy;

    fn deref(&self) -> &SubjectProxy {
        &self.proxy
    }
}
