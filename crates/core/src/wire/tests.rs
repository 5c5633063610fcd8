//! The wire format against values and hostile bytes.

use alloc::borrow::ToOwned;
use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;
use core::fmt::Debug;
use core::sync::atomic::Ordering::Relaxed;

use proptest::collection::{btree_map, vec as vec_of};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{decode, Message, Put, DEPTH_LIMIT};
use crate::boundary::{PooledBuffer, Word};
use crate::error::Failure;

const LIMIT: usize = 1 << 20;

fn bytes_of(message: &Message<'_>) -> Result<Vec<u8>, Failure> {
    let mut bytes = PooledBuffer::default();
    message.check().and_then(|()| message.append_to(&mut bytes, 0)).map(|()| bytes.to_vec())
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, Failure> {
    let mut message = Message::new(LIMIT);
    message.put(value);
    bytes_of(&message)
}

fn round_trip<T: Serialize + DeserializeOwned>(value: &T) -> Result<T, Failure> {
    decode(&encode(value)?, LIMIT)
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T, Failure>, cause: &str) {
    let text = outcome.expect_err("it is refused").to_string();
    assert!(text.contains(cause), "`{text}` does not mention `{cause}`");
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Value {
    Unit,
    Scalars(bool, char, i8, u16, i32, u64, i128),
    Text(String),
    Numbers { bytes: Vec<u8>, words: Vec<u64>, queue: VecDeque<i16> },
    Units(Vec<()>),
    Maybe(Option<Box<Value>>),
    Either(Result<Box<Value>, [u8; 3]>),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
}

fn values() -> impl Strategy<Value = Value> {
    let numbers = (vec_of(any::<u8>(), 0..300), any::<Vec<u64>>(), any::<VecDeque<i16>>());
    let leaves = prop_oneof![
        Just(Value::Unit),
        any::<(bool, char, i8, u16, i32, u64, i128)>()
            .prop_map(|(a, b, c, d, e, f, g)| Value::Scalars(a, b, c, d, e, f, g)),
        vec_of(any::<char>(), 0..80).prop_map(|letters| Value::Text(letters.into_iter().collect())),
        numbers.prop_map(|(bytes, words, queue)| Value::Numbers { bytes, words, queue }),
        (0..9usize).prop_map(|count| Value::Units(vec![(); count])),
    ];
    leaves.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            proptest::option::of(inner.clone().prop_map(Box::new)).prop_map(Value::Maybe),
            proptest::result::maybe_ok(inner.clone().prop_map(Box::new), any::<[u8; 3]>()).prop_map(Value::Either),
            vec_of(inner.clone(), 0..4).prop_map(Value::List),
            btree_map(any::<u8>().prop_map(|key| key.to_string()), inner, 0..4).prop_map(Value::Map),
        ]
    })
}

/// Miri is about a thousand times as slow.
const CASES: u32 = if cfg!(miri) { 4 } else { 256 };

