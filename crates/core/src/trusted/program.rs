//! The user's code and state in the enclave, from the proxies of its traits to its greeting.

use alloc::boxed::Box;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use spin::Once;

use super::{Host, Runtime};
use crate::error::{CallError, Failure, Fallible};
use crate::interface::{no_such_method, Call, Interface, Method, Serves};
use crate::wire::{self, Fingerprint, Message};

/// The proxy of a trait marked `#[ocalls]`.
pub trait Ocalls: Interface {
    #[doc(hidden)]
    fn new(host: Host) -> Self;
}

/// The proxy of a trait marked `#[ecalls]`.
pub trait Ecalls: Interface {
    /// What the enclave calls the host with.
    type Ocalls: Ocalls;

    #[doc(hidden)]
    fn fingerprint() -> u64 {
        let mut print = Fingerprint::default();
        Self::describe(&mut print);
        Self::Ocalls::describe(&mut print);
        print.finish()
    }
}

impl Interface for Host {
    const NAME: &'static str = "no OCALLs";
    const METHODS: &'static [Method] = &[];

    fn describe(_: &mut Fingerprint) {}
}

impl Ocalls for Host {
    fn new(host: Host) -> Self {
        host
    }
}

impl Serves<()> for Host {
    fn dispatch((): &(), _: Call<'_>) -> Fallible {
        Err(no_such_method())
    }
}

/// An interface and the function that makes its implementation.
pub struct ServiceFactory {
    name: &'static str,
    fingerprint: fn() -> u64,
    construct: Box<dyn Fn(Host) -> Box<dyn Service> + Send + Sync>,
}

impl ServiceFactory {
    /// Serves the interface `I` with what `construct` returns.
    pub fn new<I, T>(construct: fn(I::Ocalls) -> T) -> Self
    where
        I: Ecalls + Serves<T>,
        T: Send + Sync + 'static,
    {
        struct Bound<I, T>(T, core::marker::PhantomData<fn(I)>);
        impl<I: Serves<T>, T: Send + Sync> Service for Bound<I, T> {
            fn dispatch(&self, call: Call<'_>) -> Fallible {
                I::dispatch(&self.0, call.masked::<I>()).map_err(without_secrets)
            }
        }
        let construct = Box::new(move |host| -> Box<dyn Service> {
            Box::new(Bound::<I, T>(construct(Ocalls::new(host)), core::marker::PhantomData))
        });
        Self { name: I::NAME, fingerprint: I::fingerprint, construct }
    }
}

pub trait Service: Send + Sync {
    fn dispatch(&self, call: Call<'_>) -> Fallible;
}

/// The user's code and state.
pub struct Program {
    factory: ServiceFactory,
    greeted: AtomicBool,
    service: Once<Box<dyn Service>>,
}

impl Program {
    pub fn new(factory: ServiceFactory) -> Self {
        Self { factory, greeted: AtomicBool::new(false), service: Once::new() }
    }

    /// What runs the trait's methods, once the enclave has been greeted.
    #[inline(always)]
    pub fn service(&self) -> Fallible<&dyn Service> {
        self.service.get().map(|service| &**service).ok_or_else(no_such_method)
    }

    /// Until this has matched, no method runs.
    #[cold]
    pub fn greet(&self, runtime: &Runtime, call: Call<'_>) -> Fallible {
        let expected: u64 = wire::decode(call.arguments).map_err(Failure::before_running)?;
        let fingerprint = (self.factory.fingerprint)();
        if fingerprint == expected {
            if self.greeted.swap(true, Relaxed) {
                return Err(no_such_method());
            }
            let service = (self.factory.construct)(Host::of(runtime.shared()));
            self.service.call_once(|| service);
        }
        (call.reply)(&Message::own(call.limit, &(self.factory.name, fingerprint)))
    }
}

/// A `Serialize` impl that refuses a result may quote it, as a panic may.
#[cold]
fn without_secrets(error: Box<CallError>) -> Box<CallError> {
    match *error {
        CallError::Failed { reason: Failure::Rejected(_), may_have_run: true } if !cfg!(debug_assertions) => {
            Failure::Rejected("a debug build shows the reason".into()).after_starting()
        }
        _ => error,
    }
}
