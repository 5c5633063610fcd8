//! The deserialiser. Its input is a private copy, but the other side chose every byte.

use alloc::string::String;
use core::mem::size_of;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Visitor};

use super::{bulk, with_field, WireError, DEPTH_LIMIT};
use crate::boundary::clamp;
use crate::error::Failure;

type Read<T> = Result<T, WireError>;

const SKIPPED_FIELD: &str = "its fields differ between writing and reading; \
    remove `skip_serializing`, `skip_serializing_if`, `skip_deserializing` and one-way renames, or use `skip`";

/// Decodes `bytes` as one whole value.
#[inline]
pub fn decode<'de, T: Deserialize<'de>>(bytes: &'de [u8], limit: usize) -> Result<T, Failure> {
    let mut reader = Reader::new(bytes, limit);
    reader.value().and_then(|value| reader.finish().map(|()| value)).map_err(|error| *error.0)
}

/// Reads values off the front of a message.
pub struct Reader<'de> {
    rest: &'de [u8],
    depth: u32,
    /// Memory of the decoded elements so far. One byte of `None` can stand for a large element.
    grown: usize,
    limit: usize,
}

impl<'de> Reader<'de> {
    /// Reads `bytes`. The elements of its collections may take `limit` bytes of memory in all.
    #[inline(always)]
    pub fn new(bytes: &'de [u8], limit: usize) -> Self {
        Self { rest: bytes, depth: 0, grown: 0, limit }
    }

    /// Reads the next value.
    #[inline(always)]
    pub fn value<T: Deserialize<'de>>(&mut self) -> Read<T> {
        T::deserialize(self)
    }

    /// Whether every byte has been read.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// Fails if bytes are left over.
    #[inline(always)]
    pub fn finish(&self) -> Read<()> {
        self.is_empty().then_some(()).ok_or_else(|| WireError::new("bytes are left over after it"))
    }

    /// Reads a count, and then that many elements of `size` bytes.
    #[inline(always)]
    pub fn counted(&mut self, size: usize) -> Read<&'de [u8]> {
        let len = u32::from_le_bytes(self.array()?) as usize * size;
        self.take(len)
    }

    /// The bytes not yet read.
    #[inline(always)]
    pub fn rest(&self) -> &'de [u8] {
        self.rest
    }

    /// Reads `len` bytes as they are.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Read<&'de [u8]> {
        if len > self.rest.len() {
            return Err(cut_short());
        }
        let (taken, rest) = self.rest.split_at(clamp(len, self.rest.len()));
        self.rest = rest;
        Ok(taken)
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        let bytes = self.rest.get(..N).ok_or_else(cut_short)?;
        self.rest = &self.rest[N..];
        Ok(bytes.try_into().expect("the slice has N bytes"))
    }

    #[inline(always)]
    fn flag(&mut self) -> Read<bool> {
        match self.array()? {
            [0] => Ok(false),
            [1] => Ok(true),
            _ => Err(WireError::new("a flag is neither 0 nor 1")),
        }
    }

    #[inline]
    fn text(&mut self) -> Read<&'de str> {
        core::str::from_utf8(self.counted(1)?).map_err(|_| WireError::new("a string is not UTF-8"))
    }

    #[inline(always)]
    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        if self.depth == DEPTH_LIMIT {
            return Err(WireError::too_deep());
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    #[inline(always)]
    fn fields<V: Visitor<'de>>(&mut self, declared: usize, visitor: V) -> Read<V::Value> {
        let [written] = self.array()?;
        self.deeper(|reader| {
            // `declared` counts aliases too, so only the fields really read can be compared.
            let mut fields = Tuple { reader, left: declared };
            match (visitor.visit_seq(&mut fields), declared - fields.left) {
                (Ok(value), read) if read as u8 == written => Ok(value),
                (Err(error), read) if read <= written.into() => Err(error),
                _ => Err(WireError::new(SKIPPED_FIELD)),
            }
        })
    }

    #[inline(always)]
    fn named_fields<V: Visitor<'de>>(&mut self, names: &[&str], visitor: V) -> Read<V::Value> {
        let has_aliases = self.rest.first().is_some_and(|&count| usize::from(count) != names.len());
        let (value, check) = (self.fields(names.len(), visitor)?, u16::from_le_bytes(self.array()?));
        if !has_aliases && check != names.iter().fold(0, |check, name| with_field(check, name)) {
            return Err(WireError::new(SKIPPED_FIELD));
        }
        Ok(value)
    }

    #[inline(always)]
    fn collection<T>(&mut self, visit: impl FnOnce(&mut Elements<'_, 'de>) -> Read<T>) -> Read<T> {
        let left = u32::from_le_bytes(self.array()?) as usize;
        if left > self.rest.len() {
            return Err(cut_short());
        }
        let left = clamp(left, self.rest.len());
        self.deeper(|reader| {
            let mut elements = Elements { reader, left };
            let value = visit(&mut elements)?;
            (elements.left == 0).then_some(value).ok_or_else(|| WireError::new("a collection has too many elements"))
        })
    }

    #[inline(always)]
    fn charged<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.grown += size_of::<S::Value>();
        if self.grown > self.limit {
            return Err(Failure::TooLarge { size: self.grown as u64, limit: self.limit as u64 }.into());
        }
        seed.deserialize(self)
    }
}

#[cold]
fn cut_short() -> WireError {
    WireError::new("it is longer than its message")
}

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
        if self.flag()? {
            self.deeper(|reader| visitor.visit_some(reader))
        } else {
            visitor.visit_none()
        }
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
        let name = names.iter().find(|name| name.as_bytes() == written);
        let name = name.ok_or_else(|| WireError::new("an enum has no such variant"))?;
        visitor.visit_enum(Variant { reader: self, name })
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Tuple<'r, 'de> {
    reader: &'r mut Reader<'de>,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Tuple<'_, 'de> {
    type Error = WireError;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.reader).map(Some)
    }
}

struct Elements<'r, 'de> {
    reader: &'r mut Reader<'de>,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Elements<'_, 'de> {
    type Error = WireError;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        let before = self.reader.rest.len();
        let element = self.reader.charged(seed)?;
        if self.reader.rest.len() == before {
            self.reader.array::<1>()?;
        }
        Ok(Some(element))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> de::MapAccess<'de> for Elements<'_, 'de> {
    type Error = WireError;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.reader.charged(seed)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

struct Variant<'r, 'de> {
    reader: &'r mut Reader<'de>,
    name: &'static str,
}

impl<'de> de::EnumAccess<'de> for Variant<'_, 'de> {
    type Error = WireError;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<(S::Value, Self)> {
        Ok((seed.deserialize(BorrowedStrDeserializer::<WireError>::new(self.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, 'de> {
    type Error = WireError;

    #[inline]
    fn unit_variant(self) -> Read<()> {
        Ok(())
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        self.reader.deeper(|reader| seed.deserialize(reader))
    }

    #[inline]
    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Read<V::Value> {
        self.reader.fields(len, visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(self, names: &'static [&str], visitor: V) -> Read<V::Value> {
        self.reader.named_fields(names, visitor)
    }
}
