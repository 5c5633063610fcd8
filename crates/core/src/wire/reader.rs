//! A cursor over a message, with the limits on depth and memory. The other side chose every byte.

use core::mem::size_of;

use serde::de::{Deserialize, DeserializeSeed, Visitor};

use super::access::{Elements, Tuple};
use super::{with_field, WireError, DEPTH_LIMIT};
use crate::boundary::clamp;
use crate::error::Failure;

pub(super) type Read<T> = Result<T, WireError>;

/// A value of at most this size is charged for only as an element of a collection.
const UNCHARGED: usize = 64;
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
    /// Memory of the decoded values so far. One byte of `None` can stand for a large one.
    grown: usize,
    /// The size of the innermost value that has been charged for.
    covered: usize,
    limit: usize,
}

impl<'de> Reader<'de> {
    /// Reads `bytes`. Its collections and large values may take `limit` bytes of memory in all.
    #[inline(always)]
    pub fn new(bytes: &'de [u8], limit: usize) -> Self {
        Self { rest: bytes, depth: 0, grown: 0, covered: 0, limit }
    }

    /// Reads the next value.
    #[inline(always)]
    pub fn value<T: Deserialize<'de>>(&mut self) -> Read<T> {
        self.covered = size_of::<T>();
        T::deserialize(self)
    }

    /// Fails if bytes are left over.
    #[inline(always)]
    pub fn finish(&self) -> Read<()> {
        self.rest.is_empty().then_some(()).ok_or_else(|| WireError::new("bytes are left over after it"))
    }

    /// Reads a count, and then that many elements of `size` bytes.
    #[inline(always)]
    pub fn counted(&mut self, size: usize) -> Read<&'de [u8]> {
        let len = u32::from_le_bytes(self.array()?) as usize * size;
        self.take(len)
    }

    /// How many bytes have not been read.
    #[inline(always)]
    pub(super) fn left(&self) -> usize {
        self.rest.len()
    }

    /// Reads `len` bytes as they are.
    #[inline(always)]
    pub(super) fn take(&mut self, len: usize) -> Read<&'de [u8]> {
        if len > self.rest.len() {
            return Err(cut_short());
        }
        let (taken, rest) = self.rest.split_at(clamp(len, self.rest.len()));
        self.rest = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub(super) fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        let bytes = self.rest.get(..N).ok_or_else(cut_short)?;
        self.rest = &self.rest[N..];
        Ok(bytes.try_into().expect("the slice has N bytes"))
    }

    #[inline(always)]
    pub(super) fn flag(&mut self) -> Read<bool> {
        match self.array()? {
            [0] => Ok(false),
            [1] => Ok(true),
            _ => Err(WireError::new("a flag is neither 0 nor 1")),
        }
    }

    #[inline]
    pub(super) fn text(&mut self) -> Read<&'de str> {
        core::str::from_utf8(self.counted(1)?).map_err(|_| WireError::new("a string is not UTF-8"))
    }

    #[inline(always)]
    pub(super) fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        if self.depth == DEPTH_LIMIT {
            return Err(WireError::too_deep());
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    #[inline(always)]
    pub(super) fn fields<V: Visitor<'de>>(&mut self, declared: usize, visitor: V) -> Read<V::Value> {
        let [written] = self.array()?;
        let read = |reader: &mut Self| {
            // `declared` counts aliases too, so only the fields really read can be compared.
            let mut fields = Tuple { reader, left: declared };
            match (visitor.visit_seq(&mut fields), declared - fields.left) {
                (Ok(value), read) if read as u8 == written => Ok(value),
                (Err(error), read) if read <= written.into() => Err(error),
                _ => Err(WireError::new(SKIPPED_FIELD)),
            }
        };
        self.sized(|reader| reader.deeper(read))
    }

    #[inline(always)]
    pub(super) fn named_fields<V: Visitor<'de>>(&mut self, names: &[&str], visitor: V) -> Read<V::Value> {
        let has_aliases = self.rest.first().is_some_and(|&count| usize::from(count) != names.len());
        let (value, check) = (self.fields(names.len(), visitor)?, u16::from_le_bytes(self.array()?));
        if !has_aliases && check != names.iter().fold(0, |check, name| with_field(check, name)) {
            return Err(WireError::new(SKIPPED_FIELD));
        }
        Ok(value)
    }

    #[inline(always)]
    pub(super) fn collection<T>(&mut self, visit: impl FnOnce(&mut Elements<'_, 'de>) -> Read<T>) -> Read<T> {
        let left = u32::from_le_bytes(self.array()?) as usize;
        if left > self.rest.len() {
            return Err(cut_short());
        }
        let left = clamp(left, self.rest.len());
        let read = |reader: &mut Self| {
            let mut elements = Elements { reader, left };
            let value = visit(&mut elements)?;
            (elements.left == 0).then_some(value).ok_or_else(|| WireError::new("a collection has too many elements"))
        };
        self.deeper(|reader| reader.covering(0, read))
    }

    /// Reads an element of a collection, and charges for its place there.
    #[inline(always)]
    pub(super) fn element<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        if size_of::<S::Value>() <= UNCHARGED {
            self.charge(size_of::<S::Value>())?;
        }
        self.sized(|reader| seed.deserialize(reader))
    }

    /// Reads a value that may be much larger than its encoding. One that is larger than the value that was last
    /// charged for cannot lie within that, so it has an allocation of its own.
    #[inline(always)]
    pub(super) fn sized<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        if size_of::<T>() <= UNCHARGED || size_of::<T>() <= self.covered {
            return read(self);
        }
        self.charge(size_of::<T>())?;
        self.covering(size_of::<T>(), read)
    }

    #[inline(always)]
    fn covering<T>(&mut self, size: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = core::mem::replace(&mut self.covered, size);
        let value = read(self);
        self.covered = outer;
        value
    }

    #[inline(always)]
    fn charge(&mut self, size: usize) -> Read<()> {
        self.grown += size;
        if self.grown > self.limit {
            return Err(Failure::TooLarge { size: self.grown as u64, limit: self.limit as u64 }.into());
        }
        Ok(())
    }
}

#[cold]
fn cut_short() -> WireError {
    WireError::new("it is longer than its message")
}
