//! Carries the types that serde has no impls for: long arrays and `io::Error`, also in std's containers.
//!
//! An adapter is a value of no size that writes and reads one type. Generated code knows each concrete type, and so
//! can ask for `Pick::<T>::NEW.adapter(parts)`, where `parts` are the adapters of `T`'s type arguments. The compiler
//! takes the first such method that applies: serde's own impl, then a container's, then [`Same`] for the error.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, SeqAccess, VariantAccess, Visitor};
use serde::ser::{Serialize, SerializeTuple, Serializer};

/// An adapter that writes a `T`.
pub trait Writes<T: ?Sized>: Copy {
    /// As `Serialize::serialize`.
    fn write<S: Serializer>(self, value: &T, serializer: S) -> Result<S::Ok, S::Error>;
}

/// An adapter that reads a `T`.
pub trait Reads<'de, T>: Writes<T> {
    /// What serde reads it with.
    type Seed: DeserializeSeed<'de, Value = T>;

    /// That seed.
    fn seed(self) -> Self::Seed;
}

/// The adapter for a type that has serde's impls.
#[derive(Clone, Copy)]
pub struct Same;

impl<T: Serialize + ?Sized> Writes<T> for Same {
    #[inline(always)]
    fn write<S: Serializer>(self, value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        value.serialize(serializer)
    }
}

impl<'de, T: Serialize + Deserialize<'de>> Reads<'de, T> for Same {
    type Seed = PhantomData<T>;

    #[inline(always)]
    fn seed(self) -> PhantomData<T> {
        PhantomData
    }
}

/// The adapter for a container, from those of its type arguments.
#[derive(Clone, Copy)]
pub struct Parts<A, B, C, D>(pub A, pub B, pub C, pub D);

/// Chooses the adapter for `T`.
pub struct Pick<T: ?Sized>(PhantomData<fn(&T)>);

impl<T: ?Sized> Pick<T> {
    /// The only value.
    pub const NEW: Self = Self(PhantomData);
}

impl<T: Serialize + ?Sized> Pick<T> {
    /// The first choice.
    #[inline(always)]
    pub fn adapter<P>(self, _: P) -> Same {
        Same
    }
}

/// The choice for a container.
pub trait PickContainer {
    /// The adapter.
    fn adapter<P>(&self, parts: P) -> P {
        parts
    }
}

/// The last choice, with which the compiler says that the type does not implement `Serialize`.
pub trait PickOther {
    /// The adapter.
    fn adapter<P>(&mut self, _: P) -> Same {
        Same
    }
}

impl<T: ?Sized> PickOther for Pick<T> {}

/// A value with its adapter, for serde to write.
pub struct Adapted<'a, A, T: ?Sized>(pub A, pub &'a T);

impl<A: Writes<T>, T: ?Sized> Serialize for Adapted<'_, A, T> {
    #[inline(always)]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.write(self.1, serializer)
    }
}

/// The seed and the visitor of a container `T`.
pub struct Container<P, T>(P, PhantomData<T>);

