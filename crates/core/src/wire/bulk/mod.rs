//! Recognises the types whose encoding is their memory, so that they move by one copy. serde alone would walk them an
//! element at a time. In an optimised build, the tests on a type alone fold away.
//!
//! `typeid` ignores lifetimes. An equal id means an equal type only where that has no lifetime in it.

#![allow(unsafe_code)]

mod flat;

use alloc::string::String;
use alloc::vec::Vec;
use core::any::type_name;
use core::marker::PhantomData;
use core::mem::{self, ManuallyDrop, size_of, size_of_val};
use core::slice;

pub use flat::{Array, Flat};
use serde::de::DeserializeSeed;

use super::error::{Read, WireError};
use crate::boundary::reserve;

/// Runs `$body` with `$number` as each type for which any bytes are a value and no byte is padding.
macro_rules! for_each_number {
    ($number:ident => $body:block) => {
        for_each_number!($number => $body for u8 i8 u16 i16 u32 i32 u64 i64 u128 i128 usize isize f32 f64)
    };
    ($number:ident => $body:block for $($each:ty)*) => {$({
        type $number = $each;
        $body
    })*};
}

/// Whether the two are one type, apart from lifetimes.
#[inline]
pub fn is<T: ?Sized, U: ?Sized>() -> bool {
    typeid::of::<T>() == typeid::of::<U>()
}

/// # Safety
/// `T` is `U`.
#[inline]
unsafe fn cast<T, U>(value: T) -> U {
    // SAFETY: the caller vouches for the type, and the original is not dropped.
    unsafe { mem::transmute_copy(&ManuallyDrop::new(value)) }
}

/// Proof that a `T` is its encoding: a number, a `bool`, `()` or an array of those. It has no padding and no lifetime.
pub struct Plain<T> {
    /// Only 0 and 1 are valid bytes of it.
    has_bools: bool,
    proven: PhantomData<T>,
}

impl Plain<u8> {
    pub const BYTE: Self = Self { has_bools: false, proven: PhantomData };
}

impl<T> Plain<T> {
    /// If `T` is a number, a `bool` or `()`.
    #[inline]
    pub fn scalar() -> Option<Self> {
        is_scalar::<T>().then_some(Self { has_bools: is::<T, bool>(), proven: PhantomData })
    }

    #[inline]
    fn check(&self, bytes: &[u8]) -> Read<()> {
        /// With 128 bytes at a time, no vector instruction waits for another.
        fn are_flags(bytes: &[u8]) -> bool {
            let (mut seen, blocks) = ([0; 128], bytes.chunks_exact(128));
            let rest = blocks.remainder().iter();
            blocks.for_each(|block| seen.iter_mut().zip(block).for_each(|(seen, byte)| *seen |= byte));
            seen.iter().chain(rest).fold(0, |all, byte| all | byte) <= 1
        }
        (!self.has_bools || are_flags(bytes)).then_some(()).ok_or_else(not_a_flag)
    }

