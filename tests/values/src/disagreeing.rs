//! Types whose `Serialize` and `Deserialize` disagree.

#![allow(missing_docs, dead_code, non_snake_case)]

use alloc::vec::Vec;

use serde::{Deserialize, Serialize, Serializer};

macro_rules! disagreeing {
    ($($name:ident: $value:expr, $definition:item)*) => {
        $(#[derive(Clone, Debug, Serialize, Deserialize)] $definition)*

        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Disagreeing {
            $($name($name),)*
        }

        impl Disagreeing {
            /// A value of each that would arrive changed, with the name of its type.
            pub fn all() -> Vec<(Self, &'static str)> {
                [$((Self::$name($value), stringify!($name)),)*].into()
            }
        }

        /// Each type by itself, so that none makes the library wary of another.
        #[enclave_calls::ecalls]
        pub trait Singly {
            $(fn $name(&self, value: $name);)*
        }

        impl Singly for () {
            $(fn $name(&self, value: $name) {
                panic!("{value:?} has arrived");
            })*
        }

        #[cfg(feature = "host")]
        impl Disagreeing {
            pub fn send_singly(self, enclave: &SinglyProxy) -> Result<(), enclave_calls::CallError> {
                match self {
                    $(Self::$name(value) => enclave.$name(value),)*
                }
            }
        }
    };
}

disagreeing! {
    Shifted: Shifted(1, 2), pub struct Shifted(#[serde(skip_serializing)] u32, #[serde(skip_deserializing)] u32);
    ShiftedVariant: ShiftedVariant::Both(1, 2),
        pub enum ShiftedVariant { Both(#[serde(skip_serializing)] u32, #[serde(skip_deserializing)] u32) }
    ShiftedBehindUrl: ShiftedBehindUrl("mailto:a".parse().expect("a URL"), 1, 2),
        pub struct ShiftedBehindUrl(url::Url, #[serde(skip_serializing)] u8, #[serde(skip_deserializing)] u8);
    ShiftedBehindPicky: ShiftedBehindPicky(Picky(77), 1, 2),
        pub struct ShiftedBehindPicky(Picky, #[serde(skip_serializing)] u8, #[serde(skip_deserializing)] u8);
    Aliased: Aliased { a: 1, b: 2 },
        pub struct Aliased { #[serde(skip_serializing, alias = "b")] a: u32, #[serde(skip_deserializing)] b: u32 }
    Crossed: Crossed { a: 1, b: 2 },
        pub struct Crossed { #[serde(skip_serializing, default, alias = "c")] a: u32, #[serde(skip_deserializing)] b: u32 }
    Unwritten: Unwritten { a: 1 }, pub struct Unwritten { #[serde(skip_serializing)] a: u32 }
    Unread: Unread { a: 1 }, pub struct Unread { #[serde(skip_deserializing)] a: u32 }
    Swapped: Swapped { a: 1, b: 2 },
        pub struct Swapped { #[serde(rename(serialize = "b"))] a: u32, #[serde(rename(serialize = "a"))] b: u32 }
    SwappedVariants: SwappedVariants::A,
        pub enum SwappedVariants { #[serde(rename(serialize = "B"))] A, #[serde(rename(serialize = "A"))] B }
    Float: Float { a: 5 }, pub struct Float { #[serde(serialize_with = "as_float")] a: u64 }
    Sometimes: Sometimes([Fickle { a: 0 }; 20].into_iter().chain([Fickle { a: 5 }]).collect()),
        pub struct Sometimes(Vec<Fickle>);
    Ambiguous: Ambiguous::Wide(5), #[serde(untagged)] pub enum Ambiguous { Narrow(u8), Wide(u64) }
    Gap: Gap(None, 2), pub struct Gap(#[serde(skip_serializing_if = "Option::is_none")] Option<u8>, #[serde(default)] u8);
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fickle {
    #[serde(serialize_with = "as_float_unless_zero")]
    a: u64,
}

/// It rejects every sample that tracing could make up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u8", into = "u8")]
pub struct Picky(pub u8);

impl TryFrom<u8> for Picky {
    type Error = &'static str;

    fn try_from(value: u8) -> Result<Self, Self::Error> {
        (value == 77).then_some(Self(value)).ok_or("it is not 77")
    }
}

impl From<Picky> for u8 {
    fn from(picky: Picky) -> Self {
        picky.0
    }
}

fn as_float<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(*value as f64)
}

fn as_float_unless_zero<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    if *value == 0 {
        return serializer.serialize_u64(0);
    }
    as_float(value, serializer)
}
