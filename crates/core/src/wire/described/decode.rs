//! Reads the described form.
//!
//! A type may get something other than it asked for, or skip what it does not know. That is right for some types and
//! loses data for others, so it raises a doubt, which [`crate::wire::value`] settles.

use alloc::string::ToString;
use core::any::type_name;
use core::mem::size_of;

use serde::de::value::U8Deserializer;
use serde::de::{self, Deserialize, DeserializeSeed, IntoDeserializer, Visitor};

use super::place::{BUFFERED_MAP, Place, owner};
use super::{tag, take_content};
use crate::wire::budget::room_in;
use crate::wire::bulk::{self, Plain};
use crate::wire::collections::{self, Form, Parts, is_buffer};
use crate::wire::error::{Done, Read, WireError};
use crate::wire::input::{Input, Take};

/// Bytes up to this length are buffered as numbers, which every type accepts that can be read from JSON.
const BUFFERED_AS_NUMBERS: usize = 4 << 10;

/// Reads a value where the compact form has left off.
#[inline(never)]
pub fn read<'de, S: DeserializeSeed<'de>>(input: &mut Input<'_, 'de>, seed: S) -> Read<S::Value> {
    input.watch_stack();
    input.check_stack(0)?;
    Place { depth: input.depth, owner: 0, buffered: 0, is_key: false }.read(input, seed)
}

impl<'de> Form<'de> for Place {
    #[inline(always)]
    fn read<S: DeserializeSeed<'de>>(self, input: &mut Input<'_, 'de>, seed: S) -> Read<S::Value> {
        if is_buffer::<S>() {
            return seed.deserialize(Decoder { input, place: self, room: u32::MAX });
        }
        let (place, before) = (Self { owner: owner::<S::Value>(input), buffered: 0, ..self }, input.buffered);
        let mut value = seed.deserialize(Decoder { input, place, room: room_in::<S::Value>() });
        if input.doubt.is_some() || value.is_err() {
            settle(input, before, type_name::<S::Value>(), value.as_mut().err());
        }
        value
    }

    #[inline(always)]
    fn plain<T>(self) -> Option<Plain<T>> {
        None
    }
}

/// After a value of the type `name`: gives back what serde's buffers have taken since `before`, and names the type
/// in a doubt or an error, if it is one that a user would look for.
#[inline(never)]
fn settle(input: &mut Input<'_, '_>, before: usize, name: &'static str, error: Option<&mut WireError>) {
    input.budget.refund(core::mem::replace(&mut input.buffered, before) - before);
    let is_foreign = || ["serde::", "serde_core::", "alloc::string::"].iter().any(|path| name.starts_with(path));
    if (input.doubt == Some("") || error.is_some()) && name.contains("::") && !name.contains("::__") && !is_foreign() {
        input.doubt = input.doubt.map(|known| if known.is_empty() { name } else { known });
        error.into_iter().for_each(|error| error.name(name));
    }
}

/// An element of a sequence of bytes.
#[derive(Clone, Copy)]
struct Byte;

impl<'de> Form<'de> for Byte {
    #[inline]
    fn read<S: DeserializeSeed<'de>>(self, input: &mut Input<'_, 'de>, seed: S) -> Read<S::Value> {
        let [byte] = input.rest.take_array()?;
        input.place::<S::Value>(room_in::<S::Value>())?;
        seed.deserialize(U8Deserializer::new(byte))
    }

    #[inline(always)]
    fn plain<T>(self) -> Option<Plain<T>> {
        Plain::scalar().filter(|_| bulk::is::<T, u8>())
    }
}

struct Decoder<'d, 'i, 'de> {
    input: &'d mut Input<'i, 'de>,
    place: Place,
    /// See [`room_in`].
    room: u32,
}

impl<'de> Decoder<'_, '_, 'de> {
    #[inline(always)]
    fn peek(&self) -> Option<u8> {
        self.input.rest.first().copied()
    }

    #[inline(always)]
    fn doubt(&mut self) {
        self.input.doubt.get_or_insert("");
    }

