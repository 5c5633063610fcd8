//! The values that are timed. Each can be made at any size, and gives a few of its parts as a check.

#![allow(missing_docs)]

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A value to time.
pub trait Shape: Clone + Serialize + for<'de> Deserialize<'de> {
    /// One with `len` elements.
    fn make(len: usize) -> Self;

    /// Its length and its last element, as one number. Reading all of it would take longer than the call.
    fn check(&self) -> u64;
}

/// An element of a vector.
pub trait Element: Clone + Serialize + for<'de> Deserialize<'de> {
    fn make(index: u64) -> Self;
    fn check(&self) -> u64;
}

impl<T: Element> Shape for Vec<T> {
    fn make(len: usize) -> Self {
        (0..len as u64).map(T::make).collect()
    }

    fn check(&self) -> u64 {
        check_all(self)
    }
}

pub fn check_all<T: Element>(elements: &[T]) -> u64 {
    elements.last().map_or(0, T::check).wrapping_add(elements.len() as u64)
}

/// Spreads an index over all bits, so that no branch on a value is predictable.
fn scramble(index: u64) -> u64 {
    let product = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (product ^ product >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    pub x: f32,
    pub y: f32,
    pub z: f32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: u64,
    pub name: String,
    pub email: Option<String>,
    pub age: Option<u8>,
    pub balance: f64,
    pub status: Status,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Status {
    Active,
    Suspended { days: u32 },
    Closed(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LogLine {
    pub address: [u8; 4],
    pub user: String,
    pub date: String,
    pub request: String,
    pub code: u16,
    pub size: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Triangle {
    pub corners: (Point, Point, Point),
    pub normal: Point,
}

/// It needs the described form.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Event {
    Click { x: u32, y: u32 },
    Input { field: String, text: String },
}

macro_rules! elements {
    ($($kind:ty: |$random:ident| $make:expr, |$this:ident| $check:expr;)*) => {$(
        impl Element for $kind {
            fn make(index: u64) -> Self {
                let $random = scramble(index);
                $make
            }

            fn check(&self) -> u64 {
                let $this = self;
                $check
            }
        }
    )*};
}

elements! {
    u8: |random| random as u8, |byte| u64::from(*byte);
    bool: |random| random % 2 == 1, |flag| u64::from(*flag);
    [u8; 32]: |random| [random as u8; 32], |hash| hash[31].into();
    [f32; 3]: |random| [random as f32, 0.5, (random >> 20) as f32], |point| point[2] as u64;
    Point: |random| Point { x: random as f32, y: 0.5, z: (random >> 20) as f32 }, |point| point.z as u64;
    Record: |random| Record {
        id: random,
        name: format!("user {}", random % 10u64.pow(3 + (random % 8) as u32)),
        email: (!random.is_multiple_of(3)).then(|| format!("user{}@example.com", random % 100_000)),
        age: (!random.is_multiple_of(5)).then_some(random as u8 % 90),
        balance: random as f64 / 100.0,
        status: match random % 7 {
            0 => Status::Suspended { days: random as u32 % 30 },
            1 => Status::Closed("moved away".into()),
            _ => Status::Active,
        },
    }, |record| record.id + record.name.len() as u64;
    LogLine: |random| LogLine {
        address: (random as u32).to_le_bytes(),
        user: ["-", "admin", "operator"][random as usize % 3].into(),
        date: format!("{}/Jan/2027:{:02}:{:02}:00 +0000", random % 28 + 1, random % 24, random % 60),
        request: format!("GET /{} HTTP/1.1", "path/".repeat(random as usize % 9)),
        code: [200, 304, 404][random as usize % 3],
        size: random % 100_000,
    }, |line| line.size + line.request.len() as u64;
    Triangle: |random| Triangle {
        corners: (Element::make(random), Element::make(random + 1), Element::make(random + 2)),
        normal: Element::make(random + 3),
    }, |triangle| triangle.normal.check();
    Event: |random| match random % 2 {
        0 => Event::Click { x: random as u32 % 4000, y: 7 },
        _ => Event::Input { field: "search".into(), text: random.to_string() },
    }, |event| match event {
        Event::Click { x, .. } => u64::from(*x),
        Event::Input { text, .. } => text.len() as u64,
    };
}

/// Lists of numbers, by two keys.
pub type Index = BTreeMap<String, BTreeMap<u32, Vec<u64>>>;

impl Shape for Index {
    fn make(len: usize) -> Self {
        let inner = |random: u64| (0..random % 12).map(|key| (key as u32, vec![random; key as usize % 5])).collect();
        (0..len as u64).map(scramble).map(|random| (format!("term {random:x}"), inner(random))).collect()
    }

    fn check(&self) -> u64 {
        self.last_key_value().map_or(0, |(key, inner)| (self.len() + key.len() + inner.len()) as u64)
    }
}

/// An element is about 200 bytes of JSON.
impl Shape for Value {
    fn make(len: usize) -> Self {
        let item = |record: Record| {
            let tags = &["new", "checked", "partner"][..record.id as usize % 4];
            json!({ "account": record, "tags": tags, "verified": record.id.is_multiple_of(2), "note": null })
        };
        (0..len as u64).map(Element::make).map(item).collect()
    }

    fn check(&self) -> u64 {
        let items = self.as_array().map_or(&[][..], |items| items);
        items.last().and_then(|item| item["account"]["id"].as_u64()).unwrap_or(0) + items.len() as u64
    }
}
