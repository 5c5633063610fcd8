//! Traits, and how several of them make up what one enclave serves and calls.

mod chain;
mod dispatch;
pub mod matching;
mod table;
mod target;

use alloc::sync::Arc;
use alloc::vec::Vec;

pub use chain::{AsAwaited, AsBlocking, AsGraph, Chain};
pub use dispatch::{Dispatcher, Implements, Routes, Serves, Services, without_secrets};
use spin::Once;
pub use table::{LOG, RELEASE, Table, note_handle};
pub use target::Target;

use crate::boundary::layout::Direction;
use crate::error::Fallible;
use crate::interface::{Call, Route};
use crate::objects::Peer;
use crate::wire::{Probe, Same, Traced};

/// Runs a method that needs no state but its side's objects.
pub type Serve = fn(Call<'_>, &Arc<dyn Peer>) -> Fallible;

/// One trait, without its supertraits. It lies in a static, whose address is its identity.
pub struct Trait {
    /// Its name.
    pub name: &'static str,
    /// Which side calls it.
    pub direction: Direction,
    /// Its methods, in order.
    pub methods: &'static [Method],
    /// Set if it is a trait of objects.
    pub serve: Option<Serve>,
}

impl Trait {
    /// Tells it from every other trait in the process.
    #[inline(always)]
    pub fn identity(&'static self) -> usize {
        self as *const Self as usize
    }
}

/// One method of a trait.
pub struct Method {
    /// Its name, which is empty if `#[cfg]` has removed it.
    pub name: &'static str,
    /// The route in its attribute, if any.
    pub route: Option<Route>,
    /// Its arguments, and then its result.
    pub values: &'static [Value],
    /// What tracing has found in them.
    pub handles: Handles,
}

/// The traits of the handles in a method's types, from the first launch on.
#[derive(Default)]
pub struct Handles(Once<Vec<&'static Trait>>);

impl Handles {
    /// Not traced yet.
    pub const fn new() -> Self {
        Self(Once::new())
    }

    /// Whether there are any.
    #[inline(always)]
    pub fn exist(&self) -> bool {
        self.0.get().is_some_and(|traits| !traits.is_empty())
    }
}

/// An argument or a result.
pub struct Value {
    /// An argument's name is compared too, so that two of one type cannot swap unnoticed.
    pub name: &'static str,
    /// Its schema.
    pub traced: &'static Traced,
    /// Runs its type.
    pub probe: fn(Probe<'_>),
}

/// A trait with its supertraits, named by its proxy; or a tuple of those.
pub trait Interface: Sized + 'static {
    /// Its methods, in front of those of `Next`. `Kind` says how they make their calls.
    #[doc(hidden)]
    type Layers<Kind: 'static, Next: Chain>: Chain<End = Next::End>;

    /// Adds its traits to `table`.
    #[doc(hidden)]
    fn describe(table: &mut Table);
}

/// The proxy of one trait.
pub trait Named: Interface {
    /// Its supertraits that are interfaces.
    type Inherited: Interface;

    /// The trait.
    fn own() -> &'static Trait;
}

/// The methods of the supertraits of `I`, around `End`.
pub type Inherited<I, Kind, End> = <<I as Named>::Inherited as Interface>::Layers<Kind, End>;

/// The [`Value::probe`] of a `&mut [u8]`.
pub fn probe_buffer(probe: Probe<'_>) {
    probe.run::<&[u8]>(Same);
}

/// Calls `$each` with the type parameters of each tuple that can stand for its parts, with two more names and an index for each.
#[macro_export]
macro_rules! for_tuples {
    ($each:ident) => {
        $each!(A A1 A2 0);
        $each!(A A1 A2 0, B B1 B2 1);
        $each!(A A1 A2 0, B B1 B2 1, C C1 C2 2);
        $each!(A A1 A2 0, B B1 B2 1, C C1 C2 2, D D1 D2 3);
        $each!(A A1 A2 0, B B1 B2 1, C C1 C2 2, D D1 D2 3, E E1 E2 4);
        $each!(A A1 A2 0, B B1 B2 1, C C1 C2 2, D D1 D2 3, E E1 E2 4, F F1 F2 5);
        $each!(A A1 A2 0, B B1 B2 1, C C1 C2 2, D D1 D2 3, E E1 E2 4, F F1 F2 5, G G1 G2 6);
        $each!(A A1 A2 0, B B1 B2 1, C C1 C2 2, D D1 D2 3, E E1 E2 4, F F1 F2 5, G G1 G2 6, H H1 H2 7);
    };
}

macro_rules! tuple {
    ($($part:ident $_second:ident $_third:ident $_index:tt),*) => {
        impl<$($part: Interface),*> Interface for ($($part,)*) {
            type Layers<Kind: 'static, Next: Chain> = tuple!(@layers $($part)*);

            fn describe(_table: &mut Table) {
                $($part::describe(_table);)*
            }
        }

        impl<T: ?Sized, $($part: Implements<T>),*> Implements<T> for ($($part,)*) {
            fn serve(_target: &Arc<T>, _services: &mut Services) where T: Send + Sync + 'static {
                $($part::serve(_target, _services);)*
            }
        }
    };
    (@layers) => { Next };
    (@layers $first:ident $($rest:ident)*) => { $first::Layers<Kind, tuple!(@layers $($rest)*)> };
}

tuple!();
for_tuples!(tuple);
