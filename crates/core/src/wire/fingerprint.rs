//! A hash of an interface, down to the fields and variants of every type that it carries.
//!
//! A type shows its shape only by deserialising, and one pass can look into one field or variant. So each pass
//! follows a path of choices to one node, records that node, and stops. Nothing has to be a valid value, except
//! the tuple elements in front of the chosen one.

use alloc::vec;
use alloc::vec::Vec;
use core::any::TypeId;
use core::fmt::{self, Display};

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Visitor};

use super::sample::Sample;
use super::DEPTH_LIMIT;

/// FNV-1a, 64 bits. It catches halves built from different sources; it is no defence against a peer.
pub struct Fingerprint {
    hash: u64,
    /// Named types already recorded, so that recursion ends and shared types cost one visit.
    seen: Vec<TypeId>,
    /// How many parts the node just recorded has.
    parts: usize,
}

impl Default for Fingerprint {
    fn default() -> Self {
        Self { hash: 0xcbf2_9ce4_8422_2325, seen: Vec::new(), parts: 0 }
    }
}

impl Fingerprint {
    /// Adds a name.
    pub fn text(&mut self, text: &str) {
        text.bytes().for_each(|byte| self.number(byte.into()));
        self.number(text.len());
    }

    /// Adds the shape of `T`.
    pub fn shape<'de, T: Deserialize<'de>>(&mut self) {
        self.explore(&|tracer| drop(T::deserialize(tracer)));
    }

    /// The hash so far.
    pub fn finish(&self) -> u64 {
        self.hash
    }

    fn number(&mut self, number: usize) {
        self.hash = (self.hash ^ number as u64).wrapping_mul(0x100_0000_01b3);
    }

    fn explore(&mut self, pass: &dyn Fn(Tracer<'_>)) {
        let mut paths = vec![Vec::new()];
        while let Some(path) = paths.pop() {
            self.parts = 0;
            self.number(path.len());
            pass(Tracer { print: self, path: &path });
            if path.len() < DEPTH_LIMIT as usize {
                paths.extend((0..self.parts).map(|part| [&path[..], &[part]].concat()));
            }
        }
    }
}

/// Ends a pass.
#[derive(Debug)]
pub struct Stop;

impl Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the shape has been seen")
    }
}

impl de::StdError for Stop {}

impl de::Error for Stop {
    #[inline]
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

struct Tracer<'a> {
    print: &'a mut Fingerprint,
    path: &'a [usize],
}

impl<'a> Tracer<'a> {
    /// Records this node if the path ends here, else goes on to the chosen part.
    fn node(self, kind: &str, parts: usize, names: &[&str], identity: Option<TypeId>) -> Result<Part<'a>, Stop> {
        let Self { print, path } = self;
        if let Some((&index, path)) = path.split_first() {
            return Ok(Part { index, tracer: Some(Tracer { print, path }), name: "" });
        }
        print.text(kind);
        if let Some(earlier) = print.seen.iter().position(|seen| Some(*seen) == identity) {
            print.number(earlier);
            return Err(Stop);
        }
        print.seen.extend(identity);
        names.iter().for_each(|name| print.text(name));
        print.number(parts);
        print.parts = parts;
        Err(Stop)
    }

    fn named<V>(self, kind: &str, names: &'static [&'static str]) -> Result<Part<'a>, Stop> {
        let part = self.node(kind, names.len(), names, Some(typeid::of::<V>()))?;
        Ok(Part { name: names.get(part.index).ok_or(Stop)?, ..part })
    }
}

macro_rules! leaves {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Stop> {
            self.node(stringify!($method), 0, &[], None).and(Err(Stop))
        }
    )*};
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Stop;

    leaves! {
        deserialize_any deserialize_bool deserialize_char deserialize_str deserialize_bytes deserialize_unit
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 deserialize_f32
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 deserialize_f64
        deserialize_string deserialize_byte_buf
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_some(self.node("option", 1, &[], None)?.take()?)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, name: &'static str, _: V) -> Result<V::Value, Stop> {
        self.node(name, 0, &[], None).and(Err(Stop))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self.node(name, 1, &[], Some(typeid::of::<V>()))?.take()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        // `transparent` types recurse through a collection without ever naming themselves.
        visitor.visit_seq(self.node("sequence", 1, &[], Some(typeid::of::<V>()))?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_map(Entry(self.node("map", 2, &[], Some(typeid::of::<V>()))?))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        // serde's own tuples stop at 32. A longer one is an array, whose first elements tell all.
        let kind = alloc::format!("tuple of {len}");
        visitor.visit_seq(self.node(&kind, len.min(32), &[], Some(typeid::of::<V>()))?)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.node(name, len, &[], Some(typeid::of::<V>()))?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_map(self.named::<V>(name, fields)?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_enum(self.named::<V>(name, variants)?)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The element, field or variant that the path chose.
struct Part<'a> {
    index: usize,
    name: &'static str,
    tracer: Option<Tracer<'a>>,
}

impl<'a> Part<'a> {
    fn take(&mut self) -> Result<Tracer<'a>, Stop> {
        self.tracer.take().ok_or(Stop)
    }
}

impl<'de> de::SeqAccess<'de> for Part<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        let Some(index) = self.index.checked_sub(1) else { return seed.deserialize(self.take()?).map(Some) };
        self.index = index;
        seed.deserialize(Sample::default()).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Part<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        seed.deserialize(BorrowedStrDeserializer::new(self.name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self.take()?)
    }
}

impl<'de, 'a> de::EnumAccess<'de> for Part<'a> {
    type Error = Stop;
    type Variant = Tracer<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> Result<(S::Value, Tracer<'a>), Stop> {
        Ok((seed.deserialize(BorrowedStrDeserializer::new(self.name))?, self.take()?))
    }
}

/// A map's key is part 0, and its value part 1.
struct Entry<'a>(Part<'a>);

impl<'de> de::MapAccess<'de> for Entry<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        de::SeqAccess::next_element_seed(&mut self.0, seed)
    }

    /// Maps ask for whole entries, which lets this reach the value without making a key up.
    fn next_entry_seed<K, V>(&mut self, key: K, value: V) -> Result<Option<(K::Value, V::Value)>, Stop>
    where
        K: DeserializeSeed<'de>,
        V: DeserializeSeed<'de>,
    {
        let tracer = self.0.take()?;
        if self.0.index == 0 { key.deserialize(tracer).map(drop) } else { value.deserialize(tracer).map(drop) }
            .and(Err(Stop))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self.0.take()?)
    }
}

impl<'de> de::VariantAccess<'de> for Tracer<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.node("unit variant", 0, &[], None).and(Err(Stop))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple_struct("tuple variant", len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_struct("struct variant", fields, visitor)
    }
}

#[cfg(test)]
mod tests;
