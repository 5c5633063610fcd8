//! Hands a visitor the elements of a sequence or a map in either form, and charges for the collection that it makes.

use alloc::collections::LinkedList;
use alloc::vec::Vec;
use core::any::type_name;
use core::marker::PhantomData;
use core::mem::{needs_drop, size_of};

use serde::de::{self, DeserializeSeed, Visitor};

use super::budget::{self, block};
use super::bulk::{self, Plain};
use super::error::{Read, WireError};
use super::fixed;
use super::input::{Input, Take};

/// How an element is encoded.
pub trait Form<'de>: Copy {
    fn read<S: DeserializeSeed<'de>>(self, input: &mut Input<'_, 'de>, seed: S) -> Read<S::Value>;

    /// If an element is encoded as the memory of a `T`.
    fn plain<T>(self) -> Option<Plain<T>>;

    /// Whether numbers are encoded as [`fixed`] reads them.
    const IS_COMPACT: bool = false;
}

/// Whether `V` is the visitor that serde buffers a value with, for `untagged`, `tag` and `flatten`.
#[inline(always)]
pub fn is_buffer<V>() -> bool {
    type_name::<V>().starts_with("serde::private::de::content::")
}

/// How many parts follow.
#[derive(Clone, Copy)]
pub struct Parts {
    pub count: usize,
    /// If not, they are fields, and lie in the value itself.
    pub are_collected: bool,
}

/// Reads the elements of a sequence.
#[inline(always)]
pub fn sequence<'de, V: Visitor<'de>>(
    input: &mut Input<'_, 'de>,
    parts: Parts,
    form: impl Form<'de>,
    visitor: V,
) -> Read<V::Value> {
    if bulk::is_std_visitor::<V>() && type_name::<V::Value>().starts_with("alloc::vec::Vec<") {
        let mut vector = None;
        let empty = visitor.visit_seq(WholeVector::<_, V> { input, count: parts.count, form, vector: &mut vector })?;
        return Ok(vector.unwrap_or(empty));
    }
    visitor.visit_seq(Elements::<_, V>::new(input, parts, [form; 2]))
}

/// Reads the entries of a map, whose keys and values have these forms.
#[inline(always)]
pub fn map<'de, V: Visitor<'de>>(
    input: &mut Input<'_, 'de>,
    parts: Parts,
    forms: [impl Form<'de>; 2],
    visitor: V,
) -> Read<V::Value> {
    visitor.visit_map(Elements::<_, V>::new(input, parts, forms))
}

/// Makes a vector in place of serde's visitor, whose first question shows the element's type. serde would grow the
/// vector by doubling, to up to three times its size, and would abort if there were no memory.
struct WholeVector<'a, 'i, 'de, F, V: Visitor<'de>> {
    input: &'a mut Input<'i, 'de>,
    count: usize,
    form: F,
    vector: &'a mut Option<V::Value>,
}

impl<'de, F: Form<'de>, V: Visitor<'de>> de::SeqAccess<'de> for WholeVector<'_, '_, 'de, F, V> {
    type Error = WireError;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let (count, form) = (self.count, self.form);
        let seeds = bulk::copies(&seed).ok_or_else(WireError::off_schema)?;
        if count > 0 {
            *self.vector = Some(bulk::into_value::<V, _>(vector(self.input, count, form, seeds)?));
        }
        Ok(None)
    }
}

#[inline]
fn vector<'de, S: DeserializeSeed<'de>, F: Form<'de>>(
    input: &mut Input<'_, 'de>,
    count: usize,
    form: F,
    seeds: impl Fn() -> S,
) -> Read<Vec<S::Value>> {
    let size = count.saturating_mul(size_of::<S::Value>());
    if let Some(plain) = form.plain::<S::Value>() {
        let bytes = input.rest.take_bytes(size)?;
        return input.charge_block(size).and_then(|()| plain.vector(bytes));
    }
    input.charge_block(size)?;
    let mut elements = bulk::with_capacity(count)?;
    // An element that owns nothing has no box to charge for, and cannot contain itself.
    if F::IS_COMPACT && !needs_drop::<S::Value>() && count >= fixed::LEAST_COUNT {
        let mut first = fixed::Reader { rest: input.rest, signature: 0 };
        elements.push(form.read(input, seeds())?);
        if seeds().deserialize(&mut first).is_ok() && first.rest.len() == input.rest.len() {
            let (mut rest, known) = (first.rest, first.signature);
            let _ = bulk::fill(
                &mut elements,
                count,
                #[inline(always)]
                || {
                    let mut next = fixed::Reader { rest, signature: 0 };
                    let element = seeds().deserialize(&mut next).ok().filter(|_| next.signature == known).ok_or(())?;
                    rest = next.rest;
                    Ok::<_, ()>(element)
                },
            );
            input.rest = rest;
        }
    }
    bulk::fill(
        &mut elements,
        count,
        #[inline(always)]
        || form.read(input, seeds()),
    )
    .map(|()| elements)
}

/// The elements of any other collection, which the visitor `V` makes.
struct Elements<'a, 'i, 'de, F, V> {
    input: &'a mut Input<'i, 'de>,
    parts: Parts,
    left: usize,
    /// Of the keys and the values.
    forms: [F; 2],
    visitor: PhantomData<V>,
}

impl<'a, 'i, 'de, F: Form<'de>, V: Visitor<'de>> Elements<'a, 'i, 'de, F, V> {
    #[inline(always)]
    fn new(input: &'a mut Input<'i, 'de>, parts: Parts, forms: [F; 2]) -> Self {
        Self { input, parts, left: parts.count, forms, visitor: PhantomData }
    }

    /// Reads a key or a value. The first of each pays for all.
    #[inline(always)]
    fn read<S: DeserializeSeed<'de>>(&mut self, side: usize, seed: S) -> Read<S::Value> {
        let Parts { count, are_collected } = self.parts;
        if self.left + 1 == count && are_collected && needs_drop::<V::Value>() && !is_buffer::<V>() {
            self.input.budget.charge(match bulk::is::<V::Value, LinkedList<S::Value>>() {
                true => count.saturating_mul(block(16 + size_of::<S::Value>())),
                false => budget::collection(count, size_of::<S::Value>()),
            })?;
        }
        self.forms[side].read(self.input, seed)
    }

    /// A visitor allocates by the hint before it shows its element's type, so the hint allows for the largest.
    /// Up to 11 elements are what any collection is charged for.
    #[inline(always)]
    fn hint(&self) -> Option<usize> {
        let input = &self.input;
        let most = budget::collection(self.left, 2 * input.schema.largest.max(32));
        (self.left <= 11 || (!input.schema.has_any && input.budget.can_afford(most))).then_some(self.left)
    }
}

impl<F, V> Drop for Elements<'_, '_, '_, F, V> {
    #[inline(always)]
    fn drop(&mut self) {
        self.input.note_unread(self.left);
    }
}

impl<'de, F: Form<'de>, V: Visitor<'de>> de::SeqAccess<'de> for Elements<'_, '_, 'de, F, V> {
    type Error = WireError;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        self.read(0, seed).map(Some)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.hint()
    }
}

impl<'de, F: Form<'de>, V: Visitor<'de>> de::MapAccess<'de> for Elements<'_, '_, 'de, F, V> {
    type Error = WireError;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.read(1, seed)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.hint()
    }
}
