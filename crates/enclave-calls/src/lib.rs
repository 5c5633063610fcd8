//! Typed calls into and out of an SGX enclave or a seccomp jail, at close to the cost of one cache-line round trip.
//!
//! One trait for each direction is the whole interface. [`macro@ecalls`] marks the one that the enclave implements,
//! and [`macro@ocalls`] the one that the host does.
//!
//! ```
//! use enclave_calls::Backend;
//!
//! #[enclave_calls::ecalls]
//! trait Calculator {
//!     fn add(&self, a: u64, b: u64) -> u64;
//! }
//!
//! struct Adder;
//!
//! impl Calculator for Adder {
//!     fn add(&self, a: u64, b: u64) -> u64 {
//!         a + b
//!     }
//! }
//!
//! let calculator = CalculatorProxy::launch(Backend::jail(|_| Adder))?;
//! assert_eq!(calculator.add(2, 3)?, 5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What is guaranteed
//!
//! - A call runs at most once. A [`CallError`] says whether it may have run; the library never repeats one.
//! - Each side copies what the other wrote before it checks or uses it.
//! - Halves that were built from different interfaces do not launch.
//!
//! Only SGX hardware keeps a secret from the host, and only a jail protects the host from the enclave's code.
//!
//! # Features
//!
//! | Feature | Gives |
//! |---|---|
//! | `host` (default) | Launching and calling. Without it the crate is `no_std`, and builds on Rust 1.75. |
//! | `tokio` | Awaited calls, `async` OCALL handlers and a supervised handle |
//! | `tracing` | A span for each ECALL, and events. They hold no argument and no result. |
//! | `sgx`, `sgx-runtime` | The entry point for an existing enclave that has its own EDL |

#![no_std]

extern crate alloc;

#[cfg(feature = "host")]
pub use enclave_calls_core::error::LaunchError;
pub use enclave_calls_core::error::{CallError, Ending, Failure, Violation};
#[cfg(feature = "host")]
pub use enclave_calls_core::graph::{Input, InputRef, Node, OkOf, Results};
pub use enclave_calls_core::interface::{Route, Serves};
/// ```
/// # use enclave_calls::{TaskError, Tasks};
/// fn sum_ahead_of_time(tasks: &Tasks) -> Result<u64, TaskError> {
///     let table = tasks.spawn(|| Vec::from_iter(0..1000u64))?;
///     tasks.after(table, |table| table.iter().sum())?.get().copied()
/// }
/// ```
pub use enclave_calls_core::tasks::Tasks;
pub use enclave_calls_core::tasks::{Dependencies, Stock, Supplier, Task, TaskError};
pub use enclave_calls_core::trusted::{Ecalls, Host, Ocalls};
/// ```
#[doc = include_str!("example_prelude.txt")]
/// # tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
/// let calculator = CalculatorProxy::launch_async(Backend::jail(|_| Adder)).await?;
/// assert_eq!(calculator.add(2, 3).await?, 5);
/// calculator.shutdown(Duration::from_secs(5)).await;
/// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg(feature = "tokio")]
pub use enclave_calls_host::AsyncEnclave;
/// ```
#[doc = include_str!("example_prelude.txt")]
/// let backend = Backend::jail(|_| Adder).threads(4).message_limit(1 << 20);
/// assert_eq!(CalculatorProxy::launch(backend)?.add(2, 3)?, 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg(feature = "host")]
pub use enclave_calls_host::Backend;
#[cfg(feature = "tokio")]
pub use enclave_calls_host::Backoff;
/// ```
#[doc = include_str!("example_prelude.txt")]
/// # let calculator = CalculatorProxy::launch(Backend::jail(|_| Adder))?;
/// let hasty = calculator.with_timeout(Duration::from_secs(30));
/// assert_eq!(hasty.add(2, 3)?, 5);
/// println!("{}", calculator.stats());
/// calculator.shutdown(Duration::from_secs(5));
/// assert!(!hasty.add(2, 3).unwrap_err().may_have_run());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg(feature = "host")]
pub use enclave_calls_host::Enclave;
/// ```
#[doc = include_str!("example_prelude.txt")]
/// # let calculator = CalculatorProxy::launch(Backend::jail(|_| Adder))?;
/// let mut graph = calculator.graph();
/// let sum = graph.add(2, 3);
/// let doubled = graph.add(sum, sum);
/// assert_eq!(graph.run()?.get(doubled)?, 10);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg(feature = "host")]
pub use enclave_calls_host::Graph;
/// ```
#[doc = include_str!("example_prelude.txt")]
/// # tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
/// let set_up = || CalculatorProxy::launch_async(Backend::jail(|_| Adder));
/// let calculator = Supervised::start(Backoff::default(), set_up).await?;
/// assert_eq!(calculator.ready().await.add(2, 3).await?, 5);
/// # Ok::<(), Box<dyn std::error::Error>>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg(feature = "tokio")]
pub use enclave_calls_host::Supervised;
#[cfg(feature = "host")]
pub use enclave_calls_host::{sgx::Sgx, Affinity, Handler, MethodStats, PoolStats, Proxy, Reason, Stats};
/// For a trait `Vault`, it generates:
///
/// - `VaultProxy`, with `launch` and a method for each of the trait's, which returns `Result<_, CallError>`;
/// - `VaultGraph`, which collects calls to submit in one go;
/// - `VaultAsyncProxy`, with the `tokio` feature.
///
/// `#[ecalls(ocalls = Files)]` names the trait that the enclave calls the host through. Its `FilesProxy` has to
/// be in scope under the same path.
///
/// Methods take `&self`. Arguments are serde types, arrays of any length, `io::Result`, references to those, `&str`,
/// `&[T]` or `&mut [u8]`; results are owned. The callee of a `&mut [u8]` sees its content and may change it; mark it `#[out]` to
/// start the callee with zeros and save the copy.
///
/// `#[route(switchless)]`, `#[route(ordinary)]` or `#[route(caller_thread)]` on a method fixes its [`Route`].
pub use enclave_calls_macros::ecalls;
/// For a trait `Files`, it generates `FilesProxy`, which the enclave's constructor is given, and with the `tokio`
/// feature the trait `AsyncFiles`, which a handler can implement instead of `Files`.
///
/// Methods are as for [`macro@ecalls`], except that the handler of a `&mut [u8]` starts with zeros: what an
/// enclave's buffer last held may be a secret. Mark it `#[in_out]` to show the host its content.
pub use enclave_calls_macros::ocalls;

