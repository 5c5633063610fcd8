//! OCALL handlers without a host around them.

use std::any::Any;
use std::sync::Arc;

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::composition::{Dispatcher, Implements, Services, Table};
use enclave_calls_core::error::Fallible;
use enclave_calls_core::interface::no_such_method;
use enclave_calls_core::objects::{ABSENT, Objects, Peer, Receipt, Release};
use enclave_calls_core::wire::Message;

/// What runs the OCALLs of the proxy `O` on `handler`.
pub fn dispatcher<O: Implements<T>, T: Send + Sync + 'static>(handler: T) -> Dispatcher {
    let (mut table, mut services) = (Table::default(), Services::default());
    O::describe(&mut table);
    O::serve(&Arc::new(handler), &mut services);
    let order = 0..table.methods(Direction::Ocall).count();
    Dispatcher::new(services, (&table, Direction::Ocall), order, Arc::new(Unreachable(Arc::new(Objects::new(0)))))
}

/// An enclave that takes no calls.
#[derive(Clone)]
struct Unreachable(Arc<Objects>);

impl Peer for Unreachable {
    fn message_limit(&self) -> usize {
        0
    }

    fn first_of(&self, _: usize) -> u16 {
        ABSENT
    }

    fn call(&self, _: u16, _: &Message<'_>, _: &mut Inbox, _: Option<&Arc<Receipt>>) -> Fallible {
        Err(no_such_method())
    }

    fn objects(&self) -> &Objects {
        &self.0
    }

    fn release(&self, _: Release) {}

    fn share(&self, _: bool) -> Arc<dyn Peer> {
        Arc::new(self.clone())
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
