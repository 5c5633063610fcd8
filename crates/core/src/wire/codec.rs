//! What generated code writes and reads an argument or a result with.

use serde::{Deserialize, Serialize};
use spin::Once;

use super::adapters::{Adapted, Reads, Same, Writes};
use super::error::{Read, WireError};
use super::message::Message;
use super::schema::{COMPACT, Kind, Node, OK_TAG, Schema, UNTRACED};
use super::tracing::{self, Probe};
use super::value::{self, Reader, write_simple};
use crate::error::Failure;

/// The schema of one argument or result, from the first launch on.
#[derive(Default)]
pub struct Traced(Once<Schema>);

impl Traced {
    /// Not traced yet.
    pub const fn new() -> Self {
        Self(Once::new())
    }

    /// Traces the type that `run` runs, unless that has been done, and returns its fingerprint: a hash of its
    /// shape, down to each field and variant.
    pub fn trace(&self, run: &dyn Fn(Probe<'_>)) -> u64 {
        self.0.call_once(|| tracing::trace(run)).hash
    }

    /// Whether writing a value may take a lock.
    pub fn may_lock(&self) -> bool {
        self.schema().may_lock
    }

    #[inline(always)]
    fn schema(&self) -> &Schema {
        self.0.get().unwrap_or(&UNTRACED)
    }
}

/// A schema, and the adapter of its type.
#[derive(Clone, Copy)]
pub struct Codec<A>(pub &'static Traced, pub A);

impl<A> Codec<A> {
    /// Appends `value`, and borrows its content if that is its encoding.
    #[inline(always)]
    pub fn put<'a, T: ?Sized>(self, value: &'a T, message: &mut Message<'a>)
    where
        A: Writes<T>,
    {
        if !write_simple(message, &[], value) && !self.lend_flat(message, false, value) {
            self.copy(value, message);
        }
    }

    #[inline(always)]
    fn copy<T: ?Sized>(self, value: &T, message: &mut Message<'_>)
    where
        A: Writes<T>,
    {
        value::write(message, self.0.schema(), false, &Adapted(self.1, value));
    }

    /// Appends `value` if it is a flat array, or a sequence of those or of `bool`. It is the whole, or `is_ok`'s content.
    #[inline(always)]
    fn lend_flat<'a, T: ?Sized>(&self, message: &mut Message<'a>, is_ok: bool, value: &'a T) -> bool {
        let name = core::any::type_name::<T>();
        if !(name.starts_with('[') || name.starts_with("alloc::vec::Vec<")) {
            return false;
        }
        let (nodes, prefix) = (&*self.0.schema().nodes, &[OK_TAG[0], COMPACT][usize::from(!is_ok)..]);
        let first_part = |node: &Node| nodes.get(node.parts().next()?);
        // A `Result` is an enum of newtypes, and then comes the choice of form.
        let Some(node) = (0..if is_ok { 3 } else { 1 }).try_fold(&nodes[0], |node, _| first_part(node)) else {
            return false;
        };
        if let Some(bytes) = node.flat.as_ref().and_then(|flat| flat.view(value)) {
            message.write(prefix);
            message.lend(bytes);
            return true;
        }
        let element = first_part(node).filter(|_| node.kind == Kind::Sequence);
        let content = element.and_then(|element| element.flat.as_ref()?.content(value));
        content.map(|content| message.lend_counted(prefix, content)).is_some()
    }

    /// Reads the next value.
    #[inline(always)]
    pub fn read<'de, T>(self, reader: &mut Reader<'de>) -> Read<T>
    where
        A: Reads<'de, T>,
    {
        if let Some(simple) = reader.simple::<A::Seed>() {
            return simple;
        }
        let (schema, adapter) = (self.0.schema(), self.1);
        reader.value(schema, adapter.seed(), |message, describes, value| {
            value::write(message, schema, describes, &Adapted(adapter, value));
        })
    }

    /// Reads `bytes` as one whole value.
    #[inline(always)]
    pub fn decode<'de, T>(self, bytes: &'de [u8], limit: usize) -> Result<T, Failure>
    where
        A: Reads<'de, T>,
    {
        let mut reader = Reader::of(bytes, limit);
        self.read(&mut reader).and_then(|value| reader.finish().map(|()| value)).map_err(|error: WireError| *error.0)
    }
}

/// For the library's own messages, which are sent before a launch has traced anything, and when no heap is left.
static NEVER_TRACED: Traced = Traced::new();

impl Message<'_> {
    /// One of the library's own messages.
    pub fn own(limit: usize, value: &(impl Serialize + ?Sized)) -> Message<'static> {
        let mut message = Message::new(limit);
        match super::bulk::scalar(value) {
            Some(bytes) => message.write(bytes),
            None => Codec(&NEVER_TRACED, Same).copy(value, &mut message),
        }
        message
    }
}

/// Reads what [`Message::own`] wrote.
pub fn decode<'de, T: Serialize + Deserialize<'de>>(bytes: &'de [u8]) -> Result<T, Failure> {
    decode_within(bytes, 2 * bytes.len() + 1024)
}

/// The same, for a message that may have `limit`.
pub fn decode_within<'de, T: Serialize + Deserialize<'de>>(bytes: &'de [u8], limit: usize) -> Result<T, Failure> {
    Codec(&NEVER_TRACED, Same).decode(bytes, limit)
}

/// Appends an argument or a result. Inherent methods win over [`PutAny`], so generated code borrows the content
/// of a `Result` or an `Option` too, whatever alias names the type.
pub struct Put<'a, T: ?Sized>(pub &'a T);

impl<'a, T, E> Put<'a, Result<T, E>> {
    /// Appends the value.
    #[inline(always)]
    pub fn put(self, codec: Codec<impl Writes<Result<T, E>>>, message: &mut Message<'a>) {
        match self.0 {
            Ok(value) if write_simple(message, OK_TAG, value) || codec.lend_flat(message, true, value) => {}
            whole => codec.copy(whole, message),
        }
    }
}

impl<'a, T> Put<'a, Option<T>> {
    /// Appends the value.
    #[inline(always)]
    pub fn put(self, codec: Codec<impl Writes<Option<T>>>, message: &mut Message<'a>) {
        match self.0 {
            Some(value) if write_simple(message, &[COMPACT, 1], value) => {}
            whole => codec.copy(whole, message),
        }
    }
}

/// [`Put`] for all other types.
pub trait PutAny<'a, T: ?Sized> {
    /// Appends the value.
    fn put(self, codec: Codec<impl Writes<T>>, message: &mut Message<'a>);
}

impl<'a, T: ?Sized> PutAny<'a, T> for Put<'a, T> {
    #[inline(always)]
    fn put(self, codec: Codec<impl Writes<T>>, message: &mut Message<'a>) {
        codec.put(self.0, message);
    }
}
