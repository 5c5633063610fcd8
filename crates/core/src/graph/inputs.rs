//! What can be an argument of a call in a graph.

use core::borrow::Borrow;

use super::{Draft, Node, OkOf, Piece};
use crate::wire::{Codec, Writes};

/// An argument of type `T` in a graph: a `T`, or a [`Node`] that gives one.
pub trait Input<T> {
    #[doc(hidden)]
    fn add_to(self, draft: &mut Draft<'_>, codec: Codec<impl Writes<T>>);
}

/// An argument of type `&T` in a graph: a reference, or a [`Node`] that gives the `Owned` form.
pub trait InputRef<T: ?Sized, Owned> {
    #[doc(hidden)]
    fn add_to(self, draft: &mut Draft<'_>, codec: Codec<impl Writes<T>>);
}

impl<T> Input<T> for T {
    #[inline(always)]
    fn add_to(self, draft: &mut Draft<'_>, codec: Codec<impl Writes<T>>) {
        draft.add_value(codec, &self);
    }
}

impl<T: ?Sized, Owned, Lender: Borrow<T> + ?Sized> InputRef<T, Owned> for &Lender {
    #[inline(always)]
    fn add_to(self, draft: &mut Draft<'_>, codec: Codec<impl Writes<T>>) {
        draft.add_value(codec, Lender::borrow(self));
    }
}

macro_rules! results_as_inputs {
    ($($source:ident: $this:ident => $node:expr, $piece:ident;)*) => {$(
        impl<T> Input<T> for $source<T> {
            #[inline(always)]
            fn add_to($this, draft: &mut Draft<'_>, _: Codec<impl Writes<T>>) {
                draft.add_result($node, Piece::$piece);
            }
        }

        impl<T: ?Sized, Owned> InputRef<T, Owned> for $source<Owned> {
            #[inline(always)]
            fn add_to($this, draft: &mut Draft<'_>, _: Codec<impl Writes<T>>) {
                draft.add_result($node, Piece::$piece);
            }
        }
    )*};
}

results_as_inputs! {
    Node: self => self.place, Result;
    OkOf: self => self.0, Ok;
}