    /// The value in `bytes`, which are `size_of::<T>()`.
    #[inline]
    pub fn value(&self, bytes: &[u8]) -> Read<T> {
        let bytes = &bytes[..size_of::<T>()];
        // SAFETY: there are enough bytes, and they are a valid `T` once they are checked.
        self.check(bytes).map(|()| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }

    /// The values in `bytes`.
    #[inline]
    pub fn vector(&self, bytes: &[u8]) -> Read<Vec<T>> {
        let count = bytes.len() / size_of::<T>().max(1);
        let mut values = self.check(bytes).and_then(|()| with_capacity::<T>(count))?;
        // SAFETY: the vector has room for `count` values, and the bytes make so many valid ones.
        unsafe {
            copy(&bytes[..count * size_of::<T>()], values.as_mut_ptr().cast());
            values.set_len(count);
        }
        Ok(values)
    }
}

/// The `memcpy` of Intel's SDK can move single bytes when its two addresses are not aligned alike, as is usual here.
///
/// # Safety
/// `target` is private memory with room for the bytes, and does not overlap them.
#[inline]
pub unsafe fn copy(bytes: &[u8], target: *mut u8) {
    // SAFETY: the caller vouches for the target, and the instruction moves exactly these bytes there.
    unsafe {
        #[cfg(not(any(feature = "std", miri)))]
        if bytes.len() >= 64 {
            return core::arch::asm!(
                "rep movsb",
                inout("rsi") bytes.as_ptr() => _, inout("rdi") target => _, inout("rcx") bytes.len() => _,
                options(nostack, preserves_flags),
            );
        }
        target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
    }
}

#[cold]
pub fn not_a_flag() -> WireError {
    WireError::new("a flag is neither 0 nor 1")
}

/// # Safety
/// `T` has no padding.
#[inline]
unsafe fn bytes_of<T: ?Sized>(value: &T) -> &[u8] {
    // SAFETY: every byte is initialised, and they are borrowed for as long as the value is.
    unsafe { slice::from_raw_parts((value as *const T).cast(), size_of_val(value)) }
}

#[inline]
fn is_scalar<T: ?Sized>() -> bool {
    for_each_number!(Number => {
        if is::<T, Number>() {
            return true;
        }
    });
    is::<T, bool>() || is::<T, ()>()
}

/// The encoding of `value`, if it is a number, a `bool` or `()`.
#[inline]
pub fn scalar<T: ?Sized>(value: &T) -> Option<&[u8]> {
    // SAFETY: a scalar has no padding.
    is_scalar::<T>().then(|| unsafe { bytes_of(value) })
}

/// `value` as a `U`, if it is one or is a reference to one.
///
/// # Safety
/// `U` has no lifetime in it.
#[inline]
unsafe fn downcast<T: ?Sized, U: ?Sized>(value: &T) -> Option<&U> {
    if is::<T, U>() {
        // SAFETY: `T` is `U`.
        return Some(unsafe { cast::<&T, &U>(value) });
    }
    // SAFETY: `T` is a reference to a `U`. It outlives the borrow of `value`, which is all that the result claims.
    is::<T, &U>().then(|| unsafe { *cast::<&T, &&U>(value) })
}

/// The count and the bytes of `value`, if it is a slice or a vector of `E`, or a reference to one.
///
/// # Safety
/// `E` has no lifetime in it, and no padding.
#[inline]
unsafe fn elements<T: ?Sized, E>(value: &T) -> Option<(usize, &[u8])> {
    // SAFETY: the caller vouches for `E`, and neither a slice nor a vector adds a lifetime or padding.
    unsafe {
        let elements = downcast::<T, [E]>(value).or_else(|| downcast::<T, Vec<E>>(value).map(Vec::as_slice))?;
        Some((elements.len(), slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements))))
    }
}

/// The count and the bytes of `value`, if it is a string or a sequence of numbers, or a reference to one.
#[inline]
pub fn content<T: ?Sized>(value: &T) -> Option<(usize, &[u8])> {
    for_each_number!(Number => {
        // SAFETY: a number has no lifetime and no padding.
        if let Some(content) = unsafe { elements::<T, Number>(value) } {
            return Some(content);
        }
    });
    // SAFETY: neither type has a lifetime.
    let text = unsafe { downcast::<T, str>(value).or_else(|| downcast::<T, String>(value).map(String::as_str)) };
    text.map(|text| (text.len(), text.as_bytes()))
}

/// Whether `T` can be read with no schema: a scalar, a string or a sequence of numbers.
#[inline]
pub fn is_simple<T>() -> bool {
    is_scalar::<T>() || element_size::<T>().is_some()
}

/// The size of the elements of `T`, if it is a string or a sequence of numbers.
#[inline]
pub fn element_size<T>() -> Option<usize> {
    for_each_number!(Number => {
        if is::<T, Vec<Number>>() {
            return Some(size_of::<Number>());
        }
    });
    (is::<T, String>() || is::<T, &str>() || is::<T, &[u8]>()).then_some(1)
}

