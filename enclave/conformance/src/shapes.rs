//! Types that exercise serde's data model.

#![allow(missing_docs)]

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// Every shape that the wire format carries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Everything {
    Nothing,
    Unit(()),
    Scalars(bool, char, i8, u16, i32, u64),
    Wide { unsigned: u128, signed: i128 },
    Floats(f32, f64),
    Bytes(Vec<u8>),
    Table(Vec<Vec<String>>),
    Maybe(Option<Box<Self>>),
    Either(Result<Box<Self>, String>),
    List(Vec<Self>),
    Map(BTreeMap<String, Self>),
}

/// The serde shapes that need a self-describing format, and one that does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Awkward {
    Untagged(Untagged),
    Flattened(Flattened),
    Skipping(Skipping),
    Tagged(Tagged),
    Plain(Point),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Untagged {
    Number(u32),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flattened {
    #[serde(flatten)]
    point: Point,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipping {
    #[serde(skip_serializing_if = "Option::is_none")]
    first: Option<u8>,
    second: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum Tagged {
    Only { value: u32 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub x: u32,
}

impl Awkward {
    /// A value of each shape that cannot cross, with the attribute to blame.
    pub fn all() -> [(Self, &'static str); 4] {
        [
            (Self::Untagged(Untagged::Number(7)), "untagged"),
            (Self::Flattened(Flattened { point: Point { x: 7 } }), "flatten"),
            (Self::Skipping(Skipping { first: None, second: 0 }), "skip_serializing_if"),
            (Self::Tagged(Tagged::Only { value: 7 }), "tag"),
        ]
    }
}

/// Any number can be sent as this, but only an even one is received.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub struct Even(pub u64);

impl TryFrom<u64> for Even {
    type Error = &'static str;

    fn try_from(value: u64) -> Result<Self, Self::Error> {
        (value & 1 == 0).then_some(Self(value)).ok_or("the number is odd")
    }
}
