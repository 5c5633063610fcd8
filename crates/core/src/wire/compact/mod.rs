//! The form that has nothing but the values in it. Writer and reader each follow the schema, so neither can take
//! one type's bytes for another's.

mod decode;
mod encode;

use core::any::type_name;

pub use encode::Output;

/// Whether `T` is worth asking a node about: an array, or a reference to one.
#[inline]
fn may_be_flat<T: ?Sized>() -> bool {
    type_name::<T>().starts_with('[') || type_name::<T>().starts_with("&[")
}

/// An enum of up to so many variants numbers them in one byte, and any other in four.
pub const FEW_VARIANTS: usize = 256;
