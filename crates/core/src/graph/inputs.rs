//! What can be an argument of a call in a graph.

use core::borrow::Borrow;

use serde::Serialize;

use super::{Draft, Node, OkOf};

/// An argument of type `T` in a graph: a `T`, or a [`Node`] that gives one.
pub trait Input<T> {
    #[doc(hidden)]
    fn add_to(self, draft: &mut Draft<'_>);
}

/// An argument of type `&T` in a graph: a reference, or a [`Node`] that gives the `Owned` form.
pub trait InputRef<T: ?Sized, Owned> {
    #[doc(hidden)]
    fn add_to(self, draft: &mut Draft<'_>);
}

impl<T: Serialize> Input<T> for T {
    #[inline(always)]
    fn add_to(self, draft: &mut Draft<'_>) {
        draft.add_value(&self);
    }
}

impl<T: Serialize + ?Sized, Owned, Lender: Borrow<T> + ?Sized> InputRef<T, Owned> for &Lender {
    #[inline(always)]
    fn add_to(self, draft: &mut Draft<'_>) {
        draft.add_value::<T>(Lender::borrow(self));
    }
}

macro_rules! results_as_inputs {
    ($($source:ident: $this:ident => $node:expr;)*) => {$(
        impl<T> Input<T> for $source<T> {
            #[inline(always)]
            fn add_to($this, draft: &mut Draft<'_>) {
                draft.add_result($node);
            }
        }

        impl<T: ?Sized, Owned> InputRef<T, Owned> for $source<Owned> {
            #[inline(always)]
            fn add_to($this, draft: &mut Draft<'_>) {
                draft.add_result($node);
            }
        }
    )*};
}

results_as_inputs! {
    Node: self => self;
    OkOf: self => self.0;
}
