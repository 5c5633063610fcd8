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

/// `value` as a `U`, if that is its type. Sound only for a `U` whose lifetimes, if any, the caller then
/// shortens to the borrow of `value`.
#[inline(always)]
fn downcast<T: ?Sized, U: ?Sized + 'static>(value: &T) -> Option<&U> {
    // SAFETY: `T` and `U` are the same type but for lifetimes, so the two references have one layout.
    (typeid::of::<T>() == TypeId::of::<U>()).then(|| unsafe { mem::transmute_copy::<&T, &U>(&value) })
}

/// The length and the bytes of `value`, if it is a string or a sequence of numbers, or a reference to one.
#[inline(always)]
pub fn content<T: ?Sized>(value: &T) -> Option<(usize, &[u8])> {
    #[inline(always)]
    fn view<T: ?Sized, Owned: AsRef<Flat> + 'static, Flat: ?Sized + 'static>(value: &T) -> Option<&Flat> {
        downcast::<T, Flat>(value)
            .or_else(|| downcast::<T, &Flat>(value).copied())
            .or_else(|| downcast::<T, Owned>(value).map(Owned::as_ref))
            .or_else(|| downcast::<T, &Owned>(value).map(|owned| Owned::as_ref(owned)))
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
