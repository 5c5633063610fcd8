//! What a type's `Deserialize` impl asks for, as a graph of nodes. Both halves find the same one.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::format;

use super::bulk::{Flat, is};
use super::error::{Read, WireError};
use crate::memory::stack;

/// How deep values may nest. In the compact form, a level is a type inside itself. In the described one it is each
/// sequence, map, struct, tuple and variant with content, as in JSON.
pub const DEPTH_LIMIT: u32 = 128;
/// How many options and newtypes may lie around a described value besides.
const WRAPPER_LIMIT: u32 = 512;

/// How an `Ok` starts, which lets a graph feed its content to another call.
pub const OK_TAG: &[u8] = &[0];
/// The first byte of a [`Kind::Choice`].
pub const COMPACT: u8 = 0;
pub const DESCRIBED: u8 = 1;
/// Compact, but a variant was not where its number said. It may be another variant to the reader.
pub const RENUMBERED: u8 = 2;

/// What a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Kind {
    Unit,
    Bool,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    Char,
    Str,
    Bytes,
    Option,
    Newtype,
    Sequence,
    /// Its parts are the key and the value.
    Map,
    /// Also a tuple struct.
    Tuple,
    /// A tuple whose elements all have its one part.
    Array,
    Struct,
    /// Its parts are the variants: units, newtypes, tuples and structs.
    Enum,
    /// A byte says which form its one part has. This and the kinds after it are not asked for by
    /// a type, and have to be dealt with before the type is run.
    Choice,
    /// Its one part has a block of the heap to itself.
    Boxed,
    /// Its one part lies inside a value of the same type.
    Recursion,
    /// It needs the described form, or could not be traced.
    Any,
}

impl Kind {
    /// That of `T`, if it is a number or a `bool`.
    #[inline]
    pub fn of<T: ?Sized>() -> Option<Self> {
        macro_rules! scalars {
            ($($scalar:ty: $kind:ident)*) => {$(
                if is::<T, $scalar>() {
                    return Some(Self::$kind);
                }
            )*};
        }
        scalars!(u8: U8 u16: U16 u32: U32 u64: U64 usize: U64 u128: U128 f32: F32 f64: F64 bool: Bool);
        scalars!(i8: I8 i16: I16 i32: I32 i64: I64 isize: I64 i128: I128);
        None
    }

    /// The bytes of a number, a `bool` or a `char`, and otherwise 0.
    pub fn width(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 | Self::F32 | Self::Char => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
            Self::U128 | Self::I128 => 16,
            _ => 0,
        }
    }
}

/// One place in a type.
#[derive(Clone)]
pub struct Node {
    pub kind: Kind,
    /// How many fields, elements or variants it has, or else how many parts.
    pub len: u32,
    /// Where its parts start among the schema's nodes.
    pub first: u32,
    /// Stands for its first name, as [`Node::is_named`] compares it.
    pub key: u64,
    /// If it is a field or a variant: its name, with any aliases.
    pub names: &'static [&'static str],
    pub flat: Option<Box<Flat>>,
    /// If it is [`Kind::Boxed`], the size of its part.
    pub size: u32,
}

impl Node {
    pub const fn of(kind: Kind, len: u32, first: u32) -> Self {
        Self { kind, len, first, key: 0, names: &[], flat: None, size: 0 }
    }

    /// Where its parts are.
    #[inline]
    pub fn parts(&self) -> core::ops::Range<usize> {
        self.first as usize..self.first as usize + if self.kind == Kind::Array { 1 } else { self.len as usize }
    }

    /// Its parts, if it is of this kind.
    #[inline]
    pub fn expect<'n>(&self, kind: Kind, nodes: &'n [Self]) -> Read<&'n [Self]> {
        let first = self.first as usize;
        nodes.get(first..first + self.len as usize).filter(|_| self.kind == kind).ok_or_else(WireError::off_schema)
    }

    /// Its first part, if it is of this kind.
    #[inline]
    pub fn expect_one<'n>(&self, kind: Kind, nodes: &'n [Self]) -> Read<&'n Self> {
        nodes.get(self.first as usize).filter(|_| self.kind == kind).ok_or_else(WireError::off_schema)
    }

    /// Its parts, if it is a tuple or an array of `len`, and the mask that turns an element's index into a part's.
    #[inline]
    pub fn expect_tuple<'n>(&self, len: usize, nodes: &'n [Self]) -> Read<(&'n [Self], usize)> {
        let is_tuple = matches!(self.kind, Kind::Tuple | Kind::Array) && self.len as usize == len;
        let parts = nodes.get(self.parts()).filter(|_| is_tuple).ok_or_else(WireError::off_schema)?;
        Ok((parts, if self.kind == Kind::Array { 0 } else { usize::MAX }))
    }

    /// For a constant `name`, this is one comparison.
    #[inline]
    pub fn is_named(&self, name: &str) -> bool {
        #[cold]
        fn is_alias(names: &[&str], name: &str) -> bool {
            names.contains(&name)
        }
        self.key == key_of(name) && (name.len() <= 16 || self.names[0] == name) || is_alias(self.names, name)
    }
}

