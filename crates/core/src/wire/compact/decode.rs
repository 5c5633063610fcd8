//! Reads the compact form, and fails if a type asks for something other than its schema has.

use alloc::string::String;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Visitor};

use super::{FEW_VARIANTS, may_be_flat};
use crate::boundary::clamp;
use crate::wire::bulk::{self, Plain};
use crate::wire::collections::{self, Form, Parts};
use crate::wire::described;
use crate::wire::error::{Done, Read, WireError};
use crate::wire::input::{Input, Take};
use crate::wire::schema::{COMPACT, DESCRIBED, Kind, Node, RENUMBERED};

/// A node is the form of what it stands for.
impl<'de> Form<'de> for &Node {
    const IS_COMPACT: bool = true;

    /// The usual types are read here, which saves their impls' calls.
    #[inline(always)]
    fn read<S: DeserializeSeed<'de>>(self, input: &mut Input<'_, 'de>, seed: S) -> Read<S::Value> {
        let is_usual = bulk::is_usual_seed::<S>();
        if let (Some(kind), Some(plain), true) = (Kind::of::<S::Value>(), Plain::scalar(), is_usual) {
            return if self.kind == kind { input.rest.take_plain(plain) } else { read_slowly(self, input, seed) };
        } else if is_usual && bulk::is::<S::Value, String>() && self.kind == Kind::Str {
            let bytes = input.rest.take_counted(1)?;
            return input.copy_in::<String>(bytes.len()).and_then(|()| bulk::from_content::<S>(bytes));
        } else if self.kind >= Kind::Choice || bulk::is::<S::Value, String>() {
            return read_slowly(self, input, seed);
        }
        match self.plain().filter(|_| may_be_flat::<S::Value>() && is_usual) {
            Some(plain) => input.rest.take_plain(plain),
            None => seed.deserialize(Decoder { input, node: self }),
        }
    }

    #[inline(always)]
    fn plain<T>(self) -> Option<Plain<T>> {
        self.flat.as_ref()?.plain()
    }
}

#[inline(never)]
fn read_slowly<'de, S: DeserializeSeed<'de>>(node: &Node, input: &mut Input<'_, 'de>, seed: S) -> Read<S::Value> {
    let (mut node, outer) = (node, input.depth);
    let value = loop {
        match node.kind {
            Kind::Choice => {
                let [form] = input.rest.take_array()?;
                if form != COMPACT && input.nodes[node.first as usize].kind != Kind::Any {
                    // The writer has strayed from the schema, so it may not mean what the reader takes it to.
                    input.is_unsure = true;
                }
                match form {
                    COMPACT | RENUMBERED => {}
                    DESCRIBED => {
                        input.fell_back = true;
                        break described::read(input, seed);
                    }
                    _ => return Err(WireError::new("a value has an unknown form")),
                }
            }
            Kind::Any => break described::read(input, seed),
            Kind::Boxed => input.charge_box(node.size as usize)?,
            Kind::Recursion => input.depth = input.check_stack(0).and_then(|()| input.depth.nested())?,
            _ => break seed.deserialize(Decoder { input, node }),
        }
        node = &input.nodes[node.first as usize];
    };
    input.depth = outer;
    value
}

/// It has two words, and so is passed in registers.
struct Decoder<'d, 'i, 'de> {
    input: &'d mut Input<'i, 'de>,
    node: &'d Node,
}

