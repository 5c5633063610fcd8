//! Writes the compact form, and fails if a value strays from its schema.

mod parts;

use alloc::string::String;

use parts::{Collection, Fields};
use serde::ser::{self, Serialize, SerializeSeq};

use super::{FEW_VARIANTS, may_be_flat};
use crate::wire::error::{Done, Read, WireError};
use crate::wire::schema::{COMPACT, DESCRIBED, Depth, Kind, Node, RENUMBERED};
use crate::wire::sink::Sink;
use crate::wire::{bulk, described, fixed};

/// Where a value goes, and its schema's nodes.
pub struct Output<'o> {
    sink: Sink<'o>,
    nodes: &'o [Node],
    depth: Depth,
    /// Whether a choice of form is made without trying the compact one.
    describes: bool,
    /// See [`RENUMBERED`].
    is_renumbered: bool,
}

impl<'o> Output<'o> {
    #[inline(always)]
    pub fn new(sink: Sink<'o>, nodes: &'o [Node], describes: bool) -> Self {
        Self { sink, nodes, depth: Depth::default(), describes, is_renumbered: false }
    }

    /// Writes `value`, which `node` stands for. The usual types are written here, which saves their impls' calls.
    #[inline(always)]
    pub fn write<T: Serialize + ?Sized>(&mut self, node: &'o Node, value: &T) -> Done {
        if let (Some(kind), Some(bytes)) = (Kind::of::<T>(), bulk::scalar(value)) {
            return if node.kind == kind { self.sink.write(bytes) } else { self.write_slowly(node, value) };
        } else if let Some((len, text)) = bulk::content(value).filter(|_| is_text::<T>() && node.kind == Kind::Str) {
            return self.sink.write_counted(len, text);
        } else if node.kind >= Kind::Choice || is_text::<T>() {
            return self.write_slowly(node, value);
        }
        match node.flat.as_deref().filter(|_| may_be_flat::<T>()).and_then(|flat| flat.view(value)) {
            Some(bytes) => self.sink.write(bytes),
            None => value.serialize(Encoder { output: self, node }),
        }
    }

    #[inline(never)]
    fn write_slowly<T: Serialize + ?Sized>(&mut self, node: &'o Node, value: &T) -> Done {
        let (content, depth) = (&self.nodes[node.first as usize], self.depth);
        match node.kind {
            Kind::Any => {}
            Kind::Choice if content.kind == Kind::Any || self.describes => self.sink.write(&[DESCRIBED])?,
            Kind::Choice => {
                let start = self.sink.position();
                let written = self.sink.write(&[COMPACT]).and_then(|()| self.write(content, value));
                if self.is_renumbered {
                    self.sink.patch(start, &[RENUMBERED]);
                }
                // A message that cannot be rewound has failed, and gives its own reason.
                if written.is_ok() || !self.sink.rewind(start) {
                    return Ok(());
                }
                self.sink.write(&[DESCRIBED])?;
            }
            Kind::Boxed | Kind::Recursion => {
                self.depth = if node.kind == Kind::Recursion { depth.nested()?.check_stack()? } else { depth };
                return (self.write(content, value), self.depth = depth).0;
            }
            _ => return Err(WireError::off_schema()),
        }
        described::write(&mut self.sink, depth, value)
    }
}

#[inline(always)]
fn is_text<T: ?Sized>() -> bool {
    bulk::is::<T, String>() || bulk::is::<T, &String>()
}

/// It has two words, and so is passed in registers.
struct Encoder<'e, 'o> {
    output: &'e mut Output<'o>,
    node: &'o Node,
}

impl<'e, 'o> Encoder<'e, 'o> {
    #[inline(always)]
    fn leaf(self, kind: Kind, bytes: &[u8]) -> Done {
        if self.node.kind != kind {
            return Err(WireError::off_schema());
        }
        self.output.sink.write(bytes)
    }

    #[inline(always)]
    fn only_part(&self, kind: Kind) -> Read<&'o Node> {
        self.node.expect_one(kind, self.output.nodes)
    }

    /// Whether it is read as bytes, or as a sequence of `u8`. The two have one encoding.
    #[inline(always)]
    fn holds_bytes(&self) -> bool {
        self.node.kind == Kind::Bytes || self.only_part(Kind::Sequence).is_ok_and(|element| element.kind == Kind::U8)
    }

    /// Writes the variant's place among those that are read. serde's own number differs once one is skipped.
    #[inline(always)]
    fn variant(self, number: u32, name: &str) -> Read<Self> {
        let variants = self.node.expect(Kind::Enum, self.output.nodes)?;
        let index = match variants.get(number as usize) {
            Some(variant) if variant.is_named(name) => number as usize,
            _ => {
                self.output.is_renumbered = true;
                find_variant(variants, name)?
            }
        };
        match variants.len() <= FEW_VARIANTS {
            true => self.output.sink.write(&[index as u8])?,
            false => self.output.sink.write(&(index as u32).to_le_bytes())?,
        }
        Ok(Self { node: &variants[index], ..self })
    }

    #[inline(always)]
    fn fields(self, kind: Kind, len: usize) -> Read<Fields<'e, 'o>> {
        let (parts, mask) = match kind {
            Kind::Struct if self.node.len as usize == len => (self.node.expect(kind, self.output.nodes)?, usize::MAX),
            Kind::Struct => return Err(WireError::off_schema()),
            _ => self.node.expect_tuple(len, self.output.nodes)?,
        };
        Ok(Fields { output: self.output, parts, mask, len, written: 0 })
    }

    #[inline(always)]
    fn collection(self, kind: Kind) -> Read<Collection<'e, 'o>> {
        let (parts, count) = (self.node.expect(kind, self.output.nodes)?, self.output.sink.open_count()?);
        Ok(Collection { output: self.output, key: &parts[0], value: &parts[parts.len() - 1], count })
    }
}

