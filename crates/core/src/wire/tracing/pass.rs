//! One run of a type's `Deserialize` impl. It follows a path of choices to one node, looks at that, and stops.
//! Nothing has to be a valid value, except the elements in front of the chosen one in a tuple, and a map's key.

use alloc::vec::Vec;
use core::any::type_name;
use core::cell::RefCell;
use core::marker::PhantomData;
use core::mem::size_of;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::finding::{Finding, Names, Place, Request, is_derived, stop};
use crate::memory::stack;
use crate::wire::budget::{Budget, room_in};
use crate::wire::bulk::{self, Array, Flat};
use crate::wire::collections::{Form, is_buffer};
use crate::wire::error::{Done, Read, WireError};
use crate::wire::input::Input;
use crate::wire::schema::{Kind, Node, UNTRACED};

/// The choice of one part of a node.
#[derive(Clone)]
pub struct Step {
    /// Where the node's parts start, and which of them it is.
    pub first: usize,
    pub index: usize,
    /// A sample of the parts before it, as far as there is one.
    pub front: Vec<u8>,
}

/// What a pass does at the end of its path.
#[derive(Clone, Copy)]
pub enum Goal<'p> {
    /// Finds out what is asked for.
    Describe,
    /// Finds out whether a struct can be read without its names.
    ReadInOrder,
    /// Finds out whether the type accepts this sample of this node.
    Accept(usize, &'p [u8]),
}

pub struct Pass<'p> {
    pub nodes: &'p [Node],
    pub path: &'p [Step],
    pub goal: Goal<'p>,
    pub finding: RefCell<Finding>,
}

impl<'de> Pass<'de> {
    /// Runs `seed`, which lies so many steps along the path.
    pub fn run<S: DeserializeSeed<'de>>(&self, steps: usize, seed: S) -> Read<S::Value> {
        self.finding.borrow_mut().note_type(type_name::<S::Value>(), size_of::<S::Value>());
        if steps == self.path.len() {
            if let Goal::Accept(node, mut sample) = self.goal {
                self.finding.borrow_mut().succeeded = self.read_sample(node, &mut sample, seed).is_ok();
                return Err(stop());
            }
            self.finding.borrow_mut().is_simple = bulk::is_usual_seed::<S>() && bulk::is_simple::<S::Value>();
        }
        /// With a frame of its own, the stack that it takes can be measured.
        #[inline(never)]
        fn deserialize<'de, S: DeserializeSeed<'de>>(seed: S, tracer: Tracer<'_, 'de>) -> Read<S::Value> {
            seed.deserialize(tracer)
        }
        self.finding.borrow_mut().stack_at_place = stack::position();
        deserialize(seed, Tracer { pass: self, steps }.inside::<S::Value>())
    }

    fn read_sample<S: DeserializeSeed<'de>>(&self, node: usize, sample: &mut &'de [u8], seed: S) -> Read<S::Value> {
        let mut budget = Budget::new(usize::MAX, 0);
        let mut input = Input::new(sample, &UNTRACED, &mut budget)?;
        input.nodes = self.nodes;
        let value = self.nodes[node].read(&mut input, seed);
        *sample = input.rest;
        value
    }
}

#[derive(Clone, Copy)]
struct Tracer<'t, 'de> {
    pass: &'t Pass<'de>,
    steps: usize,
}

impl<'t, 'de> Tracer<'t, 'de> {
    /// For a value that is, or lies in, a `T`.
    fn inside<T>(self) -> Self {
        if self.steps == self.pass.path.len() {
            self.pass.finding.borrow_mut().place = Some(Place {
                id: typeid::of::<T>(),
                name: type_name::<T>(),
                size: size_of::<T>(),
                room: room_in::<T>(),
            });
        }
        self
    }