    /// Takes the tag, and charges for the value that `V` makes.
    #[inline(always)]
    fn start<V: Visitor<'de>>(&mut self) -> Read<u8> {
        match is_buffer::<V>() {
            true => self.place.charge_buffered(self.input, 1)?,
            false => self.input.place::<V::Value>(self.room)?,
        }
        self.input.rest.take_array().map(|[tag]| tag)
    }

    /// Has the visitor read the content of an option or a newtype.
    #[inline(always)]
    fn wrapped<V: Visitor<'de>>(self, visit: impl FnOnce(Self) -> Read<V::Value>) -> Read<V::Value> {
        self.input.place::<V::Value>(self.room)?;
        let owner = if is_buffer::<V>() { self.place.owner } else { owner::<V::Value>(self.input) };
        let place = Place {
            is_key: self.place.is_key,
            owner,
            ..self.place.inside::<V>(self.input, self.place.depth.wrapped()?)?
        };
        visit(Self { place, room: room_in::<V::Value>(), ..self })
    }

    #[inline(always)]
    fn text<T>(&mut self, tag: u8) -> Read<&'de str> {
        let text = bulk::text(take_content(&mut self.input.rest, tag)?)?;
        self.input.copy_in::<T>(text.len()).map(|()| text)
    }

    #[inline(always)]
    fn is_at_string(&self) -> bool {
        matches!(self.peek(), Some(tag::STRING | tag::SHORT_STRING..))
    }

    /// Shows the visitor what is there. It has room for so many parts in its own value, and collects any more.
    fn any<V: Visitor<'de>>(mut self, fields: usize, visitor: V) -> Read<V::Value> {
        if let [tag::SOME, next, ..] = *self.input.rest {
            self.input.rest = &self.input.rest[1..];
            if next == tag::NULL || next == tag::SOME {
                return self.wrapped::<V>(|content| visitor.visit_some(content));
            }
        }
        let parts = |count| Parts { count, are_collected: count > fields };
        match self.start::<V>()? {
            tag @ (tag::STRING | tag::SHORT_STRING..) => visitor.visit_borrowed_str(self.text::<V::Value>(tag)?),
            tag::NULL => visitor.visit_unit(),
            tag @ (tag::FALSE | tag::TRUE) => visitor.visit_bool(tag == tag::TRUE),
            tag::F32 => visitor.visit_f32(f32::from_le_bytes(self.input.rest.take_array()?)),
            tag::F64 => visitor.visit_f64(f64::from_le_bytes(self.input.rest.take_array()?)),
            tag @ (tag::BYTES | tag::U8_SEQUENCE) => self.bytes_as_sequence(tag, visitor),
            tag::SEQUENCE | tag::TUPLE => {
                let (count, place) =
                    (self.input.rest.take_count()?, self.place.inside::<V>(self.input, self.place.depth.nested()?)?);
                collections::sequence(self.input, parts(count), place, visitor)
            }
            tag::MAP => {
                let (count, place) =
                    (self.input.rest.take_count()?, self.place.inside::<V>(self.input, self.place.depth.nested()?)?);
                if place.buffered > 1 {
                    self.input.budget.charge(BUFFERED_MAP)?;
                }
                collections::map(self.input, parts(count), [Place { is_key: true, ..place }, place], visitor)
            }
            tag => visit_integer(tag, take_content(&mut self.input.rest, tag)?, visitor),
        }
    }

    /// A struct that tracing could not reach may put values in the wrong fields.
    #[inline]
    fn fields<V: Visitor<'de>>(self, len: usize, visitor: V) -> Read<V::Value> {
        self.input.is_unsure |= self.input.schema.has_any;
        // Besides its fields, a struct may have written a tag or a computed one.
        self.any(len + 4, visitor)
    }

    fn bytes_as_sequence<V: Visitor<'de>>(mut self, tag: u8, visitor: V) -> Read<V::Value> {
        let count = self.input.rest.take_count()?;
        if is_buffer::<V>() && tag == tag::BYTES && count > BUFFERED_AS_NUMBERS {
            self.input.copy_in::<V::Value>(count)?;
            return visitor.visit_borrowed_bytes(self.input.rest.take_bytes(count)?);
        } else if is_buffer::<V>() {
            self.place = self.place.inside::<V>(self.input, self.place.depth)?;
            self.place.charge_buffered(self.input, count)?;
        }
        collections::sequence(self.input, Parts { count, are_collected: true }, Byte, visitor)
    }

    /// For a type that asks for a string and finds something else. In JSON, every key is one.
    #[cold]
    fn other_than_string<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        self.doubt();
        let text = match self.peek().filter(|_| self.place.is_key) {
            Some(tag::FALSE | tag::TRUE) => bool::deserialize(self)?.to_string(),
            Some(tag::U8..=tag::U128) => u128::deserialize(self)?.to_string(),
            Some(tag::I8..=tag::I128) => i128::deserialize(self)?.to_string(),
            _ => return de::Deserializer::deserialize_any(self, visitor),
        };
        visitor.visit_string(text)
    }
}

