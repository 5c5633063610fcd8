//! One whole value: an argument or a result.

use core::any::type_name;

use serde::Serialize;
use serde::de::DeserializeSeed;

use super::budget::Budget;
use super::bulk::{self, Plain};
use super::collections::Form;
use super::compact::Output;
use super::compare::are_alike;
use super::error::{Done, Read, WireError};
use super::input::{Input, Take};
use super::message::Message;
use super::schema::Schema;
use super::sink::Sink;
use crate::error::Failure;

/// Appends `value`, if it needs no schema, and borrows its content. Says whether it did.
#[inline(always)]
pub fn write_simple<'a, T: ?Sized>(message: &mut Message<'a>, prefix: &[u8], value: &'a T) -> bool {
    if let Some(bytes) = bulk::scalar(value) {
        message.write(prefix);
        message.write(bytes);
        return true;
    }
    bulk::content(value).map(|content| message.lend_counted(prefix, content)).is_some()
}

/// Appends `value`. If `describes` is set, it does not try the compact form where it has a choice.
#[inline(never)]
pub fn write<T: Serialize + ?Sized>(message: &mut Message<'_>, schema: &Schema, describes: bool, value: &T) {
    let nodes = &*schema.nodes;
    let written = Output::new(Sink::new(message), nodes, describes).write(&nodes[0], value);
    if let Err(problem) = written {
        message.fail(problem);
    }
}

/// Reads values off the front of a message.
pub struct Reader<'de> {
    rest: &'de [u8],
    budget: Budget,
}

impl<'de> Reader<'de> {
    /// Reads `bytes`, and charges their values to `budget`.
    #[inline(always)]
    pub fn new(bytes: &'de [u8], budget: Budget) -> Self {
        Self { rest: bytes, budget }
    }

    /// Reads `bytes`, which are all of a message that may have `limit`.
    #[inline(always)]
    pub fn of(bytes: &'de [u8], limit: usize) -> Self {
        Self::new(bytes, Budget::new(limit, bytes.len()))
    }

    /// Fails if bytes are left over. The values now hold their memory, so the budget ends too.
    #[inline(always)]
    pub fn finish(self) -> Done {
        self.rest.is_empty().then_some(()).ok_or_else(|| WireError::new("bytes are left over after it"))
    }

    /// Reads a count.
    #[inline(always)]
    pub fn count(&mut self) -> Read<usize> {
        Ok(u32::from_le_bytes(self.rest.take_array()?) as usize)
    }

    /// Reads a count, and then that many bytes.
    #[inline(always)]
    pub fn counted(&mut self) -> Read<&'de [u8]> {
        self.rest.take_counted(1)
    }

    /// Reads a `T`, if it is a number, a `bool` or `()`.
    #[inline(always)]
    pub fn scalar<T>(&mut self) -> Option<Read<T>> {
        Some(self.rest.take_plain(Plain::scalar()?))
    }

    /// Reads the value of `S`, if it needs no schema.
    #[inline(always)]
    pub(super) fn simple<S: DeserializeSeed<'de>>(&mut self) -> Option<Read<S::Value>> {
        let Some(size) = bulk::element_size::<S::Value>() else { return self.scalar() };
        Some(self.rest.take_counted(size).and_then(|bytes| {
            if core::mem::needs_drop::<S::Value>() {
                self.budget.charge(bytes.len())?;
            }
            bulk::from_content::<S>(bytes)
        }))
    }

    /// Reads the value of `seed`. `write_again` is [`write`] for it, with this schema.
    ///
    /// Wherever the value may differ from what was written, it is written again, and has to give what was read.
    #[inline(never)]
    pub(super) fn value<S: DeserializeSeed<'de>>(
        &mut self,
        schema: &Schema,
        seed: S,
        write_again: impl FnOnce(&mut Message<'_>, bool, &S::Value),
    ) -> Read<S::Value> {
        let (start, named) = (self.rest, |mut error: WireError| (error.name(type_name::<S::Value>()), error).1);
        let Unchecked { value, doubt, fell_back } = self.unchecked(schema, seed).map_err(named)?;
        if let Some(suspect) = doubt {
            let bytes = &start[..start.len() - self.rest.len()];
            self.budget.charge(bytes.len())?;
            let mut again = Message::of_size(bytes.len());
            write_again(&mut again, fell_back, &value);
            compare(schema, bytes, &again, suspect).map_err(named)?;
            self.budget.refund(bytes.len());
        }
        Ok(value)
    }

    #[inline(always)]
    pub(super) fn unchecked<S: DeserializeSeed<'de>>(&mut self, schema: &Schema, seed: S) -> Read<Unchecked<S::Value>> {
        let mut input = Input::new(self.rest, schema, &mut self.budget)?;
        let value = input.nodes[0].read(&mut input, seed)?;
        if input.is_astray {
            return Err(WireError::off_schema());
        }
        self.rest = input.rest;
        Ok(Unchecked { value, doubt: input.doubt.or(input.is_unsure.then_some("")), fell_back: input.fell_back })
    }
}

/// A value that has been read, with the fields of its [`Input`] that say how to check it.
pub(super) struct Unchecked<T> {
    pub value: T,
    doubt: Option<&'static str>,
    fell_back: bool,
}

fn compare(schema: &Schema, bytes: &[u8], again: &Message<'_>, suspect: &str) -> Done {
    match again.check() {
        Ok(()) if are_alike(&schema.nodes, bytes, again.copied_bytes())? => Ok(()),
        Err(no_room @ (Failure::NoMemory { .. } | Failure::Encoding(_))) => Err(no_room.into()),
        _ if suspect.is_empty() => Err(WireError::disagreement(format_args!("the value has changed on its way"))),
        _ => Err(WireError::disagreement(format_args!("the value has changed on its way, perhaps in `{suspect}`"))),
    }
}