    /// The part that the path chooses. If the path ends here, this notes what `V` asks for instead.
    #[inline(never)]
    fn part<V: Visitor<'de>>(self, kind: Kind, title: &'static str, len: usize) -> Option<Part<'t, 'de>> {
        let Some(step) = self.pass.path.get(self.steps) else {
            let mut finding = self.pass.finding.borrow_mut();
            let (visitor, type_name) = ((typeid::of::<V>(), type_name::<V>()), type_name::<V::Value>());
            finding.note_type(type_name, size_of::<V::Value>());
            let (size, own) = (size_of::<V::Value>(), [typeid::of::<V::Value>(), typeid::of::<Option<V::Value>>()]);
            finding.boxed =
                finding.place.filter(|place| size > place.room as usize && !own.contains(&place.id)).map(|_| size);
            if is_buffer::<V>() {
                finding.note_buffer(stack::position());
            }
            // A type that is read as another one may keep that behind a lock, which takes room or a pointer.
            let is_as_large = |place: Place| place.room != 0 && place.size == size;
            finding.may_lock |=
                len > 0 && finding.place.is_some_and(|place| !place.name.contains(type_name) && !is_as_large(place));
            finding.flat = Flat::scalar::<V::Value>().filter(|_| Kind::of::<V::Value>() == Some(kind));
            finding.request = Some(Request { kind, title, len, visitor, type_name });
            return None;
        };
        Some(Part { tracer: Self { steps: self.steps + 1, ..self }, step, front: &step.front, passed: 0 })
    }

    fn leaf<V: Visitor<'de>>(self, kind: Kind, title: &'static str) -> Read<V::Value> {
        self.part::<V>(kind, title, 0);
        Err(stop())
    }
}

macro_rules! leaves {
    ($($method:ident $kind:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Read<V::Value> {
            self.leaf::<V>(Kind::$kind, "")
        }
    )*};
}

impl<'de> Deserializer<'de> for Tracer<'_, 'de> {
    type Error = WireError;

