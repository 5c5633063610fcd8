//! Writes the fields of a struct or a tuple, and the elements of a collection.

use serde::ser::{self, Serialize, SerializeSeq};

use super::Output;
use crate::wire::error::{Done, WireError};
use crate::wire::fixed;
use crate::wire::schema::Node;
use crate::wire::sink::Count;

/// A tuple or a struct.
pub struct Fields<'e, 'o> {
    pub output: &'e mut Output<'o>,
    pub parts: &'o [Node],
    /// See [`Node::expect_tuple`].
    pub mask: usize,
    pub len: usize,
    pub written: usize,
}

macro_rules! fields {
    ($($shape:ident::$method:ident($($name:ident)?)),*) => {$(
        impl ser::$shape for Fields<'_, '_> {
            type Ok = ();
            type Error = WireError;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Done {
                let node = self.parts.get(self.written & self.mask)$(.filter(#[inline(always)] |node| node.is_named($name)))?;
                self.written += 1;
                self.output.write(node.ok_or_else(WireError::off_schema)?, value)
            }

            #[inline(always)]
            fn end(self) -> Done {
                (self.written == self.len).then_some(()).ok_or_else(WireError::off_schema)
            }
        }
    )*};
}

fields! {
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name),
    SerializeStructVariant::serialize_field(name)
}

/// A sequence or a map.
pub struct Collection<'e, 'o> {
    pub output: &'e mut Output<'o>,
    pub key: &'o Node,
    pub value: &'o Node,
    pub count: Count,
}

impl Collection<'_, '_> {
    /// Writes `first`, and as many further elements as [`fixed`] can.
    #[inline(never)]
    pub fn add_fixed<T: Serialize>(&mut self, first: T, items: &mut impl Iterator<Item = T>) -> Done {
        let (start, mut known) = (self.output.sink.position(), None);
        self.serialize_element(&first)?;
        let (_, len) = self.output.sink.attempt(|room| {
            known = fixed::write(room, &first);
            false
        });
        // The lengths differ if the schema has a number in the described form.
        let Some(known) = known.filter(|_| self.output.sink.position() == start + len) else { return Ok(()) };
        loop {
            let (mut count, mut declined) = (self.count.value, None);
            self.output.sink.attempt(|room| {
                for item in &mut *items {
                    if !room
                        .attempt(
                            #[inline(always)]
                            |room| fixed::write(room, &item) == Some(known),
                        )
                        .0
                    {
                        declined = Some(item);
                        break;
                    }
                    count = count.wrapping_add(1);
                }
                true
            });
            self.count.value = count;
            // Most often the room has run out, and this makes more.
            let Some(item) = declined else { return Ok(()) };
            self.serialize_element(&item)?;
        }
    }
}

impl SerializeSeq for Collection<'_, '_> {
    type Ok = ();
    type Error = WireError;

    #[inline(always)]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.count.value = self.count.value.wrapping_add(1);
        self.output.write(self.value, value)
    }

    #[inline(always)]
    fn end(self) -> Done {
        self.output.sink.close_count(self.count);
        Ok(())
    }
}

impl ser::SerializeMap for Collection<'_, '_> {
    type Ok = ();
    type Error = WireError;

    #[inline(always)]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        self.output.write(self.key, key)
    }

    #[inline(always)]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        SerializeSeq::serialize_element(self, value)
    }

    #[inline(always)]
    fn end(self) -> Done {
        SerializeSeq::end(self)
    }
}
