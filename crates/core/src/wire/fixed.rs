//! A faster way through a long sequence of small structs of numbers, in the compact form.
//!
//! The schema is consulted for the first element alone. Each later one only has to make the same calls, which a
//! signature shows. With so little to do, the compiler inlines the element's impl, and the signature is a constant.
//! Whatever fails here is done again the usual way, so an error needs no text.

use core::fmt::{self, Display};

use serde::de::{self, DeserializeSeed, Visitor};
use serde::ser::{self, Impossible, Serialize};

use super::schema::{Kind, key_of};
use super::sink::Room;

/// A shorter sequence does not repay going through its first element twice.
pub const LEAST_COUNT: usize = 8;

#[derive(Debug)]
pub struct Declined;

impl Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the value is not made of numbers alone")
    }
}

impl ser::StdError for Declined {}

impl ser::Error for Declined {
    #[inline(always)]
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

impl de::Error for Declined {
    #[inline(always)]
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

type Outcome<T> = Result<T, Declined>;

/// Adds a part's signature to that of the parts before it.
#[inline(always)]
fn then(signature: u64, part: u64) -> u64 {
    signature.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_add(part)
}

/// Writes `value`, and returns its signature.
#[inline(always)]
pub fn write(room: &mut Room<'_>, value: &(impl Serialize + ?Sized)) -> Option<u64> {
    value.serialize(Writer { room, signature: 0 }).ok()
}

struct Writer<'w, 'r> {
    room: &'w mut Room<'r>,
    /// Of the fields so far.
    signature: u64,
}

macro_rules! written {
    ($($method:ident: $number:ty, $kind:ident;)*) => {$(
        #[inline(always)]
        fn $method(self, value: $number) -> Outcome<u64> {
            self.room.write(&value.to_le_bytes()).then_some(Kind::$kind as u64).ok_or(Declined)
        }
    )*};
}

macro_rules! declined {
    ($($method:ident $(<$generic:ident>)? ($($argument:ty),*) -> $outcome:ty;)*) => {$(
        #[inline(always)]
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Outcome<$outcome> {
            Err(Declined)
        }
    )*};
}

impl ser::Serializer for Writer<'_, '_> {
    type Ok = u64;
    type Error = Declined;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeStruct = Self;
    type SerializeSeq = Impossible<u64, Declined>;
    type SerializeMap = Impossible<u64, Declined>;
    type SerializeTupleVariant = Impossible<u64, Declined>;
    type SerializeStructVariant = Impossible<u64, Declined>;

    written! {
        serialize_u8: u8, U8; serialize_u16: u16, U16; serialize_u32: u32, U32; serialize_u64: u64, U64;
        serialize_i8: i8, I8; serialize_i16: i16, I16; serialize_i32: i32, I32; serialize_i64: i64, I64;
        serialize_u128: u128, U128; serialize_i128: i128, I128; serialize_f32: f32, F32; serialize_f64: f64, F64;
    }