    leaves! {
        deserialize_u8 U8, deserialize_u16 U16, deserialize_u32 U32, deserialize_u64 U64,
        deserialize_i8 I8, deserialize_i16 I16, deserialize_i32 I32, deserialize_i64 I64,
        deserialize_u128 U128, deserialize_i128 I128, deserialize_f32 F32, deserialize_f64 F64,
        deserialize_bool Bool, deserialize_char Char, deserialize_unit Unit,
        deserialize_str Str, deserialize_string Str, deserialize_bytes Bytes, deserialize_byte_buf Bytes,
        deserialize_any Any, deserialize_identifier Any, deserialize_ignored_any Any,
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, title: &'static str, _: V) -> Read<V::Value> {
        self.leaf::<V>(Kind::Unit, title)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_some(self.part::<V>(Kind::Option, "", 1).ok_or_else(stop)?.tracer.inside::<V::Value>())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, title: &'static str, visitor: V) -> Read<V::Value> {
        let part = self.part::<V>(Kind::Newtype, title, 1).ok_or_else(stop)?;
        // A derived impl also reads its content as an element, which shows the content's type.
        match is_derived(type_name::<V>()) {
            true => visitor.visit_seq(part),
            false => visitor.visit_newtype_struct(part.tracer.inside::<V::Value>()),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_seq(self.part::<V>(Kind::Sequence, "", 1).ok_or_else(stop)?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        visitor.visit_map(Entry(self.part::<V>(Kind::Map, "", 2).ok_or_else(stop)?))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Read<V::Value> {
        // Unless a format is human-readable, serde drops the scope of an IPv6 socket address.
        let place = self.pass.finding.borrow().place;
        if type_name::<V::Value>().ends_with("Ipv6Addr, u16)")
            && place.is_some_and(|place| place.name.contains("SocketAddrV6"))
        {
            return self.deserialize_any(visitor);
        }
        // serde's own tuples stop at 16. A much longer one is an array, whose first element tells all.
        let is_array = len > 32 || (len > 0 && type_name::<V::Value>().starts_with('['));
        match self.part::<V>(if is_array { Kind::Array } else { Kind::Tuple }, "", len) {
            Some(part) => visitor.visit_seq(part),
            None if is_array => visitor.visit_seq(FirstElement::<V::Value>(&self.pass.finding, len, PhantomData)),
            None => Err(stop()),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, title: &'static str, len: usize, visitor: V) -> Read<V::Value> {
        visitor.visit_seq(self.part::<V>(Kind::Tuple, title, len).ok_or_else(stop)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, title: &'static str, names: Names, visitor: V) -> Read<V::Value> {
        let finding = &self.pass.finding;
        match (self.part::<V>(Kind::Struct, title, names.len()), self.pass.goal) {
            (Some(part), _) => visitor.visit_map(part),
            (None, Goal::ReadInOrder) => {
                let value = visitor.visit_seq(FirstElement::<()>(finding, 0, PhantomData));
                finding.borrow_mut().succeeded |= value.is_ok();
                Err(stop())
            }
            (None, _) => {
                finding.borrow_mut().name_each(names);
                visitor.visit_map(Aliases(finding, names))
            }
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, title: &'static str, names: Names, visitor: V) -> Read<V::Value> {
        let Some(part) = self.part::<V>(Kind::Enum, title, names.len()) else {
            self.pass.finding.borrow_mut().name_each(names);
            return Err(stop());
        };
        visitor.visit_enum(part)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The element, field or variant that the path has chosen.
struct Part<'t, 'de> {
    tracer: Tracer<'t, 'de>,
    step: &'de Step,
    front: &'de [u8],
    /// How many parts have been given from `front`.
    passed: usize,
}

impl<'de> Part<'_, 'de> {
    /// Runs the chosen part's seed. The pass is over then, even if a type has made a value out of nothing.
    fn run<S: DeserializeSeed<'de>, T>(&self, seed: S) -> Read<T> {
        self.tracer.pass.run(self.tracer.steps, seed).and(Err(stop()))
    }

    fn name(&self) -> BorrowedStrDeserializer<'de, WireError> {
        let names = self.tracer.pass.nodes[self.step.first + self.step.index].names;
        BorrowedStrDeserializer::new(names.first().unwrap_or(&""))
    }
}

impl<'de> de::SeqAccess<'de> for Part<'_, 'de> {
    type Error = WireError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        if self.passed == self.step.index {
            return self.run(seed);
        }
        self.passed += 1;
        self.tracer.pass.read_sample(self.step.first + self.passed - 1, &mut self.front, seed).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Part<'_, 'de> {
    type Error = WireError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        if core::mem::replace(&mut self.passed, 1) == 1 {
            return Err(stop());
        }
        seed.deserialize(self.name()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.run(seed)
    }
}

impl<'t, 'de> de::EnumAccess<'de> for Part<'t, 'de> {
    type Error = WireError;
    type Variant = Tracer<'t, 'de>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<(S::Value, Self::Variant)> {
        Ok((seed.deserialize(self.name())?, self.tracer))
    }
}

impl<'de> de::VariantAccess<'de> for Tracer<'_, 'de> {
    type Error = WireError;

    fn unit_variant(self) -> Done {
        self.leaf::<de::IgnoredAny>(Kind::Unit, "variant").map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Read<S::Value> {
        self.part::<de::IgnoredAny>(Kind::Newtype, "variant", 1).ok_or_else(stop)?.run(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Read<V::Value> {
        self.deserialize_tuple_struct("variant", len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: Names, visitor: V) -> Read<V::Value> {
        self.deserialize_struct("variant", names, visitor)
    }
}

/// A map's key is part 0, and its value part 1.
struct Entry<'t, 'de>(Part<'t, 'de>);

impl<'de> de::MapAccess<'de> for Entry<'_, 'de> {
    type Error = WireError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        de::SeqAccess::next_element_seed(&mut self.0, seed)
    }

    /// Maps ask for whole entries, which lets this reach the value without making a key up.
    fn next_entry_seed<K, V>(&mut self, key: K, value: V) -> Read<Option<(K::Value, V::Value)>>
    where
        K: DeserializeSeed<'de>,
        V: DeserializeSeed<'de>,
    {
        if self.0.step.index == 0 { self.0.run(key) } else { self.0.run(value) }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<S::Value> {
        self.0.run(seed)
    }
}

/// Notes that an element is asked for, and whether `A` is an array of so many of them.
struct FirstElement<'f, A>(&'f RefCell<Finding>, usize, PhantomData<A>);

impl<'de, A> de::SeqAccess<'de> for FirstElement<'_, A> {
    type Error = WireError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, _: S) -> Read<Option<S::Value>> {
        let mut finding = self.0.borrow_mut();
        finding.succeeded = true;
        if size_of::<A>() > 0 {
            finding.array = Array::of::<A, S::Value>(self.1);
        }
        Err(stop())
    }
}

/// Finds out which of a struct's names are one field's. A derived impl turns each into a variant of a small enum.
struct Aliases<'f>(&'f RefCell<Finding>, Names);

impl<'de> de::MapAccess<'de> for Aliases<'_> {
    type Error = WireError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Read<Option<S::Value>> {
        let seeds = bulk::copies(&seed).filter(|_| type_name::<S::Value>().contains("::__Field")).ok_or_else(stop)?;
        let field = |name| seeds().deserialize(BorrowedStrDeserializer::<WireError>::new(name));
        let fields: Read<Vec<_>> = self.1.iter().map(|name| Ok(core::mem::discriminant(&field(name)?))).collect();
        let (fields, mut groups, mut start) = (fields?, Vec::new(), 0);
        for end in (1..=fields.len()).filter(|&end| fields.get(end) != Some(&fields[end - 1])) {
            groups.push(&self.1[core::mem::replace(&mut start, end)..end]);
        }
        self.0.borrow_mut().names = groups;
        Err(stop())
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, _: S) -> Read<S::Value> {
        Err(stop())
    }
}
