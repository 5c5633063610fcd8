//! The deserialiser: how each of serde's types is read.

use alloc::string::String;

use serde::de::{self, Visitor};

use super::access::{Tuple, Variant};
use super::reader::{Read, Reader};
use super::{bulk, WireError};
use crate::error::Failure;

macro_rules! numbers {
    ($($method:ident $visit:ident $number:ty),*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            visitor.$visit(<$number>::from_le_bytes(self.array()?))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Reader<'de> {
    type Error = WireError;

    numbers! {
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128, deserialize_i8 visit_i8 i8,
        deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
        deserialize_i128 visit_i128 i128, deserialize_f32 visit_f32 f32, deserialize_f64 visit_f64 f64
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Read<V::Value> {
        Err(WireError::new(
            "its type needs a self-describing format, as `untagged` and `tag` enums and JSON values do; use a plain enum",
        ))
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, _: V) -> Read<V::Value> {
        Err(WireError::new("its type finds fields by name, as `flatten` and `tag` do; use a plain field or enum"))
    }

    serde::forward_to_deserialize_any!(ignored_any);

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_bool(self.flag()?)
    }

    #[inline]
    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let code = u32::from_le_bytes(self.array()?);
        visitor.visit_char(char::from_u32(code).ok_or_else(|| WireError::new("a char is out of range"))?)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_borrowed_str(self.text()?)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let (text, mut owned) = (self.text()?, String::new());
        owned.try_reserve_exact(text.len()).map_err(|_| Failure::NoMemory { size: text.len() as u64 })?;
        visitor.visit_string(owned + text)
    }

    #[inline]
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_borrowed_bytes(self.counted(1)?)
    }

    #[inline]
    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_byte_buf(self.value()?)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.sized(|reader| match reader.flag()? {
            true => reader.deeper(|reader| visitor.visit_some(reader)),
            false => visitor.visit_none(),
        })
    }

    #[inline]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        self.deeper(|reader| visitor.visit_newtype_struct(reader))
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        bulk::read_vector::<V>(self).unwrap_or_else(|| self.collection(|elements| visitor.visit_seq(elements)))
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.collection(|entries| visitor.visit_map(entries))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Read<V::Value> {
        self.deeper(|reader| visitor.visit_seq(Tuple { reader, left: len }))
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &'static str, len: usize, visitor: V) -> Read<V::Value> {
        self.fields(len, visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&str],
        visitor: V,
    ) -> Read<V::Value> {
        self.named_fields(names, visitor)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(self, _: &'static str, names: &'static [&str], visitor: V) -> Read<V::Value> {
        let [len] = self.array()?;
        let written = self.take(len.into())?;
        // Names are short, and `==` would call `memcmp`.
        let name = names.iter().find(|name| name.len() == written.len() && name.bytes().eq(written.iter().copied()));
        let name = name.ok_or_else(|| WireError::new("an enum has no such variant"))?;
        self.sized(|reader| visitor.visit_enum(Variant { reader, name }))
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}