    declined! {
        serialize_char(char) -> u64;
        serialize_str(&str) -> u64;
        serialize_bytes(&[u8]) -> u64;
        serialize_none() -> u64;
        serialize_some<T>(&T) -> u64;
        serialize_unit() -> u64;
        serialize_unit_struct(&'static str) -> u64;
        serialize_unit_variant(&'static str, u32, &'static str) -> u64;
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> u64;
        serialize_seq(Option<usize>) -> Self::SerializeSeq;
        serialize_map(Option<usize>) -> Self::SerializeMap;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Self::SerializeTupleVariant;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Self::SerializeStructVariant;
    }

    #[inline(always)]
    fn serialize_bool(self, value: bool) -> Outcome<u64> {
        self.serialize_u8(value.into()).map(|_| Kind::Bool as u64)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Outcome<u64> {
        value.serialize(self)
    }

    #[inline(always)]
    fn serialize_tuple(self, _: usize) -> Outcome<Self> {
        Ok(Self { signature: Kind::Tuple as u64, ..self })
    }

    #[inline(always)]
    fn serialize_tuple_struct(self, _: &'static str, len: usize) -> Outcome<Self> {
        self.serialize_tuple(len)
    }

    #[inline(always)]
    fn serialize_struct(self, _: &'static str, len: usize) -> Outcome<Self> {
        self.serialize_tuple(len)
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! fields {
    ($($shape:ident::$method:ident($($name:ident)?)),*) => {$(
        impl ser::$shape for Writer<'_, '_> {
            type Ok = u64;
            type Error = Declined;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Outcome<()> {
                let field = write(self.room, value).ok_or(Declined)?$(^ key_of($name))?;
                self.signature = then(self.signature, field);
                Ok(())
            }

            #[inline(always)]
            fn end(self) -> Outcome<u64> {
                Ok(self.signature)
            }
        }
    )*};
}

fields!(
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeStruct::serialize_field(name)
);

/// Reads values with `DeserializeSeed::deserialize`.
#[derive(Clone, Copy)]
pub struct Reader<'r> {
    pub rest: &'r [u8],
    /// Of all that it has read.
    pub signature: u64,
}

impl Reader<'_> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, kind: Kind) -> Outcome<[u8; N]> {
        let bytes = self.rest.get(..N).and_then(|bytes| bytes.try_into().ok()).ok_or(Declined)?;
        (self.rest, self.signature) = (&self.rest[N..], then(self.signature, kind as u64));
        Ok(bytes)
    }
}

macro_rules! read {
    ($($method:ident $visit:ident $number:ty, $kind:ident;)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
            visitor.$visit(<$number>::from_le_bytes(self.take(Kind::$kind)?))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Reader<'_> {
    type Error = Declined;

    read! {
        deserialize_u8 visit_u8 u8, U8; deserialize_u16 visit_u16 u16, U16; deserialize_u32 visit_u32 u32, U32;
        deserialize_i8 visit_i8 i8, I8; deserialize_i16 visit_i16 i16, I16; deserialize_i32 visit_i32 i32, I32;
        deserialize_u64 visit_u64 u64, U64; deserialize_u128 visit_u128 u128, U128; deserialize_f32 visit_f32 f32, F32;
        deserialize_i64 visit_i64 i64, I64; deserialize_i128 visit_i128 i128, I128; deserialize_f64 visit_f64 f64, F64;
    }

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Outcome<V::Value> {
        Err(Declined)
    }

    serde::forward_to_deserialize_any!(char str string bytes byte_buf option unit unit_struct seq map enum identifier ignored_any);

    #[inline(always)]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Outcome<V::Value> {
        match self.take(Kind::Bool)? {
            [flag @ (0 | 1)] => visitor.visit_bool(flag == 1),
            _ => Err(Declined),
        }
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Outcome<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    #[inline(always)]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Outcome<V::Value> {
        // Starting afresh keeps the signature a constant, and the cursor in registers, if this is not inlined.
        let mut fields = Reader { rest: self.rest, signature: 0 };
        let value = visitor.visit_seq(Fields(&mut fields, len));
        (self.rest, self.signature) = (fields.rest, then(self.signature, fields.signature));
        value
    }

    #[inline(always)]
    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &'static str, len: usize, visitor: V) -> Outcome<V::Value> {
        self.deserialize_tuple(len, visitor)
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: &'static [&str], visitor: V) -> Outcome<V::Value> {
        self.deserialize_tuple(names.len(), visitor)
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        false
    }
}

/// With how many are left.
struct Fields<'f, 'r>(&'f mut Reader<'r>, usize);

impl<'de> de::SeqAccess<'de> for Fields<'_, '_> {
    type Error = Declined;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let Some(left) = self.1.checked_sub(1) else { return Ok(None) };
        self.1 = left;
        seed.deserialize(&mut *self.0).map(Some)
    }
}
