//! Arrays of numbers, which only tracing can recognise, as there are too many types of them to list.

use alloc::vec::Vec;
use core::any::TypeId;
use core::marker::PhantomData;
use core::mem::{size_of, size_of_val};
use core::slice;

use super::{Plain, bytes_of, is, is_scalar};

/// A [`Plain`] type that a schema has met. Serialisers and deserialisers find it again by its id.
#[derive(Clone, Copy)]
pub struct Flat {
    size: usize,
    has_bools: bool,
    /// The type, and a reference to it.
    ids: [TypeId; 2],
    slice: TypeId,
    /// A vector of it, a reference to that and a reference to a slice, each with [`elements_at`].
    sequences: [(TypeId, ElementsAt); 3],
}

type ElementsAt = unsafe fn(*const ()) -> *const [u8];

/// # Safety
/// A `C` is at the address.
unsafe fn elements_at<C: AsRef<[E]>, E>(address: *const ()) -> *const [u8] {
    // SAFETY: the caller vouches for it.
    let elements = unsafe { &*address.cast::<C>() }.as_ref();
    core::ptr::slice_from_raw_parts(elements.as_ptr().cast(), size_of_val(elements))
}

/// An array type, which is [`Flat`] if its element is.
pub struct Array {
    flat: Flat,
    element: TypeId,
}

impl Flat {
    /// Not yet proven.
    fn of<T>() -> Self {
        fn sequence<C: AsRef<[E]>, E>() -> (TypeId, ElementsAt) {
            (typeid::of::<C>(), elements_at::<C, E>)
        }
        Self {
            size: size_of::<T>(),
            has_bools: is::<T, bool>(),
            ids: [typeid::of::<T>(), typeid::of::<&T>()],
            slice: typeid::of::<[T]>(),
            sequences: [sequence::<Vec<T>, T>(), sequence::<&Vec<T>, T>(), sequence::<&[T], T>()],
        }
    }

    /// If `T` is a number or a `bool`.
    pub fn scalar<T>() -> Option<Self> {
        (is_scalar::<T>() && size_of::<T>() > 0).then(Self::of::<T>)
    }

    /// If it is `T`.
    #[inline]
    pub fn plain<T>(&self) -> Option<Plain<T>> {
        (self.ids[0] == typeid::of::<T>()).then_some(Plain { has_bools: self.has_bools, proven: PhantomData })
    }

    /// The encoding of `value`, if it is of this type or is a reference to it.
    #[inline]
    pub fn view<'a, T: ?Sized>(&self, value: &'a T) -> Option<&'a [u8]> {
        // SAFETY: the type has no padding, and a reference to it outlives the borrow of `value`.
        unsafe {
            if self.ids[0] == typeid::of::<T>() {
                return Some(bytes_of(value));
            }
            (self.ids[1] == typeid::of::<T>()).then(|| slice::from_raw_parts(*(value as *const T).cast(), self.size))
        }
    }

    /// The count and the bytes of `value`, if it is a slice or a vector of this type, or a reference to one.
    #[inline]
    pub fn content<'a, T: ?Sized>(&self, value: &'a T) -> Option<(usize, &'a [u8])> {
        let sequence = || self.sequences.iter().find(|(id, _)| *id == typeid::of::<T>());
        // SAFETY: the id says what `T` is, and the elements have no padding.
        let bytes = unsafe {
            match self.slice == typeid::of::<T>() {
                true => bytes_of(value),
                false => &*(sequence()?.1)((value as *const T).cast()),
            }
        };
        Some((bytes.len() / self.size, bytes))
    }
}

impl Array {
    /// If `A` is an array of `len` times `E`, which is not empty and which serde has an impl for.
    pub fn of<A, E>(len: usize) -> Option<Self> {
        macro_rules! of_lengths {
            ($($len:literal)*) => {
                match len {
                    $($len => is::<A, [E; $len]>(),)*
                    _ => false,
                }
            };
        }
        let is_array =
            of_lengths!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
        is_array.then(|| Self { flat: Flat::of::<A>(), element: typeid::of::<E>() })
    }

    /// The array, if `element` is its element.
    pub fn confirm(&self, element: &Flat) -> Option<Flat> {
        (element.ids[0] == self.element).then_some(Flat { has_bools: element.has_bools, ..self.flat })
    }
}
