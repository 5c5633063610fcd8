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
