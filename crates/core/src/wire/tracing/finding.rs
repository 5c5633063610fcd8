//! What one pass has seen.

use alloc::vec::Vec;
use core::any::TypeId;

use crate::wire::bulk::{Array, Flat};
use crate::wire::error::WireError;
use crate::wire::schema::Kind;

pub type Names = &'static [&'static str];

/// Ends a pass.
pub fn stop() -> WireError {
    WireError::new("")
}

/// What a type has asked for.
#[derive(Clone, Copy)]
pub struct Request {
    pub kind: Kind,
    /// The name that serde has for it, or "variant".
    pub title: &'static str,
    pub len: usize,
    /// The id and the name of the visitor's type.
    pub visitor: (TypeId, &'static str),
    /// The name of the type that the visitor makes.
    pub type_name: &'static str,
}

/// The type of the field or element that a node's value goes to.
#[derive(Clone, Copy)]
pub struct Place {
    pub id: TypeId,
    pub name: &'static str,
    pub size: usize,
    /// See [`crate::wire::budget::room_in`].
    pub room: u32,
}

/// Whether a visitor of this name comes from `#[derive(Deserialize)]`.
pub fn is_derived(visitor: &str) -> bool {
    visitor.contains("::__Visitor")
}

#[derive(Default)]
pub struct Finding {
    /// `None` if the pass has not reached its node.
    pub request: Option<Request>,
    /// The names of each field or variant.
    pub names: Vec<Names>,
    pub flat: Option<Flat>,
    pub array: Option<Array>,
    pub place: Option<Place>,
    /// The size of the node's value, if it has a block of its own.
    pub boxed: Option<usize>,
    /// Whether the node's type needs no schema.
    pub is_simple: bool,
    /// The answer to a goal that is a question.
    pub succeeded: bool,
    /// Of all types on the way: the size of the largest, and whether one may have a lock in it.
    pub largest: usize,
    pub may_lock: bool,
    /// Where the stack was when the place's type was run.
    pub stack_at_place: usize,
    /// See [`Finding::note_buffer`].
    pub hidden: usize,
}

impl Finding {
    pub fn note_type(&mut self, name: &str, size: usize) {
        self.largest = self.largest.max(size);
        self.may_lock |= name.contains("Mutex<") || name.contains("RwLock<");
    }

    /// For a type that serde reads through its buffer. If that is in a `Box`, serde shows it nowhere. But by the time
    /// that it asks for input, the stack holds room for one, so the `stack`'s position tells if it is large.
    pub fn note_buffer(&mut self, stack: usize) {
        const COPIES: usize = if cfg!(debug_assertions) { 4 } else { 1 };
        let size = self.stack_at_place.saturating_sub(stack) / COPIES;
        if size > 2048 && self.place.is_some_and(|place| place.room == 0) {
            (self.hidden, self.largest) = (size, self.largest.max(size));
        }
    }

    pub fn name_each(&mut self, names: Names) {
        self.names = names.chunks(1).collect();
    }

    /// Whether the type might read a value into another field than it was written from, with nothing in the shape to
    /// show it. Skipping a field in each direction does that, unless fields go by one name each.
    pub fn may_mix_fields(&self) -> bool {
        let Some(Request { kind, title, len, visitor: (_, visitor), .. }) = self.request else { return false };
        let is_by_hand = !is_derived(visitor) && !visitor.starts_with("serde_core::");
        match kind {
            Kind::Tuple => len > 0 && !title.is_empty(),
            Kind::Struct => len > 0 && (self.names.len() != len || is_by_hand),
            _ => false,
        }
    }
}
