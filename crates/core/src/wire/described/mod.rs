//! The form that says what each value is. A type sees in it what it would see in JSON, and loses nothing: numbers
//! keep their width and their bits, keys need not be strings, and `Some(None)` is not `None`.

mod decode;
mod encode;
mod place;

pub use decode::read;
pub use encode::write;

use super::error::{Read, WireError};
use super::input::Take;

/// The first byte of a value.
pub mod tag {
    /// `None`, `()` or a unit struct.
    pub const NULL: u8 = 0;
    /// A value follows.
    pub const SOME: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const TRUE: u8 = 3;
    /// Unsigned integers of 1 to 16 bytes, each twice as wide as the last.
    pub const U8: u8 = 4;
    pub const U16: u8 = 5;
    pub const U32: u8 = 6;
    pub const U64: u8 = 7;
    pub const U128: u8 = 8;
    /// The same for signed ones.
    pub const I8: u8 = 9;
    pub const I16: u8 = 10;
    pub const I32: u8 = 11;
    pub const I64: u8 = 12;
    pub const I128: u8 = 13;
    pub const F32: u8 = 14;
    pub const F64: u8 = 15;
    /// The rest are followed by a count.
    pub const STRING: u8 = 16;
    pub const BYTES: u8 = 17;
    /// A sequence of `u8`, without a tag for each.
    pub const U8_SEQUENCE: u8 = 18;
    pub const SEQUENCE: u8 = 19;
    pub const TUPLE: u8 = 20;
    /// Also a struct, and a variant with content.
    pub const MAP: u8 = 21;
    /// Plus the length, for a string of under 128 bytes.
    pub const SHORT_STRING: u8 = 128;
}

/// Takes the bytes that follow `tag`, for a value that has no parts.
#[inline(always)]
pub fn take_content<'de>(rest: &mut &'de [u8], tag: u8) -> Read<&'de [u8]> {
    match tag {
        tag::SHORT_STRING.. => rest.take_bytes(usize::from(tag - tag::SHORT_STRING)),
        tag::STRING | tag::BYTES | tag::U8_SEQUENCE => rest.take_counted(1),
        tag::NULL | tag::FALSE | tag::TRUE => Ok(&[]),
        tag::U8..=tag::I128 => rest.take_bytes(1 << ((tag - tag::U8) % 5)),
        tag::F32 | tag::F64 => rest.take_bytes(4 << (tag - tag::F32)),
        _ => Err(WireError::new("a value has an unknown tag")),
    }
}
