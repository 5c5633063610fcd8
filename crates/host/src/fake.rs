//! Proxies for unit tests, whose calls go to a value of the test's own.
//!
//! Each is a real `in_process` enclave with the other half left out, so values, limits and handles behave as ever.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, mpsc};

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::composition::{Chain, Interface, Named, Serves, Services, Table, Trait};
use enclave_calls_core::error::{Fallible, LaunchError};
use enclave_calls_core::interface::Call;
use enclave_calls_core::objects::Peer;
use enclave_calls_core::trusted::{Ecalls, Host, Ocalls, keeping, serve_plain_constructor};

use crate::backend::Backend;
use crate::connection::{Handler, Handlers};
use crate::launch::start;
use crate::lock;
use crate::proxy::{Endpoint, Proxy, proxy_of};

/// An enclave with the traits `Parts`, and no constructor's arguments. `State` says what serves them.
struct Bare<Parts, State>(PhantomData<fn() -> (Parts, State)>);

impl<Parts: Interface, State: 'static> Interface for Bare<Parts, State> {
    type Layers<Kind: 'static, Next: Chain> = Next;

    fn describe(table: &mut Table) {
        Parts::describe(table);
    }
}

impl<Parts: Interface, State: 'static> Named for Bare<Parts, State> {
    type Inherited = ();

    fn own() -> &'static Trait {
        static FAKE: Trait = Trait { name: "(fake)", direction: Direction::Ecall, methods: &[], serve: None };
        &FAKE
    }
}

impl<Parts: Interface, State: 'static> Ecalls for Bare<Parts, State> {
    type Ocalls = Host;
    type Arguments = ();
    type Error = Infallible;
    type Made<T> = T;
    type Included = ();

    fn into_result<T>(made: T) -> Result<T, Infallible> {
        Ok(made)
    }

    fn serve_constructor(
        construct: &dyn Fn(()) -> Result<(), Infallible>,
        call: Call<'_>,
        _: &Arc<dyn Peer>,
    ) -> Fallible {
        serve_plain_constructor(construct, call)
    }
}

impl<Parts: Interface, State: Serves<T>, T> Serves<T> for Bare<Parts, State> {
    fn serve(state: T, services: &mut Services) {
        State::serve(state, services);
    }
}

fn launch<I: Ecalls<Arguments = (), Error = Infallible>>(
    backend: Backend<I>,
    add_handlers: impl FnOnce(&mut Handlers),
) -> Endpoint {
    let started = start(backend, |_, handlers| add_handlers(handlers), ());
    started.unwrap_or_else(|error| panic!("cannot make a fake: {}", LaunchError::from(error)))
}

/// An ECALL proxy whose calls go to `state`.
pub fn fake_enclave<I: Proxy + Serves<T>, T: Send + Sync + 'static>(state: T) -> I {
    let state = Mutex::new(Some(state));
    let backend = Backend::<Bare<(I, I::Included), I>>::in_process(move |_| lock(&state).take().expect("one launch"));
    proxy_of(launch(backend, |_| ()))
}

/// An OCALL proxy whose calls go to `handler`.
pub fn fake_host<O: Ocalls, How>(handler: impl Handler<O, How>) -> O {
    let (give, given) = mpsc::channel();
    let backend = Backend::<Bare<O, ()>>::in_process(move |host| drop(give.send(host)));
    let enclave = Arc::new(launch(backend, |handlers| handler.add_to(handlers)));
    O::new(keeping(given.recv().expect("the constructor has run"), enclave))
}