proptest! {
    #![proptest_config(Config { cases: CASES, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_value_comes_back_unchanged(value in values()) {
        prop_assert_eq!(round_trip(&value), Ok(value));
    }

    #[test]
    fn a_value_that_is_cut_short_or_added_to_is_refused(value in values(), cut: prop::sample::Index) {
        let bytes = encode(&value).unwrap();
        prop_assert!(decode::<Value>(&bytes[..cut.index(bytes.len())], LIMIT).is_err());
        assert_refused(decode::<Value>(&[&bytes[..], &[0]].concat(), LIMIT), "left over");
    }

    #[test]
    fn a_changed_byte_gives_an_error_or_a_value_that_is_no_longer(value in values(), at: prop::sample::Index, byte: u8) {
        let mut bytes = encode(&value).unwrap();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(changed) = decode::<Value>(&bytes, LIMIT) {
            prop_assert!(encode(&changed).unwrap().len() <= bytes.len());
        }
    }

    #[test]
    fn borrowed_parts_go_out_as_copies_would_padded_with_zeros(parts in vec_of(vec_of(1..=255u8, 0..400), 0..7), split: prop::sample::Index) {
        let (mut lent, mut copied) = (Message::new(LIMIT), Message::new(LIMIT));
        for part in &parts {
            lent.put(part);
            copied.put_copy(part);
        }
        let mut expected = bytes_of(&copied).unwrap();
        let (len, middle) = (expected.len(), split.index(expected.len() / 8 + 1));
        expected.resize(len.next_multiple_of(8), 0);
        expected.extend([0xff; 8]);
        for message in [lent, copied] {
            let words: Vec<_> = (0..expected.len() / 8).map(|_| Word::default()).collect();
            words.iter().for_each(|word| word.store(u64::MAX, Relaxed));
            message.copy_to(&words, 0, middle * 8);
            message.copy_to(&words[middle..], middle * 8, len);
            let written: Vec<_> = words.into_iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect();
            prop_assert_eq!(&written, &expected);
        }
    }

    #[test]
    fn floats_keep_their_bits(single: u32, double: u64) {
        let (one, many) = round_trip(&(f32::from_bits(single), vec![f64::from_bits(double)])).unwrap();
        prop_assert_eq!((one.to_bits(), many[0].to_bits()), (single, double));
    }
}

#[test]
fn the_bytes_are_as_specified() {
    #[derive(Serialize)]
    struct Pair(u16, Option<char>);
    assert_eq!(encode(&Pair(0x0102, Some('a'))).unwrap(), b"\x02\x02\x01\x01a\0\0\0");
    assert_eq!(encode(&Err::<(), _>("no")).unwrap(), b"\x03Err\x02\0\0\0no");
    assert_eq!(encode(&vec![(), ()]).unwrap(), [2, 0, 0, 0, 0, 0]);
}

#[test]
fn shortcuts_give_the_same_bytes_as_serde() {
    let numbers: Vec<u32> = (0..100).collect();
    assert_eq!(encode(&numbers), encode(&numbers.iter().collect::<BTreeSet<_>>()));
    let (result, option) = (Ok::<_, ()>(numbers.clone()), Some(numbers));
    let mut message = Message::new(LIMIT);
    Put(&result).put(&mut message);
    Put(&option).put(&mut message);
    assert_eq!(bytes_of(&message), encode(&(&result, &option)));
}

#[test]
fn a_type_that_checks_its_elements_still_sees_them() {
    assert_refused(decode::<Vec<core::num::NonZeroU8>>(&[1, 0, 0, 0, 0], LIMIT), "nonzero");
    assert_refused(decode::<Vec<bool>>(&[1, 0, 0, 0, 2], LIMIT), "neither 0 nor 1");
    assert_refused(decode::<char>(&0xd800u32.to_le_bytes(), LIMIT), "out of range");
    assert_refused(decode::<&str>(&[1, 0, 0, 0, 0xff], LIMIT), "not UTF-8");
    assert_refused(decode::<Value>(b"\x04Unix", LIMIT), "no such variant");
}

#[test]
fn a_message_over_its_limit_names_its_size() {
    for size in [511, 600, 5000] {
        let words = vec![Some(7u8); size];
        let mut message = Message::new(1024);
        message.put(&words);
        assert_eq!(message.check(), Err(Failure::TooLarge { size: 4 + 2 * size as u64, limit: 1024 }));
    }
}

#[test]
fn huge_claimed_lengths_are_refused_before_anything_is_allocated() {
    let bytes = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];
    assert_refused(decode::<Vec<u128>>(&bytes, usize::MAX), "longer than its message");
    assert_refused(decode::<Vec<()>>(&bytes, usize::MAX), "longer than its message");
    assert_refused(decode::<String>(&bytes, usize::MAX), "longer than its message");
    assert_refused(decode::<BTreeMap<(), ()>>(&bytes, usize::MAX), "longer than its message");
}

#[test]
#[cfg_attr(miri, ignore = "its megabytes take Miri minutes")]
fn short_elements_cannot_grow_past_the_limit() {
    let bytes = encode(&vec![None::<u8>; 100_000]).unwrap();
    assert!(matches!(decode::<Vec<Option<[u64; 32]>>>(&bytes, LIMIT), Err(Failure::TooLarge { .. })));
}

