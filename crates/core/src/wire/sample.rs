//! Makes a small value of any type, so that the fingerprint can get past it to the next element of a tuple.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::fingerprint::Stop;

/// Numbers are 1, which `NonZero` types accept, and collections are empty.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    depth: usize,
    /// How many enums this value is inside.
    enums: usize,
}

impl Sample {
    fn deeper(self) -> Result<Self, Stop> {
        (self.depth < 32).then_some(Self { depth: self.depth + 1, ..self }).ok_or(Stop)
    }

    fn repeated(self, left: usize) -> Result<Repeat, Stop> {
        Ok(Repeat { sample: self.deeper()?, left })
    }
}

macro_rules! constants {
    ($($($method:ident)* => $visit:ident($($value:expr)?);)*) => {$(constants!(@each $visit ($($value)?) $($method)*);)*};
    (@each $visit:ident $value:tt $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            visitor.$visit $value
        }
    )*};
}

impl<'de> Deserializer<'de> for Sample {
    type Error = Stop;

    constants! {
        deserialize_any => visit_u8(1);
        deserialize_f32 deserialize_f64 => visit_f32(1.0);
        deserialize_bool => visit_bool(false);
        deserialize_char => visit_char('a');
        deserialize_str deserialize_string => visit_borrowed_str("");
        deserialize_bytes deserialize_byte_buf => visit_borrowed_bytes(&[]);
        deserialize_option => visit_none();
        deserialize_unit => visit_unit();
        deserialize_seq => visit_seq(de::value::SeqDeserializer::new(core::iter::empty::<()>()));
        deserialize_map => visit_map(de::value::MapDeserializer::new(core::iter::empty::<((), ())>()));
    }

    serde::forward_to_deserialize_any!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 identifier ignored_any);

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self.deeper()?)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.repeated(len)?)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(names.len(), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        // A different variant each time round finds the way out of a recursive enum.
        let name = names.get(self.enums % names.len().max(1)).ok_or(Stop)?;
        visitor.visit_enum(Variant { sample: Self { enums: self.enums + 1, ..self }, name })
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Repeat {
    sample: Sample,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Repeat {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(self.sample).map(Some)
    }
}

struct Variant {
    sample: Sample,
    name: &'static str,
}

impl<'de> de::EnumAccess<'de> for Variant {
    type Error = Stop;
    type Variant = Sample;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Sample), Stop> {
        Ok((seed.deserialize(BorrowedStrDeserializer::new(self.name))?, self.sample))
    }
}

impl<'de> de::VariantAccess<'de> for Sample {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self.deeper()?)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: &'static [&str], visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(names.len(), visitor)
    }
}
