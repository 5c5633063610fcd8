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
//! - Halves whose methods or types differ do not launch. One of them may have gained methods.
//!
//! Only SGX hardware keeps a secret from the host, and only a jail protects the host from the enclave's code.
//!
//! # Features
//!
//! | Feature | Gives |
//! |---|---|
//! | `host` (default) | Launching and calling. Without it the crate is `no_std`, and builds on Rust 1.75. |
//! | `tokio` | Awaited calls, `async` OCALL handlers and a supervised handle |
//! | `log` | The enclave's `log` records reach the host's logger |
//! | `tracing` | A span for each ECALL, and events. They hold no argument and no result. |
//! | `sealing` | Data that only the enclave can open again |
//! | `attestation` | An enclave's identity, and evidence of it |
//! | `verify` | Checking a quote, on a host |
//! | `sgx`, `sgx-runtime` | The entry point for an existing enclave that has its own EDL |

#![no_std]

extern crate alloc;
// The macros name the crate, also when it uses them itself.
extern crate self as enclave_calls;
#[cfg(feature = "host")]
extern crate std;

#[cfg(feature = "attestation")]
pub mod attestation;
#[cfg(any(feature = "attestation", feature = "sealing"))]
mod processor;
#[cfg(feature = "sealing")]
pub mod sealing;

pub use enclave_calls_core::composition::Serves;
pub use enclave_calls_core::error::{CallError, Ending, Failure, Violation};
#[cfg(feature = "host")]
pub use enclave_calls_core::error::{LaunchError, SystemError, TryLaunchError};
#[cfg(feature = "host")]
pub use enclave_calls_core::graph::{Input, InputRef, Node, OkOf, Results};
pub use enclave_calls_core::interface::Route;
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
pub use enclave_calls_host::{
    Affinity, Handler, MethodStats, PoolStats, Proxy, Reason, Stats, check_compatible, sgx::Sgx,
};
/// For a trait `Vault`, it generates:
///
/// - `VaultProxy`, with `launch` and a method for each of the trait's, which returns `Result<_, CallError>`;
/// - `VaultGraph`, which collects calls to submit in one go;
/// - `VaultAsyncProxy`, with the `tokio` feature.
///
/// | Argument | Meaning |
/// |---|---|
/// | `ocalls = Files`, or `= (Files, Clock)` | The traits that the enclave calls the host through |
/// | `includes = Health`, or a tuple | Traits that it serves besides, each with a state of its own |
/// | `arguments = Config`, `error = OpenError` | What the constructor takes from the host, and how it can fail |
/// | `object` | The trait is that of objects, whose methods may take `&mut self`. It gets a `VaultHandle` instead. |
///
/// The proxy also has the methods of supertraits that have this attribute. The proxy of each trait that is named has to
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
/// `#[ocalls(object)]` marks the trait of objects that the host lends, which gets a `FilesHandle` instead.
///
/// Methods and supertraits are as for [`macro@ecalls`], except that the handler of a `&mut [u8]` starts with zeros: what an
/// enclave's buffer last held may be a secret. Mark it `#[in_out]` to show the host its content.
pub use enclave_calls_macros::ocalls;

/// Locks whose waiters sleep, and are released when the enclave ends. They work the same on every backend, and outside
/// any enclave. None is poisoned by a panic, which ends the enclave unless it is caught.
///
/// ```
/// use enclave_calls::sync::{Condvar, Mutex};
///
/// static JOBS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
/// static ADDED: Condvar = Condvar::new();
///
/// JOBS.lock().push(7);
/// ADDED.notify_one();
/// let mut jobs = JOBS.lock();
/// ADDED.wait_while(&mut jobs, |jobs| jobs.is_empty());
/// assert_eq!(jobs.pop(), Some(7));
/// ```
pub mod sync {
    #[cfg(not(loom))]
    pub use enclave_calls_core::locks::{Condvar, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
}

/// Names the proxy and the constructor that an SGX image serves: `export!(VaultProxy, Keys::new);`
///
/// An image lets no `log` record out, unless this ends with the most detailed level that may leave: `log = Info`.
///
/// Outside an SGX build it only checks that the two fit, so the same crate also serves the other backends.
#[macro_export]
macro_rules! export {
    ($proxy:ty, $construct:expr $(, log = $level:ident)? $(,)?) => {
        const _: () = {
            fn __factory() -> $crate::__private::ServiceFactory {
                let mut factory = <$proxy>::__factory($construct);
                factory.log_level = 0 $(+ $crate::__private::LevelFilter::$level as usize)?;
                factory
            }
            $crate::__if_sgx! {
                #[no_mangle]
                fn enclave_calls_service_factory() -> $crate::__private::ServiceFactory {
                    __factory()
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
        $crate::__private::attached(attached($enclave_id), $threads)
    }};
}

#[cfg(all(feature = "host", feature = "sgx-runtime"))]
compile_error!("an enclave needs `default-features = false` on enclave-calls, in each crate that it links");

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

#[cfg(not(feature = "host"))]
#[doc(hidden)]
pub use __discard as __if_host;
#[cfg(not(feature = "sgx"))]
#[doc(hidden)]
pub use __discard as __if_sgx;
#[cfg(not(feature = "tokio"))]
#[doc(hidden)]
pub use __discard as __if_tokio;
#[cfg(feature = "host")]
#[doc(hidden)]
pub use __keep as __if_host;
#[cfg(feature = "sgx")]
#[doc(hidden)]
pub use __keep as __if_sgx;
#[cfg(feature = "tokio")]
#[doc(hidden)]
pub use __keep as __if_tokio;