/// For each container: its generics with the adapter of each, how it is written, and how it is read.
macro_rules! containers {
    ($(
        $container:ty, [$($part:ident by $adapter:ident),*] $(, const $len:ident)?:
        |$parts:ident, $value:ident, $serializer:ident| $write:expr;
        |$seed:ident, $deserializer:ident| $read:expr;
        { $($visits:tt)* }
    )*) => {$(
        impl<$($part,)* $(const $len: usize)?> PickContainer for Pick<$container> {}

        impl<A: Copy, B: Copy, C: Copy, D: Copy, $($part,)* $(const $len: usize)?> Writes<$container> for Parts<A, B, C, D>
        where
            $($adapter: Writes<$part>,)*
        {
            fn write<S: Serializer>(self, $value: &$container, $serializer: S) -> Result<S::Ok, S::Error> {
                let $parts = self;
                $write
            }
        }

        impl<'de, A: Copy, B: Copy, C: Copy, D: Copy, $($part,)* $(const $len: usize)?> Reads<'de, $container> for Parts<A, B, C, D>
        where
            $($adapter: Reads<'de, $part>,)*
        {
            type Seed = Container<Self, $container>;

            fn seed(self) -> Self::Seed {
                Container(self, PhantomData)
            }
        }

        impl<'de, A: Copy, B: Copy, C: Copy, D: Copy, $($part,)* $(const $len: usize)?> DeserializeSeed<'de>
            for Container<Parts<A, B, C, D>, $container>
        where
            $($adapter: Reads<'de, $part>,)*
        {
            type Value = $container;

            fn deserialize<R: Deserializer<'de>>(self, $deserializer: R) -> Result<$container, R::Error> {
                let $seed = self;
                $read
            }
        }

        impl<'de, A: Copy, B: Copy, C: Copy, D: Copy, $($part,)* $(const $len: usize)?> Visitor<'de>
            for Container<Parts<A, B, C, D>, $container>
        where
            $($adapter: Reads<'de, $part>,)*
        {
            type Value = $container;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(core::any::type_name::<$container>())
            }

            $($visits)*
        }
    )*};
}

fn next<'de, Q: SeqAccess<'de>, T>(elements: &mut Q, adapter: impl Reads<'de, T>) -> Result<T, Q::Error> {
    elements.next_element_seed(adapter.seed())?.ok_or_else(|| de::Error::custom("an array or a tuple is too short"))
}

struct Short<T, const N: usize>(PhantomData<T>);

impl<T, const N: usize> Short<T, N> {
    const CHECK: () = assert!(
        core::mem::size_of::<[T; N]>() <= 64 << 10,
        "an array of over 64 KiB would overflow a thread's stack on its way, even to a `Box`: pass a slice or a `Vec`"
    );
}

#[derive(serde::Deserialize)]
#[serde(variant_identifier)]
enum Outcome {
    Ok,
    Err,
}

containers! {
    [T; N], [T by A], const N:
    |parts, array, serializer| {
        let mut tuple = serializer.serialize_tuple(N)?;
        array.iter().try_for_each(|element| tuple.serialize_element(&Adapted(parts.0, element)))?;
        tuple.end()
    };
    |visitor, deserializer| deserializer.deserialize_tuple(N, visitor);
    {
        fn visit_seq<Q: SeqAccess<'de>>(self, mut elements: Q) -> Result<[T; N], Q::Error> {
            let () = Short::<T, N>::CHECK;
            // Filling an array in place would take several copies of it on the stack.
            let all: Vec<T> = (0..N).map(|_| next(&mut elements, self.0 .0)).collect::<Result<_, _>>()?;
            all.try_into().map_err(|_| de::Error::invalid_length(N, &self))
        }
    }

    Vec<T>, [T by A]:
    |parts, vector, serializer| parts.write(&vector[..], serializer);
    |visitor, deserializer| deserializer.deserialize_seq(visitor);
    {
        fn visit_seq<Q: SeqAccess<'de>>(self, mut elements: Q) -> Result<Vec<T>, Q::Error> {
            core::iter::from_fn(|| elements.next_element_seed(self.0 .0.seed()).transpose()).collect()
        }
    }

    Box<T>, [T by A]:
    |parts, boxed, serializer| parts.0.write(&**boxed, serializer);
    |visitor, deserializer| visitor.0 .0.seed().deserialize(deserializer).map(Box::new);
    {}

    Option<T>, [T by A]:
    |parts, option, serializer| option.as_ref().map(|content| Adapted(parts.0, content)).serialize(serializer);
    |visitor, deserializer| deserializer.deserialize_option(visitor);
    {
        fn visit_none<E: de::Error>(self) -> Result<Option<T>, E> {
            Ok(None)
        }

        fn visit_some<R: Deserializer<'de>>(self, content: R) -> Result<Option<T>, R::Error> {
            self.0 .0.seed().deserialize(content).map(Some)
        }
    }

    Result<T, U>, [T by A, U by B]:
    |parts, result, serializer| {
        result.as_ref().map(|ok| Adapted(parts.0, ok)).map_err(|error| Adapted(parts.1, error)).serialize(serializer)
    };
    |visitor, deserializer| deserializer.deserialize_enum("Result", &["Ok", "Err"], visitor);
    {
        fn visit_enum<Q: de::EnumAccess<'de>>(self, variants: Q) -> Result<Result<T, U>, Q::Error> {
            match variants.variant()? {
                (Outcome::Ok, content) => content.newtype_variant_seed(self.0 .0.seed()).map(Ok),
                (Outcome::Err, content) => content.newtype_variant_seed(self.0 .1.seed()).map(Err),
            }
        }
    }
}

macro_rules! tuples {
    ($($len:literal: $($index:tt $part:ident by $adapter:ident),*;)*) => {
        containers! {$(
            ($($part),*), [$($part by $adapter),*]:
            |parts, tuple, serializer| ($(Adapted(parts.$index, &tuple.$index)),*).serialize(serializer);
            |visitor, deserializer| deserializer.deserialize_tuple($len, visitor);
            {
                fn visit_seq<Q: SeqAccess<'de>>(self, mut elements: Q) -> Result<Self::Value, Q::Error> {
                    Ok(($(next(&mut elements, self.0.$index)?),*))
                }
            }
        )*}
    };
}

tuples! {
    2: 0 T by A, 1 U by B;
    3: 0 T by A, 1 U by B, 2 V by C;
    4: 0 T by A, 1 U by B, 2 V by C, 3 W by D;
}

impl<T> PickContainer for Pick<[T]> {}

impl<A: Writes<T>, B: Copy, C: Copy, D: Copy, T> Writes<[T]> for Parts<A, B, C, D> {
    fn write<S: Serializer>(self, slice: &[T], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(slice.iter().map(|element| Adapted(self.0, element)))
    }
}