/// Shows an integer as JSON would, whatever its type was.
#[inline(always)]
fn visit_integer<'de, V: Visitor<'de>>(tag: u8, bytes: &[u8], visitor: V) -> Read<V::Value> {
    let is_negative = tag >= tag::I8 && bytes.last().is_some_and(|&last| last >= 0x80);
    let mut wide = [if is_negative { 0xff } else { 0 }; 16];
    match bytes.len() {
        8 => wide[..8].copy_from_slice(&bytes[..8]),
        len => wide[..len].copy_from_slice(bytes),
    }
    match (u128::from_le_bytes(wide), i128::from_le_bytes(wide)) {
        (value, _) if value <= u64::MAX.into() => visitor.visit_u64(value as u64),
        (value, _) if !is_negative => visitor.visit_u128(value),
        (_, value) if value >= i64::MIN.into() => visitor.visit_i64(value as i64),
        (_, value) => visitor.visit_i128(value),
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $number:ty, $tag:ident;)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
            if self.peek() == Some(tag::$tag) {
                self.start::<V>()?;
                return visitor.$visit(<$number>::from_le_bytes(self.input.rest.take_array()?));
            }
            self.doubt();
            if !(self.place.is_key && self.is_at_string()) {
                return self.deserialize_any(visitor);
            }
            let text = self.start::<V>().and_then(|tag| self.text::<V::Value>(tag))?;
            match text.parse() {
                Ok(number) => visitor.$visit(number),
                Err(_) => visitor.visit_borrowed_str(text),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Decoder<'_, '_, 'de> {
    type Error = WireError;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.any(0, visitor)
    }

    numbers! {
        deserialize_u8 visit_u8 u8, U8; deserialize_u16 visit_u16 u16, U16; deserialize_u32 visit_u32 u32, U32;
        deserialize_i8 visit_i8 i8, I8; deserialize_i16 visit_i16 i16, I16; deserialize_i32 visit_i32 i32, I32;
        deserialize_u64 visit_u64 u64, U64; deserialize_u128 visit_u128 u128, U128; deserialize_f32 visit_f32 f32, F32;
        deserialize_i64 visit_i64 i64, I64; deserialize_i128 visit_i128 i128, I128;
    }

    fn deserialize_f64<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        if self.peek() != Some(tag::F32) {
            self.input.is_unsure |= self.peek() != Some(tag::F64);
            return self.deserialize_any(visitor);
        }
        // By way of JSON's text, 0.1 stays 0.1.
        self.doubt();
        let single = f32::deserialize(self)?;
        visitor.visit_f64(single.to_string().parse().unwrap_or(single.into()))
    }

    serde::forward_to_deserialize_any!(bool char unit unit_struct seq map);

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        if !self.is_at_string() {
            return self.other_than_string(visitor);
        }
        let tag = self.start::<V>()?;
        visitor.visit_borrowed_str(self.text::<V::Value>(tag)?)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.deserialize_str(visitor)
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        if self.is_at_string() {
            return self.deserialize_str(visitor);
        }
        self.doubt();
        self.deserialize_any(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        if !(self.is_at_string() || matches!(self.peek(), Some(tag::BYTES | tag::U8_SEQUENCE))) {
            return self.deserialize_any(visitor);
        }
        let tag = self.start::<V>()?;
        let bytes = take_content(&mut self.input.rest, tag)?;
        self.input.copy_in::<V::Value>(bytes.len()).and_then(|()| visitor.visit_borrowed_bytes(bytes))
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        match self.peek() {
            Some(tag::NULL) => return self.start::<V>().and_then(|_| visitor.visit_none()),
            Some(tag::SOME) => self.input.rest = &self.input.rest[1..],
            _ => {}
        }
        self.wrapped::<V>(|content| visitor.visit_some(content))
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Read<V::Value> {
        // serde_json's `RawValue` asks for a newtype, and writes and accepts a map.
        if name == "$serde_json::private::RawValue" {
            return self.deserialize_any(visitor);
        }
        self.wrapped::<V>(|content| visitor.visit_newtype_struct(content))
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Read<V::Value> {
        self.any(len, visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &'static str, len: usize, visitor: V) -> Read<V::Value> {
        self.fields(len, visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, names: &'static [&str], visitor: V) -> Read<V::Value> {
        self.fields(names.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(mut self, _: &'static str, _: &'static [&str], visitor: V) -> Read<V::Value> {
        match self.start::<V>()? {
            tag @ (tag::STRING | tag::SHORT_STRING..) => visitor.visit_enum(self.text::<()>(tag)?.into_deserializer()),
            tag::MAP if self.input.rest.take_count()? == 1 => {
                let owner = size_of::<V::Value>() as u32;
                let place = Place { owner, ..self.place.inside::<V>(self.input, self.place.depth.nested()?)? };
                visitor.visit_enum(Variant(Self { place, room: u32::MAX, ..self }))
            }
            _ => Err(WireError::off_schema()),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        self.doubt();
        self.deserialize_any(visitor)
    }
}

/// A variant with content, whose name comes next.
struct Variant<'d, 'i, 'de>(Decoder<'d, 'i, 'de>);

impl<'de> de::EnumAccess<'de> for Variant<'_, '_, 'de> {
    type Error = WireError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<(S::Value, Self)> {
        Ok((self.0.place.read(self.0.input, seed)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_, '_, 'de> {
    type Error = WireError;

    fn unit_variant(self) -> Done {
        <()>::deserialize(self.0)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        self.0.place.read(self.0.input, seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Read<V::Value> {
        self.0.fields(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: &'static [&str], visitor: V) -> Read<V::Value> {
        self.0.fields(names.len(), visitor)
    }
}
