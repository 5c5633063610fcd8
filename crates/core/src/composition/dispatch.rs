//! Finds the code that runs a call, from its method's number.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{Interface, Table, Trait};
use crate::boundary::clamp;
use crate::boundary::layout::Direction;
use crate::error::{CallError, Failure, Fallible};
use crate::interface::{Call, no_such_method};
use crate::objects::Peer;

/// Runs a method of one trait. The call has the method's index there.
type Run = dyn Fn(Call<'_>, &Arc<dyn Peer>) -> Fallible + Send + Sync;

/// Holds for a proxy when `T` implements its trait.
pub trait Implements<T: ?Sized>: Interface {
    /// Has `target` serve the trait and its supertraits.
    #[doc(hidden)]
    fn serve(target: &Arc<T>, services: &mut Services)
    where
        T: Send + Sync + 'static;
}

/// Holds for a proxy when `T` can be its enclave's state: it implements the trait, or is a tuple of such a type and
/// of one for each trait that it `includes`.
pub trait Serves<T>: Interface {
    #[doc(hidden)]
    fn serve(state: T, services: &mut Services);
}

impl Serves<()> for () {
    fn serve((): (), _: &mut Services) {}
}

/// What serves each trait. Of two for one trait, the first does.
pub struct Services<R: ?Sized = Run>(Vec<(&'static Trait, Arc<R>)>);

impl<R: ?Sized> Default for Services<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R: ?Sized> Services<R> {
    /// Has `run` serve `interface`.
    pub fn add(&mut self, interface: &'static Trait, run: Arc<R>) {
        self.0.push((interface, run));
    }

    /// The routes for a peer that numbers the methods of `table` in this order. A number past them is no method's.
    pub fn route(&self, table: &Table, direction: Direction, order: impl Iterator<Item = usize>) -> Routes<R> {
        let methods = Vec::from_iter(table.methods(direction));
        let route = |number| {
            let &(interface, index, _): &(&'static Trait, _, _) = methods.get(number)?;
            let (_, run) = self.0.iter().find(|(served, _)| served.identity() == interface.identity())?;
            Some((run.clone(), index))
        };
        Routes(order.map(route).chain([None]).collect())
    }
}

impl Services {
    /// Has `dispatch` serve `interface` with `target`.
    pub fn add_for<T: ?Sized + Send + Sync + 'static>(
        &mut self,
        interface: &'static Trait,
        target: &Arc<T>,
        dispatch: impl Fn(&T, Call<'_>, &Arc<dyn Peer>) -> Fallible + Send + Sync + 'static,
    ) {
        let target = target.clone();
        self.add(interface, Arc::new(move |call, peer| dispatch(&target, call, peer)));
    }
}

/// What serves a method, and the method's index in its trait.
type Route<R> = (Arc<R>, u16);

/// The route for each number. The last has none.
pub struct Routes<R: ?Sized>(Box<[Option<Route<R>>]>);

impl<R: ?Sized> Routes<R> {
    /// Whether nothing is served.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    /// `method` comes from the peer. The index does not, so a dispatcher's jump table needs no mask of its own.
    #[inline(always)]
    pub fn get(&self, method: u16) -> Option<&Route<R>> {
        self.0[clamp(method.into(), self.0.len() - 1)].as_ref()
    }
}

/// All that one side serves with plain methods.
pub struct Dispatcher {
    routes: Routes<Run>,
    /// The side that calls.
    pub peer: Arc<dyn Peer>,
    on_error: fn(Box<CallError>) -> Box<CallError>,
}

impl Dispatcher {
    /// Serves `services`, and the objects of `table`. See [`Services::route`].
    pub fn new(
        mut services: Services,
        (table, direction): (&Table, Direction),
        order: impl Iterator<Item = usize>,
        peer: Arc<dyn Peer>,
    ) -> Self {
        for (interface, ..) in table.methods(direction).filter(|&(_, index, _)| index == 0) {
            interface.serve.into_iter().for_each(|serve| services.add(interface, Arc::new(serve)));
        }
        let on_error = if direction == Direction::Ecall { without_secrets } else { core::convert::identity };
        Self { routes: services.route(table, direction, order), peer, on_error }
    }

    /// Runs a call.
    #[inline(always)]
    pub fn dispatch(&self, call: Call<'_>) -> Fallible {
        let (run, method) = self.routes.get(call.method).ok_or_else(no_such_method)?;
        run(Call { method: *method, ..call }, &self.peer).map_err(self.on_error)
    }
}

/// A `Serialize` impl that refuses one of the enclave's results may quote it, as a panic may.
#[cold]
pub fn without_secrets(error: Box<CallError>) -> Box<CallError> {
    match *error {
        CallError::Failed { reason: Failure::Rejected(_), may_have_run: true } if !cfg!(debug_assertions) => {
            Failure::Rejected("a debug build shows the reason".into()).after_starting()
        }
        _ => error,
    }
}
