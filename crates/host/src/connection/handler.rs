//! What can serve OCALLs, and the form that a connection keeps it in.

use std::marker::PhantomData;
use std::sync::Arc;

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::composition::{Dispatcher, Implements, Services, Table};
use enclave_calls_core::objects::Peer;

#[cfg(feature = "tokio")]
use super::async_ocalls::{AsyncServices, ServesAsync, Spawner};

/// Serves the OCALLs of the proxy `O`: any type that implements its trait, or with the `tokio` feature its `Async` twin;
/// an `Arc` or a `Box` of that; or, for a tuple of proxies, a tuple of handlers. `How` tells these apart, and is inferred.
pub trait Handler<O, How>: Send + Sync + 'static {
    #[doc(hidden)]
    fn add_to(self, handlers: &mut Handlers);
}

/// Marks a [`Handler`] with plain methods.
#[derive(Debug)]
pub struct Blocking;

/// Marks one with `async` methods.
#[cfg(feature = "tokio")]
#[derive(Debug)]
pub struct Awaited;

/// Marks one behind a pointer.
#[derive(Debug)]
pub struct Behind<How>(PhantomData<How>);

macro_rules! handlers {
    ($how:ident, $bound:ident, $services:ident) => {
        impl<O: $bound<T>, T: Send + Sync + 'static> Handler<O, $how> for T {
            fn add_to(self, handlers: &mut Handlers) {
                O::serve(&Arc::new(self), &mut handlers.$services);
            }
        }

        impl<O: $bound<T>, T: ?Sized + Send + Sync + 'static> Handler<O, Behind<$how>> for Arc<T> {
            fn add_to(self, handlers: &mut Handlers) {
                O::serve(&self, &mut handlers.$services);
            }
        }

        impl<O: $bound<T>, T: ?Sized + Send + Sync + 'static> Handler<O, Behind<$how>> for Box<T> {
            fn add_to(self, handlers: &mut Handlers) {
                O::serve(&Arc::from(self), &mut handlers.$services);
            }
        }
    };
}

handlers!(Blocking, Implements, blocking);
#[cfg(feature = "tokio")]
handlers!(Awaited, ServesAsync, awaited);

macro_rules! tuple {
    ($($part:ident $handler:ident $how:ident $index:tt),*) => {
        impl<$($part, $handler: Handler<$part, $how>, $how),*> Handler<($($part,)*), ($($how,)*)> for ($($handler,)*) {
            fn add_to(self, handlers: &mut Handlers) {
                $(self.$index.add_to(handlers);)*
            }
        }
    };
}

enclave_calls_core::for_tuples!(tuple);

/// Handlers while they are collected.
#[derive(Default)]
pub struct Handlers {
    pub(crate) blocking: Services,
    #[cfg(feature = "tokio")]
    awaited: AsyncServices,
}

/// All of an enclave's handlers, whatever their types.
pub struct Served {
    pub blocking: Dispatcher,
    /// Set if any are `async`.
    #[cfg(feature = "tokio")]
    pub spawner: Option<Spawner>,
}

impl Served {
    pub fn new(handlers: Handlers, table: &Table, enclave: Arc<dyn Peer>) -> Result<Self, String> {
        let order = 0..table.methods(Direction::Ocall).count();
        Ok(Self {
            #[cfg(feature = "tokio")]
            spawner: Spawner::new(handlers.awaited.route(table, Direction::Ocall, order.clone()))?,
            blocking: Dispatcher::new(handlers.blocking, (table, Direction::Ocall), order, enclave),
        })
    }

    /// Whether a caller can run them all on its own thread.
    #[inline(always)]
    pub fn are_blocking(&self) -> bool {
        #[cfg(feature = "tokio")]
        return self.spawner.is_none();
        #[cfg(not(feature = "tokio"))]
        true
    }
}
