//! The wire format against values and hostile bytes.

use alloc::borrow::ToOwned;
use alloc::boxed::Box;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;
use core::any::TypeId;
use core::fmt::Debug;
use core::sync::atomic::Ordering::Relaxed;

use proptest::collection::{btree_map, vec as vec_of};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Codec, DEPTH_LIMIT, Message, Put, PutAny, Same, Traced};
use crate::boundary::{PooledBuffer, Word};
use crate::error::Failure;

const LIMIT: usize = 1 << 20;

fn codec<T: Serialize + DeserializeOwned + 'static>() -> Codec<Same> {
    static SCHEMAS: spin::mutex::SpinMutex<BTreeMap<TypeId, &Traced>> = spin::mutex::SpinMutex::new(BTreeMap::new());
    let traced = *SCHEMAS.lock().entry(TypeId::of::<T>()).or_insert_with(|| Box::leak(Box::default()));
    traced.trace(&|probe| probe.run::<T>(Same));
    Codec(traced, Same)
}

fn bytes_of(message: &Message<'_>) -> Result<Vec<u8>, Failure> {
    let mut bytes = PooledBuffer::default();
    message.check().and_then(|()| message.append_to(&mut bytes, 0)).map(|()| bytes.to_vec())
}

fn encode<T: Serialize + DeserializeOwned + 'static>(value: &T) -> Result<Vec<u8>, Failure> {
    let mut message = Message::new(LIMIT);
    codec::<T>().put(value, &mut message);
    bytes_of(&message)
}

fn decode<T: Serialize + DeserializeOwned + 'static>(bytes: &[u8], limit: usize) -> Result<T, Failure> {
    codec::<T>().decode(bytes, limit)
}

fn round_trip<T: Serialize + DeserializeOwned + 'static>(value: &T) -> Result<T, Failure> {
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
    fn a_changed_byte_gives_an_error_or_a_value_that_crosses(value in values(), at: prop::sample::Index, byte: u8) {
        let mut bytes = encode(&value).unwrap();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(changed) = decode::<Value>(&bytes, LIMIT) {
            prop_assert_eq!(round_trip(&changed), Ok(changed));
        }
    }

    #[test]
    fn borrowed_parts_go_out_as_copies_would_padded_with_zeros(parts in vec_of(vec_of(1..=255u8, 0..400), 0..7), split: prop::sample::Index) {
        let (mut lent, mut copied) = (Message::new(LIMIT), Message::new(LIMIT));
        for part in &parts {
            lent.put_bytes(part);
            copied.put_count(part.len());
            copied.write(part);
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
    #[derive(Serialize, Deserialize)]
    struct Pair {
        a: u16,
        #[serde(skip_serializing_if = "Option::is_none")]
        b: Option<char>,
    }
    assert_eq!(encode(&Pair { a: 0x0102, b: Some('a') }).unwrap(), b"\0\x02\x01\x01a\0\0\0");
    assert_eq!(encode(&Pair { a: 0x0102, b: None }).unwrap(), b"\x01\x15\x01\0\0\0\x81a\x05\x02\x01");
    assert_eq!(encode(&Err::<(), _>("no".to_owned())).unwrap(), b"\x01\x02\0\0\0no");
    assert_eq!(encode(&Ok::<_, ()>((1u8, 2u8))).unwrap(), [0, 0, 1, 2]);
    assert_eq!(encode(&vec![(), ()]).unwrap(), [0, 2, 0, 0, 0, 0, 0]);
}

#[test]
fn only_the_part_that_needs_it_is_described() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Loose {
        Flag(bool),
    }
    assert_eq!(encode(&(7u8, Loose::Flag(true), 8u8)).unwrap(), [0, 7, 3, 8]);
}

#[test]
fn shortcuts_give_the_same_bytes_as_serde() {
    fn check<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + 'static>(elements: Vec<T>) {
        let one_by_one = encode(&elements.iter().cloned().collect::<alloc::collections::LinkedList<_>>()).unwrap();
        assert!(one_by_one.ends_with(&encode(&elements).unwrap()));
        let (result, option, nested) = (Ok::<_, ()>(elements.clone()), Some(elements.clone()), (elements.clone(),));
        let mut message = Message::new(LIMIT);
        Put(&result).put(codec::<Result<Vec<T>, ()>>(), &mut message);
        Put(&option).put(codec::<Option<Vec<T>>>(), &mut message);
        Put(&elements[..]).put(codec::<Vec<T>>(), &mut message);
        assert_eq!(
            bytes_of(&message).unwrap(),
            [encode(&result), encode(&option), encode(&elements)].map(Result::unwrap).concat()
        );
        assert_eq!((round_trip(&elements), round_trip(&nested)), (Ok(elements.clone()), Ok(nested)));
    }
    check((0..30u32).collect());
    check((0..30).map(|index| [[index, 1u16]; 2]).collect());
    check((0..130).map(|index| index % 3 == 0).collect());
    check((0..30).map(|index| (index as u8, (index % 2 == 0, [index, 7u32]))).collect());
    check((0..30).map(|index| "x".repeat(index + 5)).collect());
}