#[test]
#[cfg_attr(miri, ignore = "its megabytes take Miri minutes")]
fn a_large_value_is_charged_once_whether_or_not_it_is_in_a_box() {
    type Large = Option<[u64; 32]>;
    for (count, fits) in [(LIMIT / 300, true), (LIMIT / 250, false)] {
        let bytes = encode(&vec![None::<u8>; count]).unwrap();
        assert_eq!(decode::<Vec<Large>>(&bytes, LIMIT).is_ok(), fits);
        assert_eq!(decode::<Vec<Box<Large>>>(&bytes, LIMIT).is_ok(), fits);
        assert_eq!(decode::<(Large, Vec<(Box<Large>,)>)>(&[&[0], &bytes[..]].concat(), LIMIT).is_ok(), fits);
    }
    assert_eq!(decode::<Large>(&[0], 0), Ok(None));
}

#[test]
fn both_directions_stop_at_the_same_depth() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(transparent)]
    struct Chain(Option<Box<Chain>>);
    let chain = |depth| (0..depth).fold(Chain(None), |inner, _| Chain(Some(Box::new(inner))));
    assert_eq!(round_trip(&chain(DEPTH_LIMIT)), Ok(chain(DEPTH_LIMIT)));
    assert_refused(encode(&chain(DEPTH_LIMIT + 1)), "128 levels");
    assert_refused(decode::<Chain>(&[vec![1; DEPTH_LIMIT as usize + 1], vec![0]].concat(), LIMIT), "128 levels");
    for level in [&b"\x04List\x01\0\0\0"[..], b"\x03Map\x01\0\0\0\0\0\0\0", b"\x06Either\x02Ok"] {
        assert_refused(decode::<Value>(&level.repeat(100_000), LIMIT), "128 levels");
    }
}

/// Defines `$name` with serde's derives, and checks that `$value` is refused for the stated cause.
macro_rules! refused {
    ($($cause:literal: $value:expr, $definition:item)*) => {$({
        #[derive(Debug, Serialize, Deserialize)]
        #[allow(dead_code)]
        $definition
        assert_refused(round_trip(&($value, 7u64)), $cause);
    })*};
}

#[test]
fn shapes_that_the_format_cannot_carry_are_refused_by_name() {
    refused! {
        "untagged": Shape::A(1), #[serde(untagged)] enum Shape { A(u8) }
        "`tag`": Shape::A { a: 1 }, #[serde(tag = "kind")] enum Shape { A { a: u8 } }
        "flatten": Shape { a: [("b".to_owned(), 1)].into() }, struct Shape { #[serde(flatten)] a: BTreeMap<String, u8> }
        "skip_serializing_if": Shape { a: None }, struct Shape { #[serde(skip_serializing_if = "Option::is_none")] a: Option<u8> }
        "skip_serializing_if": Shape(None, 1), struct Shape(#[serde(skip_serializing_if = "Option::is_none")] Option<u8>, u8);
        "skip_serializing": Shape { a: 1, b: 2 }, struct Shape { #[serde(skip_serializing)] a: u8, b: u8 }
        "skip_deserializing": Shape { a: 1, b: 2 }, struct Shape { #[serde(skip_deserializing)] a: u8, b: u8 }
        "differ between": Shape { a: 1, b: 2 }, struct Shape { #[serde(skip_serializing)] a: u8, #[serde(skip_deserializing)] b: u8 }
    }
}

#[test]
fn skipped_and_aliased_parts_do_not_shift_the_others() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[allow(dead_code)]
    enum Shape {
        #[serde(skip)]
        Hidden,
        Shown {
            #[serde(skip)]
            cache: u8,
            #[serde(alias = "old")]
            new: u8,
        },
    }
    assert_eq!(round_trip(&Shape::Shown { cache: 1, new: 2 }), Ok(Shape::Shown { cache: 0, new: 2 }));
}
