//! Where an enclave runs, and its settings.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use enclave_calls_core::interface::{Ecalls, Route, Serves};
use enclave_calls_core::trusted::Blueprint;

use crate::jail::Recipe;
use crate::sgx::{Attached, Image, Sgx};

/// Where the enclave behind the proxy `I` runs, and its settings. Every setting has a default that needs no tuning.
///
/// A backend is never swapped for a weaker one: if it cannot start, the launch fails.
pub struct Backend<I> {
    pub(crate) place: Place,
    pub(crate) settings: Settings,
    interface: PhantomData<fn() -> I>,
}

#[derive(Clone)]
pub(crate) enum Place {
    Jail(Recipe),
    InProcess(std::sync::Arc<dyn Fn() -> Blueprint + Send + Sync>),
    Sgx(Image),
    SgxJail(Image),
    Attached(Attached),
}

/// How the library's workers and the threads that call [`pin_this_thread`](crate::Enclave::pin_this_thread) share cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Affinity {
    /// Nothing is pinned. A worker is only kept off the core of the caller that needs it.
    #[default]
    Floating,
    /// Workers take the upper half of the cores, and callers the lower.
    Grouping,
    /// Workers and callers are each dealt over all the cores, so that each core has both.
    Pairing,
    /// The enclave's threads and the callers all take the launching thread's core, and nobody polls. For one busy
    /// caller of long methods in a jail: a hand-off there wakes no other core, and finds the message in the cache.
    Sharing,
}

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub route: Route,
    pub method_routes: Vec<(String, Route)>,
    pub threads: Option<usize>,
    pub workers: Option<usize>,
    pub host_workers: Option<usize>,
    pub caller_retries: Option<u32>,
    pub worker_retries: Option<u32>,
    pub slots: usize,
    pub message_limit: usize,
    pub task_limit: usize,
    pub memory_limit: usize,
    pub stack_size: usize,
    pub launch_timeout: Duration,
    pub transition_cost: Duration,
    pub affinity: Affinity,
    pub debuggable: bool,
}

impl<I: Ecalls> Backend<I> {
    /// A child process under a seccomp filter, which protects the host from the enclave's code. It runs this same
    /// executable, calls `construct` there, and never reaches `main`. It keeps no secret from the host.
    pub fn jail<T: Send + Sync + 'static>(construct: fn(I::Ocalls) -> T) -> Self
    where
        I: Serves<T>,
    {
        Self::at(Place::Jail(Recipe::new::<I, T>(construct)))
    }

    /// Threads of this process, for unit tests and debuggers. It protects nothing.
    pub fn in_process<T: Send + Sync + 'static>(construct: fn(I::Ocalls) -> T) -> Self
    where
        I: Serves<T>,
    {
        Self::at(Place::InProcess(std::sync::Arc::new(move || Blueprint::new::<I, T>(construct))))
    }

    /// An SGX enclave, from an image that `cargo enclave build` signed.
    pub fn sgx(image: impl Into<PathBuf>, mode: Sgx) -> Self {
        Self::at(Place::Sgx(Image { path: image.into(), mode }))
    }

    /// An SGX enclave that is loaded in a jail, so that each side is protected from the other.
    pub fn sgx_jail(image: impl Into<PathBuf>, mode: Sgx) -> Self {
        Self::at(Place::SgxJail(Image { path: image.into(), mode }))
    }

    #[doc(hidden)]
    pub fn attached(enclave: Attached, threads: usize) -> Self {
        Self::at(Place::Attached(enclave)).threads(threads)
    }

    fn at(place: Place) -> Self {
        let settings = Settings {
            slots: 128,
            message_limit: 256 << 20,
            task_limit: 1 << 16,
            memory_limit: 4 << 30,
            stack_size: 2 << 20,
            launch_timeout: Duration::from_secs(60),
            ..Settings::default()
        };
        Self { place, settings, interface: PhantomData }
    }

