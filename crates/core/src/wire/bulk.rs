//! Recognises strings and vectors of numbers, whose encoding is their memory, so that they move by one copy.
//! serde alone would walk them an element at a time. All tests here fold away at compile time.

#![allow(unsafe_code)]

use alloc::string::String;
use alloc::vec::Vec;
use core::any::TypeId;
use core::cell::Cell;
use core::mem::{self, size_of, size_of_val};

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::{Reader, WireError};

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

/// # Safety
/// The type has no lifetime in it. `typeid` ignores lifetimes, so only then does an equal id mean an equal type.
unsafe trait NoLifetimes: 'static {}

macro_rules! no_lifetimes {
    ($($each:ty),*) => {$(
        // SAFETY: these types are concrete, and hold no reference.
        unsafe impl NoLifetimes for $each {}
    )*};
}

no_lifetimes!(str, String, u8, i8, u16, i16, u32, i32, u64, i64, u128, i128, usize, isize, f32, f64);
// SAFETY: a slice adds no lifetime to its element's.
unsafe impl<T: NoLifetimes> NoLifetimes for [T] {}
// SAFETY: nor does a vector.
unsafe impl<T: NoLifetimes> NoLifetimes for Vec<T> {}

/// `value` as a `U`, if it is one or is a reference to one.
#[inline(always)]
fn downcast<T: ?Sized, U: ?Sized + NoLifetimes>(value: &T) -> Option<&U> {
    if typeid::of::<T>() == TypeId::of::<U>() {
        // SAFETY: `T` is `U`.
        return Some(unsafe { mem::transmute_copy::<&T, &U>(&value) });
    }
    // SAFETY: `T` is a reference to a `U`. It outlives the borrow of `value`, which is all that the result claims.
    (typeid::of::<T>() == TypeId::of::<&U>()).then(|| unsafe { *mem::transmute_copy::<&T, &&U>(&value) })
}

/// The length and the bytes of `value`, if it is a string or a sequence of numbers, or a reference to one.
#[inline(always)]
pub fn content<T: ?Sized>(value: &T) -> Option<(usize, &[u8])> {
    #[inline(always)]
    fn view<T: ?Sized, Owned: AsRef<Flat> + NoLifetimes, Flat: ?Sized + NoLifetimes>(value: &T) -> Option<&Flat> {
        downcast::<T, Flat>(value).or_else(|| downcast::<T, Owned>(value).map(Owned::as_ref))
    }
    for_each_number!(Number => {
        if let Some(numbers) = view::<T, Vec<Number>, [Number]>(value) {
            // SAFETY: numbers have no padding, and the bytes are borrowed for as long as they are.
            let bytes = unsafe { core::slice::from_raw_parts(numbers.as_ptr().cast(), size_of_val(numbers)) };
            return Some((numbers.len(), bytes));
        }
    });
    view::<T, String, str>(value).map(|text| (text.len(), text.as_bytes()))
}

/// Reads a whole vector of numbers, if `V` is serde's own visitor for one. Any other visitor may check or
/// change the elements, so it has to see them.
#[inline(always)]
pub fn read_vector<'de, V: Visitor<'de>>(reader: &mut Reader<'de>) -> Option<Result<V::Value, WireError>> {
    for_each_number!(Number => {
        let is_vector = typeid::of::<V::Value>() == TypeId::of::<Vec<Number>>();
        if is_vector && Some(typeid::of::<V>()) == visitor_of::<Vec<Number>>() {
            return Some(reader.counted(size_of::<Number>()).and_then(|bytes| {
                let count = bytes.len() / size_of::<Number>();
                let mut numbers = mem::ManuallyDrop::new(Vec::<Number>::new());
                crate::boundary::reserve(&mut numbers, count)?;
                // SAFETY: the vector has room for the bytes, which make `count` valid numbers. It is a
                // `V::Value`, as checked above, and is not dropped here.
                unsafe {
                    core::ptr::copy_nonoverlapping(bytes.as_ptr(), numbers.as_mut_ptr().cast(), bytes.len());
                    numbers.set_len(count);
                    Ok(mem::transmute_copy::<Vec<Number>, V::Value>(&numbers))
                }
            }));
        }
    });
    None
}

/// The type of the visitor that `T` deserialises with, which serde keeps private.
#[inline(always)]
fn visitor_of<T: Deserialize<'static>>() -> Option<TypeId> {
    struct Probe<'a>(&'a Cell<Option<TypeId>>);

    impl<'de> Deserializer<'de> for Probe<'_> {
        type Error = super::fingerprint::Stop;

        #[inline(always)]
        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            self.0.set(Some(typeid::of::<V>()));
            Err(de::Error::custom(""))
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
        }
    }

    let seen = Cell::new(None);
    drop(T::deserialize(Probe(&seen)));
    seen.get()
}
