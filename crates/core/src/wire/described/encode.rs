//! Writes the described form.

use serde::ser::{self, Serialize};

use super::tag;
use crate::wire::bulk;
use crate::wire::error::{Done, WireError};
use crate::wire::schema::Depth;
use crate::wire::sink::{Count, Sink};

/// Writes `value`, which lies so deep.
#[inline(always)]
pub fn write<T: Serialize + ?Sized>(sink: &mut Sink<'_>, depth: Depth, value: &T) -> Done {
    value.serialize(Encoder { sink, depth })
}

struct Encoder<'e, 's> {
    sink: &'e mut Sink<'s>,
    depth: Depth,
}

/// A sequence, a tuple, a map or a struct. Its count is filled in at the end, as not every type knows it before.
struct Parts<'e, 's> {
    encoder: Encoder<'e, 's>,
    count: Count,
}

#[inline(always)]
fn write_string(sink: &mut Sink<'_>, text: &str) -> Done {
    if text.len() >= 128 {
        return write_bytes(sink, tag::STRING, text.as_bytes());
    }
    sink.write(&[tag::SHORT_STRING + text.len() as u8])?;
    sink.write(text.as_bytes())
}

fn write_bytes(sink: &mut Sink<'_>, tag: u8, bytes: &[u8]) -> Done {
    sink.write(&[tag])?;
    sink.write_counted(bytes.len(), bytes)
}

impl<'e, 's> Encoder<'e, 's> {
    #[inline]
    fn parts(self, tag: u8) -> Result<Parts<'e, 's>, WireError> {
        self.sink.write(&[tag])?;
        Ok(Parts {
            count: self.sink.open_count()?,
            encoder: Self { depth: self.depth.nested()?.check_stack()?, ..self },
        })
    }

    /// A variant with content is a map from its name.
    #[inline]
    fn variant(self, name: &str) -> Result<Self, WireError> {
        self.sink.write(&[tag::MAP, 1, 0, 0, 0])?;
        write_string(self.sink, name)?;
        Ok(Self { depth: self.depth.nested()?.check_stack()?, ..self })
    }
}

macro_rules! numbers {
    ($($method:ident: $number:ty, $tag:ident;)*) => {$(
        #[inline]
        fn $method(self, value: $number) -> Done {
            let mut bytes = [tag::$tag; 1 + core::mem::size_of::<$number>()];
            bytes[1..].copy_from_slice(&value.to_le_bytes());
            self.sink.write(&bytes)
        }
    )*};
}

impl<'e, 's> ser::Serializer for Encoder<'e, 's> {
    type Ok = ();
    type Error = WireError;
    type SerializeSeq = Parts<'e, 's>;
    type SerializeMap = Parts<'e, 's>;
    type SerializeTuple = Parts<'e, 's>;
    type SerializeTupleStruct = Parts<'e, 's>;
    type SerializeTupleVariant = Parts<'e, 's>;
    type SerializeStruct = Parts<'e, 's>;
    type SerializeStructVariant = Parts<'e, 's>;

    numbers! {
        serialize_u8: u8, U8; serialize_u16: u16, U16; serialize_u32: u32, U32; serialize_u64: u64, U64;
        serialize_i8: i8, I8; serialize_i16: i16, I16; serialize_i32: i32, I32; serialize_i64: i64, I64;
        serialize_u128: u128, U128; serialize_i128: i128, I128; serialize_f32: f32, F32; serialize_f64: f64, F64;
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Done {
        self.sink.write(&[if value { tag::TRUE } else { tag::FALSE }])
    }

    fn serialize_char(self, value: char) -> Done {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Done {
        write_string(self.sink, value)
    }

    fn serialize_bytes(self, value: &[u8]) -> Done {
        write_bytes(self.sink, tag::BYTES, value)
    }

    #[inline]
    fn serialize_none(self) -> Done {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.sink.write(&[tag::SOME])?;
        write(self.sink, self.depth.wrapped()?.check_stack()?, value)
    }

    #[inline]
    fn serialize_unit(self) -> Done {
        self.sink.write(&[tag::NULL])
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Done {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, name: &'static str) -> Done {
        self.serialize_str(name)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Done {
        write(self.sink, self.depth.wrapped()?.check_stack()?, value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, name: &'static str, value: &T) -> Done {
        value.serialize(self.variant(name)?)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Self::SerializeSeq, WireError> {
        self.parts(tag::SEQUENCE)
    }

    #[inline]
    fn collect_seq<I: IntoIterator>(self, items: I) -> Done
    where
        I::Item: Serialize,
    {
        if let Some((_, bytes)) = bulk::content(&items).filter(|_| bulk::is::<I::Item, &u8>()) {
            return write_bytes(self.sink, tag::U8_SEQUENCE, bytes);
        }
        let mut sequence = self.parts(tag::SEQUENCE)?;
        items.into_iter().try_for_each(|item| sequence.add(&item))?;
        sequence.finish()
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap, WireError> {
        self.parts(tag::MAP)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Parts<'e, 's>, WireError> {
        self.parts(tag::TUPLE)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Parts<'e, 's>, WireError> {
        self.parts(tag::TUPLE)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Parts<'e, 's>, WireError> {
        self.variant(name)?.parts(tag::TUPLE)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Parts<'e, 's>, WireError> {
        self.parts(tag::MAP)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Parts<'e, 's>, WireError> {
        self.variant(name)?.parts(tag::MAP)
    }
}

impl Parts<'_, '_> {
    #[inline(always)]
    fn add<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.count.value = self.count.value.wrapping_add(1);
        write(self.encoder.sink, self.encoder.depth, value)
    }

    #[inline(always)]
    fn finish(self) -> Done {
        self.encoder.sink.close_count(self.count);
        Ok(())
    }
}

macro_rules! parts {
    ($($shape:ident::$method:ident($($name:ident)?)),*) => {$(
        impl ser::$shape for Parts<'_, '_> {
            type Ok = ();
            type Error = WireError;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Done {
                $(write_string(self.encoder.sink, $name)?;)?
                self.add(value)
            }

            #[inline]
            fn end(self) -> Done {
                self.finish()
            }
        }
    )*};
}

parts! {
    SerializeSeq::serialize_element(),
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name),
    SerializeStructVariant::serialize_field(name)
}

impl ser::SerializeMap for Parts<'_, '_> {
    type Ok = ();
    type Error = WireError;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        write(self.encoder.sink, self.encoder.depth, key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.add(value)
    }

    #[inline]
    fn end(self) -> Done {
        self.finish()
    }
}
