//! The trusted half of the benchmarks of large values. For each shape, one method takes it and one returns it.

#![no_std]
#![allow(clippy::ptr_arg, reason = "one macro writes the methods of vectors and of other shapes")]

extern crate alloc;

pub mod shapes;

use alloc::vec::Vec;

use serde_json::Value;
use shapes::{Event, Index, LogLine, Point, Record, Shape, Triangle};
use spin::mutex::SpinMutex;

macro_rules! interface {
    ($($take:ident $give:ident: $shape:ty;)*) => {
        /// The calls that are timed.
        #[enclave_calls::ecalls]
        pub trait Values {
            /// The check of bytes that are not decoded.
            fn take_slice(&self, bytes: &[u8]) -> u64;
        $(
            /// The value's check.
            fn $take(&self, value: &$shape) -> u64;
            /// A clone of a value of `len` elements, which is made once.
            fn $give(&self, len: usize) -> $shape;
        )*}

        /// The last value of each shape that was asked for, with its length.
        #[derive(Default)]
        pub struct Store {$(
            $give: SpinMutex<Option<(usize, $shape)>>,
        )*}

        impl Values for Store {
            fn take_slice(&self, bytes: &[u8]) -> u64 {
                shapes::check_all(bytes)
            }
        $(
            fn $take(&self, value: &$shape) -> u64 {
                value.check()
            }

            fn $give(&self, len: usize) -> $shape {
                let mut kept = self.$give.lock();
                let value = kept.take().filter(|(made, _)| *made == len).unwrap_or_else(|| (len, Shape::make(len)));
                kept.insert(value).1.clone()
            }
        )*}
    };
}

interface! {
    take_bytes give_bytes: Vec<u8>;
    take_hashes give_hashes: Vec<[u8; 32]>;
    take_triples give_triples: Vec<[f32; 3]>;
    take_flags give_flags: Vec<bool>;
    take_points give_points: Vec<Point>;
    take_records give_records: Vec<Record>;
    take_log give_log: Vec<LogLine>;
    take_mesh give_mesh: Vec<Triangle>;
    take_index give_index: Index;
    take_events give_events: Vec<Event>;
    take_json give_json: Value;
}

/// The enclave's constructor.
pub fn start(_: enclave_calls::Host) -> Store {
    Store::default()
}

enclave_calls::export!(ValuesProxy, start);