    /// The same enclave behind another proxy, to test that mismatched halves are refused.
    #[doc(hidden)]
    pub fn behind<J>(self) -> Backend<J> {
        Backend { place: self.place, settings: self.settings, interface: PhantomData }
    }
}

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident($value:ident: $kind:ty);)*) => {
        impl<I> Backend<I> {$(
            $(#[$doc])*
            #[must_use]
            pub fn $name(mut self, $value: $kind) -> Self {
                self.settings.$name = $value.into();
                self
            }
        )*}
    };
}

settings! {
    /// The route of every method that has none of its own, in both directions. Default: [`Route::Auto`].
    route(route: Route);
    /// How many calls can run in the enclave at once, up to 224. Default: 16, or all the threads of an SGX image.
    /// Further callers wait their turn. Ordinary `in_process` calls run on their callers, and do not count.
    threads(count: usize);
    /// The most enclave threads that poll for calls and run tasks ahead of time, up to 32.
    /// Default: half of the cores that this process may use, from 1 to 8.
    workers(count: usize);
    /// The most host threads that poll for OCALLs which no waiting caller serves. Default: as for `workers`.
    host_workers(count: usize);
    /// How often a caller polls for a worker before it falls back to the ordinary route.
    /// Default: as often as takes about as long as a transition, and never on one core.
    caller_retries(polls: u32);
    /// How often an idle worker polls before it sleeps. Default: for about 100 µs, and never on one core.
    worker_retries(polls: u32);
    /// How many ECALLs can be in flight, up to 4096. Further callers wait in order. Default: 128.
    slots(count: usize);
    /// The most bytes that the arguments or the result of one call may take, from 1 KiB to just under 1 GiB.
    /// Default: 256 MiB.
    message_limit(bytes: usize);
    /// The most tasks that may be pending in the enclave. Their closures may hold 1 KiB each on average.
    /// Default: 65,536.
    task_limit(count: usize);
    /// The most memory that a jail may map once it has started. Default: 4 GiB.
    memory_limit(bytes: usize);
    /// The stack of each enclave thread, except on SGX, where the image sets it. Default: 2 MiB.
    stack_size(bytes: usize);
    /// How long the enclave may take to start and to make its state. Default: one minute.
    launch_timeout(timeout: Duration);
    /// Makes each `in_process` transition, in or out, burn this much time, to study routing at the cost of
    /// hardware. Figures from such a run are modelled. Default: none.
    transition_cost(each_way: Duration);
    /// Where workers run. Default: [`Affinity::Floating`].
    affinity(affinity: Affinity);
    /// Starts an SGX enclave in debug mode, in which the host can read its memory. The image has to allow it.
    /// Default: off.
    debuggable(debuggable: bool);
}

impl<I> Backend<I> {
    /// The route of one method of either trait, named `method` or `Trait::method`. It wins over the method's
    /// `#[route]` attribute, which wins over [`Backend::route`].
    #[must_use]
    pub fn method_route(mut self, method: &str, route: Route) -> Self {
        self.settings.method_routes.push((method.to_owned(), route));
        self
    }
}

impl<I> Clone for Backend<I> {
    fn clone(&self) -> Self {
        Self { place: self.place.clone(), settings: self.settings.clone(), interface: PhantomData }
    }
}

impl Place {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Jail(_) => "jail",
            Self::InProcess(_) => "in-process",
            Self::Sgx(Image { mode: Sgx::Simulation, .. }) => "sgx-sim",
            Self::Sgx(_) | Self::Attached(_) => "sgx",
            Self::SgxJail(Image { mode: Sgx::Simulation, .. }) => "sgx-sim-jail",
            Self::SgxJail(_) => "sgx-jail",
        }
    }

    pub fn is_jailed(&self) -> bool {
        matches!(self, Self::Jail(_) | Self::SgxJail(_))
    }
}