#[test]
fn a_type_that_checks_its_elements_still_sees_them() {
    assert_refused(decode::<Vec<core::num::NonZeroU8>>(&[0, 9, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0], LIMIT), "nonzero");
    assert_refused(decode::<Vec<bool>>(&[0, 1, 0, 0, 0, 2], LIMIT), "neither 0 nor 1");
    assert_refused(decode::<Vec<bool>>(&[&[0, 200, 0, 0, 0, 2][..], &[0; 199]].concat(), LIMIT), "neither 0 nor 1");
    assert_refused(decode::<([bool; 2],)>(&[0, 1, 2], LIMIT), "neither 0 nor 1");
    assert_refused(decode::<bool>(&[2], LIMIT), "neither 0 nor 1");
    assert_refused(decode::<char>(&[0, 0, 0xd8, 0, 0], LIMIT), "out of range");
    assert_refused(decode::<String>(&[1, 0, 0, 0, 0xff], LIMIT), "not UTF-8");
    assert_refused(decode::<Value>(&[0, 99], LIMIT), "no such variant");
    assert_refused(decode::<Value>(b"\x01\x84Unix", LIMIT), "no such variant");
}

#[test]
fn a_message_over_its_limit_names_its_size() {
    for size in [511, 600, 5000] {
        let (words, mut message) = (vec![Some(7u8); size], Message::new(1024));
        codec::<Vec<Option<u8>>>().put(&words, &mut message);
        assert_eq!(message.check(), Err(Failure::TooLarge { size: 5 + 2 * size as u64, limit: 1024 }));
    }
}

#[test]
fn huge_claimed_lengths_are_refused_before_anything_is_allocated() {
    let bytes = [0, 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0];
    assert_refused(decode::<Vec<u128>>(&bytes[1..], usize::MAX), "longer than its message");
    assert_refused(decode::<String>(&bytes[1..], usize::MAX), "longer than its message");
    assert_refused(decode::<Vec<()>>(&bytes, usize::MAX), "longer than its message");
    assert_refused(decode::<BTreeMap<(), ()>>(&bytes, usize::MAX), "longer than its message");
}

#[test]
#[cfg_attr(miri, ignore = "its megabytes take Miri minutes")]
fn a_large_value_is_charged_once_whether_or_not_it_is_in_a_box() {
    type Large = Option<[u64; 32]>;
    for (count, fits) in [(2 * LIMIT / 340, true), (2 * LIMIT / 260, false)] {
        let bytes = encode(&vec![None::<u8>; count]).unwrap();
        assert_eq!(decode::<Vec<Large>>(&bytes, LIMIT).is_ok(), fits);
        assert_eq!(decode::<Vec<Box<Large>>>(&bytes, LIMIT).is_ok(), fits);
        assert_eq!(decode::<(Large, Vec<(Box<Large>,)>)>(&[&[0], &bytes[..]].concat(), LIMIT).is_ok(), fits);
    }
    assert_eq!(decode::<Large>(&[0, 0], 0), Ok(None));
}

#[test]
#[cfg_attr(miri, ignore = "its megabytes take Miri minutes")]
fn both_directions_stop_at_the_same_depth() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(transparent)]
    struct Chain(Option<Box<Chain>>);
    let chain = |depth| (0..depth).fold(Chain(None), |inner, _| Chain(Some(Box::new(inner))));
    for depth in [DEPTH_LIMIT, DEPTH_LIMIT + 1, 512] {
        assert_eq!(round_trip(&chain(depth)), Ok(chain(depth)));
    }
    assert_refused(encode(&chain(513)), "128 levels");
    for form in [0, 1] {
        assert_refused(decode::<Chain>(&[vec![form], vec![1; 513], vec![0]].concat(), LIMIT), "128 levels");
    }
    for level in [&b"\x07\x01\0\0\0"[..], b"\x08\x01\0\0\0\0\0\0\0", b"\x06\0"] {
        assert_refused(decode::<Value>(&[vec![0], level.repeat(100_000)].concat(), LIMIT), "128 levels");
    }
}

#[test]
fn falling_back_keeps_what_came_before_at_any_length() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Late(Vec<u8>, #[serde(default, skip_serializing_if = "Option::is_none")] Option<u8>);
    for (before, inside) in [0, 170, 400].into_iter().flat_map(|before| [0, 20, 2000].map(|inside| (before, inside))) {
        let (late, mut message) = ((Late(vec![2; inside], Some(1)), Late(Vec::new(), None)), Message::new(LIMIT));
        message.write(&vec![1; before]);
        codec::<(Late, Late)>().put(&late, &mut message);
        let bytes = bytes_of(&message).unwrap();
        assert_eq!((&bytes[..before], bytes[before]), (&vec![1; before][..], 1));
        assert_eq!(decode(&bytes[before..], LIMIT).as_ref(), Ok(&late));
    }
}

/// The library knows these visitors by their names, which a new version of serde could change.
#[test]
fn serdes_own_visitors_are_recognised() {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Loose {
        Narrow(u8),
        Wide(u16),
    }
    assert_refused(round_trip(&Loose::Wide(1)), "has changed");
    let many = vec![Some(1u8); if cfg!(miri) { 3 } else { 600_000 }];
    let mut message = Message::new(usize::MAX);
    codec::<Vec<Option<u8>>>().put(&many, &mut message);
    assert_eq!(decode::<Vec<Option<u8>>>(&bytes_of(&message).unwrap(), 2 * LIMIT).unwrap().capacity(), many.len());
}
