//! The serialiser.

use serde::ser::{self, Serialize};

use super::{bulk, with_field, Message, WireError, DEPTH_LIMIT};

type Done = Result<(), WireError>;

pub struct Encoder<'m, 'a> {
    message: &'m mut Message<'a>,
    depth: u32,
    /// Of the names of the fields so far.
    check: u16,
}

impl<'m, 'a> Encoder<'m, 'a> {
    #[inline(always)]
    pub fn new(message: &'m mut Message<'a>) -> Self {
        Self { message, depth: 0, check: 0 }
    }

    #[inline(always)]
    fn deeper(self) -> Result<Self, WireError> {
        if self.depth == DEPTH_LIMIT {
            return Err(WireError::too_deep());
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    #[inline(always)]
    fn part<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        value.serialize(Encoder { message: self.message, depth: self.depth, check: 0 })
    }

    /// Variants go by name: serde numbers them differently in the two directions once one is skipped.
    #[inline(always)]
    fn variant(self, name: &str) -> Result<Self, WireError> {
        let len = u8::try_from(name.len()).map_err(|_| WireError::new("a variant's name is over 255 bytes"))?;
        self.message.write(&[len]);
        self.message.write(name.as_bytes());
        Ok(self)
    }

    /// The count lets the reader notice a field that only one direction skips.
    #[inline(always)]
    fn fields(self, count: usize) -> Result<Self, WireError> {
        self.message.write(&[count as u8]);
        self.deeper()
    }

    #[inline(always)]
    fn collection(self) -> Result<Collection<'m, 'a>, WireError> {
        let count_at = self.message.position();
        self.message.put_count(0);
        Ok(Collection { encoder: self.deeper()?, count_at, count: 0 })
    }
}

macro_rules! numbers {
    ($($method:ident: $number:ty),*) => {$(
        #[inline(always)]
        fn $method(self, value: $number) -> Done {
            self.message.write(&value.to_le_bytes());
            Ok(())
        }
    )*};
}

impl<'m, 'a> ser::Serializer for Encoder<'m, 'a> {
    type Ok = ();
    type Error = WireError;
    type SerializeSeq = Collection<'m, 'a>;
    type SerializeMap = Collection<'m, 'a>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers! {
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128,
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_f32: f32, serialize_f64: f64
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Done {
        self.serialize_u8(value.into())
    }

    #[inline]
    fn serialize_char(self, value: char) -> Done {
        self.serialize_u32(value.into())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Done {
        self.serialize_bytes(value.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.message.put_count(value.len());
        self.message.write(value);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Done {
        self.serialize_bool(false)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.message.write(&[1]);
        value.serialize(self.deeper()?)
    }

    #[inline]
    fn serialize_unit(self) -> Done {
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Done {
        Ok(())
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Done {
        self.variant(variant).map(drop)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Done {
        value.serialize(self.deeper()?)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Done {
        value.serialize(self.variant(variant)?.deeper()?)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Self::SerializeSeq, WireError> {
        self.collection()
    }

    #[inline]
    fn collect_seq<I: IntoIterator>(self, items: I) -> Done
    where
        I::Item: Serialize,
    {
        if let Some((count, bytes)) = bulk::content(&items) {
            self.message.put_count(count);
            self.message.write(bytes);
            return Ok(());
        }
        let mut sequence = self.collection()?;
        items.into_iter().try_for_each(|item| sequence.element(&item))?;
        sequence.finish()
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap, WireError> {
        self.collection()
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, WireError> {
        self.deeper()
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, count: usize) -> Result<Self, WireError> {
        self.fields(count)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        count: usize,
    ) -> Result<Self, WireError> {
        self.variant(name)?.fields(count)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, count: usize) -> Result<Self, WireError> {
        self.fields(count)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        count: usize,
    ) -> Result<Self, WireError> {
        self.variant(name)?.fields(count)
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! fields {
    ($($shape:ident::$method:ident($($name:ident)?)),*) => {$(
        impl ser::$shape for Encoder<'_, '_> {
            type Ok = ();
            type Error = WireError;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Done {
                $(self.check = with_field(self.check, $name);)?
                self.part(value)
            }

            $(fn skip_field(&mut self, $name: &'static str) -> Done {
                Err(WireError::new(&alloc::format!("field `{}` uses `skip_serializing_if`; remove that", $name)))
            })?

            #[inline(always)]
            fn end(self) -> Done {
                $(let $name = self.check; self.message.write(&$name.to_le_bytes());)?
                Ok(())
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

/// A sequence or a map, whose count is filled in at the end.
pub struct Collection<'m, 'a> {
    encoder: Encoder<'m, 'a>,
    count_at: usize,
    count: u32,
}

impl Collection<'_, '_> {
    /// Every element takes a byte or more, so a reader can refuse a count that its input cannot hold.
    #[inline(always)]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        let before = self.encoder.message.position();
        self.encoder.part(value)?;
        if self.encoder.message.position() == before {
            self.encoder.message.write(&[0]);
        }
        self.count = self.count.saturating_add(1);
        Ok(())
    }

    #[inline]
    fn finish(self) -> Done {
        self.encoder.message.patch(self.count_at, &self.count.to_le_bytes());
        Ok(())
    }
}

impl ser::SerializeSeq for Collection<'_, '_> {
    type Ok = ();
    type Error = WireError;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.element(value)
    }

    #[inline]
    fn end(self) -> Done {
        self.finish()
    }
}

impl ser::SerializeMap for Collection<'_, '_> {
    type Ok = ();
    type Error = WireError;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        self.element(key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.encoder.part(value)
    }

    #[inline]
    fn end(self) -> Done {
        self.finish()
    }
}
