//! Where an enclave runs. Each backend is a [`Driver`], and nothing outside this module knows which.

mod container;
mod driver;
mod in_process;
mod jail;
mod permits;
pub mod sgx;

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use container::{Container, ENTERING};
pub use driver::{Driver, Launch, ThreadCounts};
use enclave_calls_core::composition::Serves;
use enclave_calls_core::interface::Route;
use enclave_calls_core::trusted::{Ecalls, ServiceFactory};
use enclave_calls_policy::placement::Affinity;
use enclave_calls_policy::settings::Settings;
use in_process::InProcess;
use jail::{ConstructorOffset, Jail};
use sgx::{Attached, Image, Sgx};

/// Where the enclave behind the proxy `I` runs, and its settings. Every setting has a default that needs no tuning.
///
/// A backend is never swapped for a weaker one: if it cannot start, the launch fails.
pub struct Backend<I> {
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) settings: Settings,
    interface: PhantomData<fn() -> I>,
}

impl<I: Ecalls> Backend<I> {
    /// A child process under a seccomp filter, which protects the host from the enclave's code. It runs this same
    /// executable, calls `construct` there, and never reaches `main`. It keeps no secret from the host.
    pub fn jail<T: Send + Sync + 'static>(construct: fn(I::Ocalls) -> T) -> Self
    where
        I: Serves<T>,
    {
        const { assert!(!I::HAS_CONSTRUCTOR, "the trait names `arguments` or an `error`, so use `Backend::jail_with`") };
        Self::of(Jail::Native(ConstructorOffset::new::<I, T>(construct)))
    }

    /// The same for a trait that names its constructor's `arguments` or `error`.
    pub fn jail_with<T: Send + Sync + 'static>(construct: fn(I::Ocalls, I::Arguments) -> I::Made<T>) -> Self
    where
        I: Serves<T>,
    {
        Self::of(Jail::Native(ConstructorOffset::with::<I, T>(construct)))
    }

    /// Threads of this process, for unit tests and debuggers. It protects nothing. `construct` may capture, and runs
    /// at each launch.
    pub fn in_process<T: Send + Sync + 'static>(construct: impl Fn(I::Ocalls) -> T + Send + Sync + 'static) -> Self
    where
        I: Serves<T>,
    {
        const { assert!(!I::HAS_CONSTRUCTOR, "the trait names `arguments` or an `error`, so use `in_process_with`") };
        Self::of(InProcess::new(construct, |shared| ServiceFactory::new::<I, T>(move |ocalls| shared(ocalls))))
    }

    /// The same for a trait that names its constructor's `arguments` or `error`.
    pub fn in_process_with<T: Send + Sync + 'static>(
        construct: impl Fn(I::Ocalls, I::Arguments) -> I::Made<T> + Send + Sync + 'static,
    ) -> Self
    where
        I: Serves<T>,
    {
        Self::of(InProcess::new(construct, |shared| {
            ServiceFactory::with::<I, T>(move |ocalls, arguments| shared(ocalls, arguments))
        }))
    }

    /// An SGX enclave, from an image that `cargo enclave build` signed.
    pub fn sgx(image: impl Into<PathBuf>, mode: Sgx) -> Self {
        Self::of(Image { path: image.into(), mode })
    }

    /// An SGX enclave that is loaded in a jail, so that each side is protected from the other.
    pub fn sgx_jail(image: impl Into<PathBuf>, mode: Sgx) -> Self {
        Self::of(Jail::Sgx(Image { path: image.into(), mode }))
    }

    fn of(driver: impl Driver + 'static) -> Self {
        Self { driver: Arc::new(driver), settings: Settings::new(), interface: PhantomData }
    }
}

enclave_calls_core::debug_by_name!(Backend<I>);

/// What `attach!` makes.
pub fn attached<I: Ecalls>(enclave: Attached, threads: usize) -> Backend<I> {
    Backend::of(enclave).threads(threads)
}

/// The same enclave behind another proxy, for this workspace's tests of halves that differ.
pub fn behind<I, J>(Backend { driver, settings, .. }: Backend<I>) -> Backend<J> {
    Backend { driver, settings, interface: PhantomData }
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
    /// Further callers wait their turn.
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
    /// The most objects that each side may hold handles to, up to 16,777,216. Default: 65,536.
    object_limit(count: usize);
    /// The most memory that a jail may map once it has started. Paused graphs may hold a quarter. Default: 4 GiB.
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
    /// A jail lets any debugger of the same user attach, and a plain one prints a backtrace for each panic.
    /// Default: off.
    debuggable(debuggable: bool);
    /// Lets `jail` and `in_process` seal and make evidence, which they otherwise refuse. Anyone can open what they seal,
    /// and their evidence is marked simulated. SGX backends ignore it. Default: off.
    development_stand_in(is_wanted: bool);
    /// SGXJail's rule: a system call that a jail would refuse with an errno ends it instead. Default: off.
    strict_syscalls(is_strict: bool);
    /// Ends the enclave as [`Enclave::kill`](crate::Enclave::kill) does if a call still runs this long after the
    /// timeout that `with_timeout` gave it. The cause is `Ending::Hung`. Default: never.
    kill_after_timeout(grace: Duration);
}

impl<I> Backend<I> {
    /// The route of one method of either trait, named `method` or `Trait::method`. It wins over the method's
    /// `#[route]` attribute, which wins over [`Backend::route`].
    #[must_use]
    pub fn method_route(mut self, method: &str, route: Route) -> Self {
        self.settings.method_routes.push((method.to_owned(), route));
        self
    }

    /// Gives `handler` each line that a jail writes to standard output or error, with its control characters
    /// escaped. It runs on a thread of its own, outside any runtime.
    /// Default: the host's standard error, after `[jail ID]`.
    #[must_use]
    pub fn on_output(mut self, handler: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.settings.on_output = Some(Arc::new(handler));
        self
    }
}

impl<I> Clone for Backend<I> {
    fn clone(&self) -> Self {
        Self { driver: self.driver.clone(), settings: self.settings.clone(), interface: PhantomData }
    }
}