impl<'i, 'de> Decoder<'_, 'i, 'de> {
    #[inline(always)]
    fn leaf(&self, kind: Kind) -> Done {
        (self.node.kind == kind).then_some(()).ok_or_else(WireError::off_schema)
    }

    #[inline(always)]
    fn only_part(&self, kind: Kind) -> Read<&'i Node> {
        self.node.expect_one(kind, self.input.nodes)
    }

    #[inline(always)]
    fn counted<T>(&mut self, kind: Kind) -> Read<&'de [u8]> {
        let bytes = self.leaf(kind).and_then(|()| self.input.rest.take_counted(1))?;
        self.input.copy_in::<T>(bytes.len()).map(|()| bytes)
    }

    /// Goes on to the variant that was written.
    #[inline(always)]
    fn variant(self) -> Read<Self> {
        let variants = self.node.expect(Kind::Enum, self.input.nodes)?;
        let index = match variants.len() <= FEW_VARIANTS {
            true => usize::from(u8::from_le_bytes(self.input.rest.take_array()?)),
            false => u32::from_le_bytes(self.input.rest.take_array()?) as usize,
        };
        if index >= variants.len() {
            return Err(WireError::new("an enum has no such variant"));
        }
        Ok(Decoder { input: self.input, node: &variants[clamp(index, variants.len() - 1)] })
    }

    #[inline(always)]
    fn fields<V: Visitor<'de>>(self, (parts, mask): (&[Node], usize), len: usize, visitor: V) -> Read<V::Value> {
        visitor.visit_seq(Fields { input: self.input, parts, mask, len, read: 0 })
    }
}

/// Has a visitor read the content of an option or a newtype, for which serde offers no seed.
struct Wrapped<V, const IS_OPTION: bool>(V);

impl<'de, V: Visitor<'de>, const IS_OPTION: bool> DeserializeSeed<'de> for Wrapped<V, IS_OPTION> {
    type Value = V::Value;

    #[inline(always)]
    fn deserialize<D: de::Deserializer<'de>>(self, content: D) -> Result<V::Value, D::Error> {
        if IS_OPTION { self.0.visit_some(content) } else { self.0.visit_newtype_struct(content) }
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $number:ty, $kind:ident;)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
            self.leaf(Kind::$kind)?;
            visitor.$visit(<$number>::from_le_bytes(self.input.rest.take_array()?))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Decoder<'_, '_, 'de> {
    type Error = WireError;

    numbers! {
        deserialize_u8 visit_u8 u8, U8; deserialize_u16 visit_u16 u16, U16; deserialize_u32 visit_u32 u32, U32;
        deserialize_i8 visit_i8 i8, I8; deserialize_i16 visit_i16 i16, I16; deserialize_i32 visit_i32 i32, I32;
        deserialize_u64 visit_u64 u64, U64; deserialize_u128 visit_u128 u128, U128; deserialize_f32 visit_f32 f32, F32;
        deserialize_i64 visit_i64 i64, I64; deserialize_i128 visit_i128 i128, I128; deserialize_f64 visit_f64 f64, F64;
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Read<V::Value> {
        Err(WireError::off_schema())
    }

    serde::forward_to_deserialize_any!(ignored_any);

    /// An enum with `tag` and `content` writes its tag as a unit variant, and reads it as this.
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let variant = self.variant()?;
        variant.leaf(Kind::Unit).and_then(|()| visitor.visit_borrowed_str(variant.node.names[0]))
    }

    #[inline(always)]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.leaf(Kind::Bool)?;
        visitor.visit_bool(self.input.rest.take_flag()?)
    }

    #[inline]
    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.leaf(Kind::Char)?;
        let code = u32::from_le_bytes(self.input.rest.take_array()?);
        visitor.visit_char(char::from_u32(code).ok_or_else(|| WireError::new("a char is out of range"))?)
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        visitor.visit_borrowed_str(bulk::text(self.counted::<V::Value>(Kind::Str)?)?)
    }

    #[inline(always)]
    fn deserialize_string<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        visitor.visit_string(bulk::owned(bulk::text(self.counted::<V::Value>(Kind::Str)?)?)?)
    }

    #[inline]
    fn deserialize_bytes<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        visitor.visit_borrowed_bytes(self.counted::<V::Value>(Kind::Bytes)?)
    }

    #[inline]
    fn deserialize_byte_buf<V: Visitor<'de>>(mut self, visitor: V) -> Read<V::Value> {
        visitor.visit_byte_buf(Plain::BYTE.vector(self.counted::<V::Value>(Kind::Bytes)?)?)
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let node = self.only_part(Kind::Option)?;
        match self.input.rest.take_flag()? {
            true => node.read(self.input, Wrapped::<V, true>(visitor)),
            false => visitor.visit_none(),
        }
    }

    #[inline(always)]
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.leaf(Kind::Unit)?;
        visitor.visit_unit()
    }

    #[inline(always)]
    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        self.deserialize_unit(visitor)
    }

    #[inline(always)]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Read<V::Value> {
        let node = self.only_part(Kind::Newtype)?;
        node.read(self.input, Wrapped::<V, false>(visitor))
    }

    #[inline(always)]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let element = self.only_part(Kind::Sequence)?;
        let parts = Parts { count: self.input.rest.take_count()?, are_collected: true };
        collections::sequence(self.input, parts, element, visitor)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        let nodes = self.node.expect(Kind::Map, self.input.nodes)?;
        let parts = Parts { count: self.input.rest.take_count()?, are_collected: true };
        collections::map(self.input, parts, [&nodes[0], &nodes[1]], visitor)
    }

    #[inline(always)]
    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Read<V::Value> {
        let parts = self.node.expect_tuple(len, self.input.nodes)?;
        self.fields(parts, len, visitor)
    }

    #[inline(always)]
    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &'static str, len: usize, visitor: V) -> Read<V::Value> {
        self.deserialize_tuple(len, visitor)
    }

    /// The schema counts the fields, as `names` has their aliases too.
    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &'static [&str], visitor: V) -> Read<V::Value> {
        let parts = self.node.expect(Kind::Struct, self.input.nodes)?;
        self.fields((parts, usize::MAX), parts.len(), visitor)
    }

    #[inline(always)]
    fn deserialize_enum<V: Visitor<'de>>(self, _: &'static str, _: &'static [&str], visitor: V) -> Read<V::Value> {
        visitor.visit_enum(self.variant()?)
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        false
    }
}