/// Names the proxy and the constructor that an SGX image serves: `export!(VaultProxy, Keys::new);`
///
/// Outside an SGX build it only checks that the two fit, so the same crate also serves the other backends.
#[macro_export]
macro_rules! export {
    ($proxy:ty, $construct:expr $(,)?) => {
        const _: () = {
            #[allow(dead_code)]
            fn factory() -> $crate::__private::ServiceFactory {
                $crate::__private::ServiceFactory::new::<$proxy, _>($construct)
            }
            $crate::__if_sgx! {
                #[no_mangle]
                fn enclave_calls_service_factory() -> $crate::__private::ServiceFactory {
                    factory()
                }
            }
        };
    };
}

/// The backend for an enclave that the application has created itself, and whose EDL imports
/// `enclave_calls.edl`: `attach!(enclave_id, threads)`.
///
/// `threads` is how many of the enclave's TCS the library may use. The application links edger8r's untrusted
/// stubs, uses this macro in one place, and destroys the enclave after the proxy has shut down. An enclave can be
/// attached once.
#[cfg(feature = "host")]
#[macro_export]
macro_rules! attach {
    ($enclave_id:expr, $threads:expr $(,)?) => {{
        #[allow(unsafe_code)]
        fn attached(id: u64) -> $crate::__private::Attached {
            unsafe extern "C" {
                fn enclave_calls_enter(id: u64, operation: u64, data: *mut ::core::ffi::c_void) -> u32;
            }
            #[unsafe(no_mangle)]
            extern "C" fn enclave_calls_exit(operation: u64, word: *const u64) {
                $crate::__private::exit(operation, word);
            }
            // SAFETY: this is the stub that edger8r generates from `enclave_calls.edl`.
            unsafe { $crate::__private::Attached::new(id, enclave_calls_enter) }
        }
        $crate::Backend::attached(attached($enclave_id), $threads)
    }};
}

/// Defines a macro that keeps its input if `$feature` is on for this crate, and else drops it.
macro_rules! switch {
    ($name:ident, $feature:literal, $dollar:tt) => {
        #[cfg(feature = $feature)]
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $name { ($dollar($dollar item:tt)*) => { $dollar($dollar item)* }; }

        #[cfg(not(feature = $feature))]
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $name {
            ($dollar($dollar item:tt)*) => {};
        }
    };
}

switch!(__if_host, "host", $);
switch!(__if_tokio, "tokio", $);
switch!(__if_sgx, "sgx", $);

#[cfg(all(feature = "host", feature = "sgx-runtime"))]
compile_error!("an enclave needs `default-features = false` on enclave-calls, in each crate that it links");

/// What generated code calls.
#[doc(hidden)]
pub mod __private {
    pub use alloc::borrow::ToOwned;
    pub use alloc::vec::Vec;

    pub use enclave_calls_core::boundary::{Inbox, PooledBuffer};
    pub use enclave_calls_core::error::Fallible;
    pub use enclave_calls_core::interface::{
        no_such_method, owned_reply, read_reply, undecoded, Buffers, Call, Interface, Method,
    };
    pub use enclave_calls_core::trusted::ServiceFactory;
    pub use enclave_calls_core::wire::{Codec, Fingerprint, Message, Parts, Pick, Put, Same, Traced};
    #[cfg(feature = "tokio")]
    pub use enclave_calls_host::{is_brief, launch_async, Elsewhere, ServesAsync};
    #[cfg(feature = "host")]
    pub use enclave_calls_host::{
        launch,
        sgx::{exit, Attached},
        Enclave,
    };
    #[cfg(feature = "sgx")]
    use enclave_calls_sgx as _;

    /// The traits whose methods the compiler falls back on, for a type that an inherent method does not take.
    pub mod choices {
        #[cfg(feature = "host")]
        pub use enclave_calls_core::wire::PickIo as _;
        pub use enclave_calls_core::wire::{PickContainer as _, PickOther as _, PutAny as _};
        #[cfg(feature = "tokio")]
        pub use enclave_calls_host::Here as _;
    }

    /// In an enclave, the host's proxy is only a name.
    #[cfg(not(feature = "host"))]
    pub type Enclave<I> = core::marker::PhantomData<I>;
}