#[inline(never)]
fn find_variant(variants: &[Node], name: &str) -> Read<usize> {
    variants.iter().position(|variant| variant.names.contains(&name)).ok_or_else(WireError::off_schema)
}

macro_rules! numbers {
    ($($method:ident: $number:ty, $kind:ident;)*) => {$(
        #[inline(always)]
        fn $method(self, value: $number) -> Done {
            self.leaf(Kind::$kind, &value.to_le_bytes())
        }
    )*};
}

impl<'e, 'o> ser::Serializer for Encoder<'e, 'o> {
    type Ok = ();
    type Error = WireError;
    type SerializeSeq = Collection<'e, 'o>;
    type SerializeMap = Collection<'e, 'o>;
    type SerializeTuple = Fields<'e, 'o>;
    type SerializeTupleStruct = Fields<'e, 'o>;
    type SerializeTupleVariant = Fields<'e, 'o>;
    type SerializeStruct = Fields<'e, 'o>;
    type SerializeStructVariant = Fields<'e, 'o>;

    numbers! {
        serialize_u8: u8, U8; serialize_u16: u16, U16; serialize_u32: u32, U32; serialize_u64: u64, U64;
        serialize_i8: i8, I8; serialize_i16: i16, I16; serialize_i32: i32, I32; serialize_i64: i64, I64;
        serialize_u128: u128, U128; serialize_i128: i128, I128; serialize_f32: f32, F32; serialize_f64: f64, F64;
    }

    #[inline(always)]
    fn serialize_bool(self, value: bool) -> Done {
        self.leaf(Kind::Bool, &[value.into()])
    }

    #[inline(always)]
    fn serialize_char(self, value: char) -> Done {
        self.leaf(Kind::Char, &u32::from(value).to_le_bytes())
    }

    #[inline(always)]
    fn serialize_str(self, value: &str) -> Done {
        if self.node.kind != Kind::Str {
            return Err(WireError::off_schema());
        }
        self.output.sink.write_counted(value.len(), value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Done {
        if !self.holds_bytes() {
            return Err(WireError::off_schema());
        }
        self.output.sink.write_counted(value.len(), value)
    }

    #[inline(always)]
    fn serialize_none(self) -> Done {
        self.leaf(Kind::Option, &[0])
    }

    #[inline(always)]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        let content = self.only_part(Kind::Option)?;
        self.output.sink.write(&[1])?;
        self.output.write(content, value)
    }

    #[inline(always)]
    fn serialize_unit(self) -> Done {
        self.leaf(Kind::Unit, &[])
    }

    #[inline(always)]
    fn serialize_unit_struct(self, _: &'static str) -> Done {
        self.serialize_unit()
    }

    #[inline(always)]
    fn serialize_unit_variant(self, _: &'static str, number: u32, name: &'static str) -> Done {
        self.variant(number, name)?.serialize_unit()
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Done {
        let content = self.only_part(Kind::Newtype)?;
        self.output.write(content, value)
    }

    #[inline(always)]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, number: u32, name: &str, value: &T) -> Done {
        let variant = self.variant(number, name)?;
        let content = variant.only_part(Kind::Newtype)?;
        variant.output.write(content, value)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Read<Self::SerializeSeq> {
        self.collection(Kind::Sequence)
    }

    #[inline(always)]
    fn collect_seq<I: IntoIterator>(self, items: I) -> Done
    where
        I::Item: Serialize,
    {
        // A `&[u8]` is written as a sequence, and read as bytes.
        if let Some((_, bytes)) = bulk::content(&items).filter(|_| bulk::is::<I::Item, &u8>()) {
            return self.serialize_bytes(bytes);
        }
        let flat = self.only_part(Kind::Sequence)?.flat.as_ref();
        if let Some((count, bytes)) = flat.and_then(|flat| flat.content(&items)) {
            return self.output.sink.write_counted(count, bytes);
        }
        let (mut sequence, mut items) = (self.collection(Kind::Sequence)?, items.into_iter().fuse());
        if let Some(first) = (items.size_hint().0 >= fixed::LEAST_COUNT).then(|| items.next()).flatten() {
            sequence.add_fixed(first, &mut items)?;
        }
        items.try_for_each(|item| sequence.serialize_element(&item))?;
        SerializeSeq::end(sequence)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Read<Self::SerializeMap> {
        self.collection(Kind::Map)
    }

    #[inline(always)]
    fn serialize_tuple(self, len: usize) -> Read<Self::SerializeTuple> {
        self.fields(Kind::Tuple, len)
    }

    #[inline(always)]
    fn serialize_tuple_struct(self, _: &'static str, len: usize) -> Read<Self::SerializeTuple> {
        self.fields(Kind::Tuple, len)
    }

    #[inline(always)]
    fn serialize_tuple_variant(self, _: &str, number: u32, name: &str, len: usize) -> Read<Self::SerializeTuple> {
        self.variant(number, name)?.fields(Kind::Tuple, len)
    }

    #[inline(always)]
    fn serialize_struct(self, _: &'static str, len: usize) -> Read<Self::SerializeStruct> {
        self.fields(Kind::Struct, len)
    }

    #[inline(always)]
    fn serialize_struct_variant(self, _: &str, number: u32, name: &str, len: usize) -> Read<Self::SerializeStruct> {
        self.variant(number, name)?.fields(Kind::Struct, len)
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        false
    }
}