/// A hash of the first and the last eight bytes. It has no loop and no copy, so that it folds to a constant before
/// the compiler decides whether a derived impl is small enough to inline.
#[inline(always)]
pub fn key_of(name: &str) -> u64 {
    let (bytes, len) = (name.as_bytes(), name.len());
    let (first, last) = match *bytes {
        [] => (0, 0),
        [a, b, c, d, e, f, g, h, ..] => {
            let last = bytes[len - 8..].try_into().expect("there are eight");
            (u64::from_le_bytes([a, b, c, d, e, f, g, h]), u64::from_le_bytes(last))
        }
        [a, b, c, d, ..] => {
            let last = bytes[len - 4..].try_into().expect("there are four");
            (u32::from_le_bytes([a, b, c, d]).into(), u32::from_le_bytes(last).into())
        }
        [a, ..] => (a.into(), u16::from_le_bytes([bytes[len / 2], bytes[len - 1]]).into()),
    };
    mix(mix(len as u64, first), last)
}

/// Adds `word` to a hash. It tells honest values apart, and is no defence against a peer.
#[inline]
pub fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    let product = u128::from(product as u64 ^ (product >> 64) as u64 ^ word) * 0xd6e8_feb8_6659_fd93;
    product as u64 ^ (product >> 64) as u64
}

/// Adds `bytes` to a hash.
pub fn mix_bytes(hash: u64, bytes: &[u8]) -> u64 {
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(8).map(word).fold(mix(hash, bytes.len() as u64), mix)
}

/// The shape of one type.
#[derive(Clone)]
pub struct Schema {
    /// The first is the type itself.
    pub(super) nodes: Cow<'static, [Node]>,
    /// Of the nodes and their names.
    pub(super) hash: u64,
    /// The size of the largest type in it.
    pub(super) largest: usize,
    /// About that of the largest type in a `Box` that serde reads through its buffer, if that is large.
    pub(super) largest_hidden: usize,
    pub(super) is_recursive: bool,
    /// Whether a part of it is [`Kind::Any`], which may hide other types.
    pub(super) has_any: bool,
    /// A type in it that may put values in the wrong fields, as no sample has shown that it does not.
    pub(super) suspect: Option<&'static str>,
    /// Whether writing a value may take a lock.
    pub(super) may_lock: bool,
}

/// For the library's own messages, which are always described.
pub static UNTRACED: Schema = {
    static NODES: [Node; 2] = [Node::of(Kind::Choice, 1, 1), Node::of(Kind::Any, 0, 0)];
    let nodes = Cow::Borrowed(NODES.as_slice());
    Schema {
        nodes,
        hash: 0,
        largest: 0,
        largest_hidden: 0,
        is_recursive: false,
        has_any: true,
        suspect: None,
        may_lock: false,
    }
};

/// How deep a value lies: its levels in the low half, and its wrappers in the high one.
#[derive(Clone, Copy, Default)]
pub struct Depth(u32);

impl Depth {
    /// For the parts of a sequence, a map, a struct, a tuple or a variant.
    #[inline]
    pub fn nested(self) -> Read<Self> {
        (self.0 & 0xffff < DEPTH_LIMIT).then_some(Self(self.0 + 1)).ok_or_else(too_deep)
    }

    /// For a writer. Its frames hold no values, so a few levels need no check.
    #[inline]
    pub fn check_stack(self) -> Read<Self> {
        if (self.0 & 0xffff) + (self.0 >> 16) > 4 && stack::is_low() {
            return Err(WireError::no_stack());
        }
        Ok(self)
    }

    /// For the content of an option or a newtype.
    #[inline]
    pub fn wrapped(self) -> Read<Self> {
        (self.0 < WRAPPER_LIMIT << 16).then_some(Self(self.0 + (1 << 16))).ok_or_else(too_deep)
    }
}

#[cold]
fn too_deep() -> WireError {
    WireError::new(&format!("it nests more than {DEPTH_LIMIT} levels deep, or {WRAPPER_LIMIT} options and newtypes"))
}