/// For a decoder at a variant.
impl<'de> de::EnumAccess<'de> for Decoder<'_, '_, 'de> {
    type Error = WireError;
    type Variant = Self;

    #[inline(always)]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<(S::Value, Self)> {
        Ok((seed.deserialize(BorrowedStrDeserializer::<WireError>::new(self.node.names[0]))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Decoder<'_, '_, 'de> {
    type Error = WireError;

    #[inline(always)]
    fn unit_variant(self) -> Done {
        self.leaf(Kind::Unit)
    }

    #[inline(always)]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        let node = self.only_part(Kind::Newtype)?;
        node.read(self.input, seed)
    }

    #[inline(always)]
    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Read<V::Value> {
        de::Deserializer::deserialize_tuple(self, len, visitor)
    }

    #[inline(always)]
    fn struct_variant<V: Visitor<'de>>(self, names: &'static [&str], visitor: V) -> Read<V::Value> {
        de::Deserializer::deserialize_struct(self, "", names, visitor)
    }
}

/// A tuple or a struct.
struct Fields<'f, 'i, 'de, 'n> {
    input: &'f mut Input<'i, 'de>,
    parts: &'n [Node],
    /// See [`Node::expect_tuple`].
    mask: usize,
    len: usize,
    read: usize,
}

impl Drop for Fields<'_, '_, '_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.input.note_unread(self.len - self.read);
    }
}

impl<'de> de::SeqAccess<'de> for Fields<'_, '_, 'de, '_> {
    type Error = WireError;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some(node) = self.parts.get(self.read & self.mask).filter(|_| self.read < self.len) else {
            return Ok(None);
        };
        self.read += 1;
        node.read(self.input, seed).map(Some)
    }

    #[inline(always)]
    fn next_element<T: de::Deserialize<'de>>(&mut self) -> Read<Option<T>> {
        self.next_element_seed(core::marker::PhantomData)
    }

    #[inline(always)]
    fn size_hint(&self) -> Option<usize> {
        Some(self.len - self.read)
    }
}