/// The value whose elements are `bytes`, for a type that has an [`element_size`]. Its seed shows that it may borrow.
#[inline]
pub fn from_content<'de, S: DeserializeSeed<'de>>(bytes: &'de [u8]) -> Read<S::Value> {
    assert!(is_usual_seed::<S>());
    // SAFETY: each cast follows a test of the type. `S` is serde's own seed, which exists for a reference only if
    // `'de` outlives it.
    unsafe {
        for_each_number!(Number => {
            if is::<S::Value, Vec<Number>>() {
                return Plain::<Number> { has_bools: false, proven: PhantomData }.vector(bytes).map(|all| cast(all));
            }
        });
        if is::<S::Value, String>() {
            return owned(text(bytes)?).map(|text| cast(text));
        } else if is::<S::Value, &str>() {
            return text(bytes).map(|text| cast(text));
        }
        assert!(is::<S::Value, &[u8]>());
        Ok(cast(bytes))
    }
}

/// Most text is short and ASCII, for which the full check costs several times as much.
#[inline]
pub fn text(bytes: &[u8]) -> Read<&str> {
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8.
        return Ok(unsafe { core::str::from_utf8_unchecked(bytes) });
    }
    core::str::from_utf8(bytes).map_err(|_| WireError::new("a string is not UTF-8"))
}

/// A copy of `text`, if there is memory for it.
#[inline]
pub fn owned(text: &str) -> Read<String> {
    let bytes = Plain::BYTE.vector(text.as_bytes())?;
    // SAFETY: they are the bytes of a string.
    Ok(unsafe { String::from_utf8_unchecked(bytes) })
}

/// Whether `S` does nothing but run its value's own `Deserialize` impl.
#[inline]
pub fn is_usual_seed<'de, S: DeserializeSeed<'de>>() -> bool {
    is::<S, PhantomData<S::Value>>()
}

/// Makes copies of `seed`, if it is the usual one.
#[inline]
pub fn copies<'de, S: DeserializeSeed<'de>>(seed: &S) -> Option<impl Fn() -> S + '_> {
    // SAFETY: a `PhantomData` is `Copy`.
    is_usual_seed::<S>().then_some(move || unsafe { core::ptr::read(seed) })
}

/// Whether `V` is one of serde's own visitors for std's types. Any other may check or change what it is given.
#[inline]
pub fn is_std_visitor<V>() -> bool {
    type_name::<V>().starts_with("serde_core::de::impls::")
}

/// `elements` as the value of `V`, which has to be serde's own visitor for a vector of them.
#[inline]
pub fn into_value<'de, V: serde::de::Visitor<'de>, E>(elements: Vec<E>) -> V::Value {
    assert!(is_std_visitor::<V>() && is::<V::Value, Vec<E>>());
    // SAFETY: the types are equal but for lifetimes, and that visitor asks for the very elements that it returns.
    unsafe { cast(elements) }
}

/// A vector for `count` values that have been charged for. Only a large one can fail for lack of memory.
#[inline]
pub fn with_capacity<T>(count: usize) -> Read<Vec<T>> {
    #[cold]
    fn large<T>(count: usize) -> Read<Vec<T>> {
        let mut values = Vec::new();
        Ok(reserve(&mut values, count).map(|()| values)?)
    }
    if count > 4096 / size_of::<T>().max(1) {
        return large(count);
    }
    Ok(Vec::with_capacity(count))
}

/// Adds results of `next` until `values` has `count`, for which it has room, or stops at the first error.
#[inline(always)]
pub fn fill<T, E>(values: &mut Vec<T>, count: usize, mut next: impl FnMut() -> Result<T, E>) -> Result<(), E> {
    /// `push` would check the capacity and store the length for each element.
    struct Filled<'a, T>(&'a mut Vec<T>, usize);
    impl<T> Drop for Filled<'_, T> {
        #[inline]
        fn drop(&mut self) {
            // SAFETY: so many elements have been written.
            unsafe { self.0.set_len(self.1) }
        }
    }
    assert!(values.capacity() >= count);
    let (start, len) = (values.as_mut_ptr(), values.len());
    let mut filled = Filled(values, len);
    while filled.1 < count {
        // SAFETY: the vector has room for `count` elements.
        unsafe { start.add(filled.1).write(next()?) };
        filled.1 += 1;
    }
    Ok(())
}
