//! Other serde codecs, each encoding and decoding a value in one thread, with the settings that are fastest for it.

use std::hint::black_box;

use values_workloads::shapes::Shape;

use crate::harness::Contender;

/// Times `round_trip`, which is lent one buffer for all its turns.
fn codec<'a, T: Shape>(name: &str, value: &'a T, round_trip: impl Fn(&T, &mut Vec<u8>) -> T + 'a) -> Contender<'a> {
    let (mut buffer, expected) = (Vec::new(), value.check());
    Contender::each(name, move |_| assert_eq!(black_box(round_trip(black_box(value), &mut buffer)).check(), expected))
}

/// The binary ones, which cannot carry a type that needs self-description.
pub fn binary<T: Shape>(value: &T) -> Vec<Contender<'_>> {
    // Writing to a slice that is known to be long enough is faster than to a vector.
    let room = 2 * bincode1::serialized_size(value).expect("a size") as usize;
    let fixed = bincode::config::standard().with_fixed_int_encoding();
    vec![
        codec("postcard", value, move |value, buffer| {
            buffer.resize(room, 0);
            postcard::from_bytes(postcard::to_slice(value, buffer).expect("room")).expect("a value")
        }),
        codec("bincode 1", value, move |value, buffer| {
            buffer.resize(room, 0);
            bincode1::serialize_into(&mut buffer[..], value).expect("room");
            bincode1::deserialize(buffer).expect("a value")
        }),
        codec("bincode 2", value, move |value, buffer| {
            buffer.resize(room, 0);
            let len = bincode::serde::encode_into_slice(value, buffer, fixed).expect("room");
            bincode::serde::borrow_decode_from_slice(&buffer[..len], fixed).expect("a value").0
        }),
        codec("bitcode", value, |value, _| {
            bitcode::deserialize(&bitcode::serialize(value).expect("bytes")).expect("a value")
        }),
    ]
}

pub fn json<T: Shape>(value: &T) -> Vec<Contender<'_>> {
    vec![codec("serde_json", value, |value, buffer| {
        buffer.clear();
        serde_json::to_writer(&mut *buffer, value).expect("text");
        serde_json::from_slice(buffer).expect("a value")
    })]
}
