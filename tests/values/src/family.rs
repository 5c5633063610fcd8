//! Derived types that use each of serde's attributes, and that nest in each other in any order.

#![allow(missing_docs, dead_code)]

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, LinkedList, VecDeque};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::net::IpAddr;
use core::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! family {
    ($($definition:item)*) => {$(
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[cfg_attr(feature = "host", derive(arbitrary::Arbitrary))]
        $definition
    )*};
}

family! {
    /// Any of the others.
    pub enum Member {
        Nothing,
        Compact(Compact),
        Renamed(Renamed),
        Optional(Box<Optional>),
        Converted(Converted),
        Tagged(Box<Tagged>),
        Adjacent(Box<Adjacent>),
        Untagged(Box<Untagged>),
        Flattened(Box<Flattened>),
        Labelled(Box<Labelled>),
        List(Vec<Member>),
        Keyed(BTreeMap<i16, Member>),
        Pair(Box<Member>, Option<Box<Member>>),
        Either(Result<Box<Member>, String>),
    }

    /// It needs no self-description.
    pub enum Compact {
        Unit(()),
        Marker(Marker),
        Scalars(bool, char, i8, u16, i32, u64),
        Wide { unsigned: u128, signed: i128 },
        Floats(f32, f64),
        Text(String),
        Bytes(Vec<u8>),
        Arrays([u8; 32], [[i16; 2]; 3], [bool; 3], [String; 2], [u8; 0]),
        Flat(Vec<[u8; 4]>, Vec<bool>, Vec<[f32; 3]>, Box<[u32]>),
        Points(Vec<Point>, Vec<(u8, Point)>),
        Collections(VecDeque<u8>, LinkedList<i8>, BTreeSet<[u8; 2]>, BTreeMap<String, Option<u8>>),
        Empty(Vec<()>, Vec<Marker>, BTreeMap<(), u8>),
        Options(Option<Option<u8>>, Option<()>),
        Std(IpAddr, Duration, core::ops::Range<u8>),
        Wrapped(Newtype, Transparent, Positional),
        Nested(Vec<Compact>),
    }

    pub struct Marker;
    pub struct Newtype(u32);
    pub struct Positional(u8, #[serde(skip)] #[cfg_attr(feature = "host", arbitrary(default))] u8, i64);

    pub struct Point {
        x: i16,
        is_shown: bool,
        z: u64,
    }

    #[serde(transparent)]
    pub struct Transparent {
        content: Vec<u16>,
    }

    #[serde(rename = "Other", rename_all = "SCREAMING-KEBAB-CASE", rename_all_fields = "camelCase")]
    #[serde(expecting = "a renamed enum", crate = "serde")]
    pub enum Renamed {
        #[serde(skip)]
        Hidden,
        #[serde(alias = "first", alias = "a")]
        FirstCase { some_field: u8, #[serde(alias = "old", alias = "z")] new_name: u8, #[serde(rename = "x y")] spaced: u8 },
        #[serde(rename = "2", rename_all = "UPPERCASE")]
        Second { a_name_that_is_longer_than_its_key_1_in_the_middle: u8, a_name_that_is_longer_than_its_key_2_in_the_middle: u8 },
        #[serde(with = "as_text")]
        Third(u32),
        #[serde(other)]
        Unknown,
    }

    #[serde(deny_unknown_fields)]
    pub struct Optional {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        member: Option<Member>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        numbers: Vec<u8>,
        #[serde(skip_serializing, default = "seven")]
        #[cfg_attr(feature = "host", arbitrary(value = 7))]
        never_written: u8,
        rest: Defaults,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct Defaults {
        kept: u8,
        /// It arrives only if it is false.
        #[serde(skip_deserializing)]
        never_read: bool,
    }

    pub struct Converted {
        #[serde(with = "as_text")]
        text: u32,
        #[serde(serialize_with = "narrow", deserialize_with = "u8_from_wide")]
        small: u8,
        even: Even,
        celsius: Celsius,
        #[serde(with = "RemoteRange")]
        remote: core::ops::Range<i8>,
        bounded: Bounded<u8>,
    }

    #[serde(try_from = "u8", into = "u8")]
    pub struct Even(u8);

    #[serde(from = "(i8,)", into = "(i8,)")]
    pub struct Celsius {
        degrees: i8,
    }

    #[serde(bound = "T: Serialize + for<'any> Deserialize<'any>")]
    pub struct Bounded<T>(T);

    #[serde(tag = "type")]
    pub enum Tagged {
        Bare,
        Fields { member: Member, address: IpAddr, bytes: Vec<u8> },
        Content(Point),
        #[serde(untagged)]
        Other { other: u8 },
    }

    #[serde(tag = "t", content = "c")]
    pub enum Adjacent {
        Bare,
        One(Member),
        Two(u8, String),
        Fields { member: Member },
    }

    /// A small `Wide` would be read as a `Narrow`.
    #[serde(untagged)]
    pub enum Untagged {
        Bare,
        Narrow(u8),
        Wide(i64),
        Text(String),
        Two(bool, Member),
        Fields { member: Member },
    }

    pub struct Flattened {
        id: u8,
        #[serde(flatten)]
        point: Point,
        #[serde(flatten)]
        adjacent: Adjacent,
        open: Open,
    }

    pub struct Open {
        id: u8,
        #[serde(flatten)]
        others: BTreeMap<String, Member>,
    }

    /// It writes a field that it does not read.
    #[serde(tag = "label")]
    pub struct Labelled {
        member: Member,
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "core::ops::Range<i8>")]
struct RemoteRange {
    start: i8,
    end: i8,
}

fn seven() -> u8 {
    7
}

fn narrow<S: Serializer>(value: &u8, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u8(*value)
}

fn u8_from_wide<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
    u64::deserialize(deserializer)?.try_into().map_err(serde::de::Error::custom)
}

mod as_text {
    use super::*;

    pub fn serialize<S: Serializer>(value: &u32, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&value.to_string())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl TryFrom<u8> for Even {
    type Error = &'static str;

    fn try_from(value: u8) -> Result<Self, Self::Error> {
        (value & 1 == 0).then_some(Self(value)).ok_or("the number is odd")
    }
}

impl From<Even> for u8 {
    fn from(even: Even) -> Self {
        even.0
    }
}

impl From<(i8,)> for Celsius {
    fn from((degrees,): (i8,)) -> Self {
        Self { degrees }
    }
}

impl From<Celsius> for (i8,) {
    fn from(celsius: Celsius) -> Self {
        (celsius.degrees,)
    }
}
