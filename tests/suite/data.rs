//! What crosses the boundary arrives unchanged, or is refused with the cause.

use conformance_enclave::shapes::{Even, Everything};
use conformance_enclave::{is_pattern, pattern};
use enclave_calls::{CallError, Failure};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

use crate::rig::{Case, MIB, Place, assert_mentions, refused, samples};

/// Every length up to 300, which covers the header's line and the small buffers, and those around the inbox, a
/// chunk, the window, and the largest buffer that is kept. The margin allows for what a message adds to its bytes.
fn lengths() -> impl Iterator<Item = usize> {
    let thresholds = [2 << 10, 8 << 10, 256 << 10].into_iter().flat_map(|threshold| threshold - 10..threshold + 2);
    (0..300).chain(thresholds).chain([(512 << 10) - 4, MIB + 4091, MIB + 4092, MIB + 4093])
}

fn everything() -> impl Strategy<Value = Everything> {
    use Everything::*;
    let text = || vec(any::<char>(), 0..12).prop_map(String::from_iter);
    let leaf = prop_oneof![
        Just(Nothing),
        Just(Unit(())),
        any::<(bool, char, i8, u16, i32, u64)>().prop_map(|(a, b, c, d, e, f)| Scalars(a, b, c, d, e, f)),
        any::<(u128, i128)>().prop_map(|(unsigned, signed)| Wide { unsigned, signed }),
        (prop::num::f32::ANY, prop::num::f64::ANY).prop_map(|(single, double)| Floats(single, double)),
        vec(any::<u8>(), 0..300).prop_map(Bytes),
        vec(vec(text(), 0..4), 0..4).prop_map(Table),
    ];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            prop::option::of(inner.clone().prop_map(Box::new)).prop_map(Maybe),
            prop::result::maybe_ok(inner.clone().prop_map(Box::new), text()).prop_map(Either),
            vec(inner.clone(), 0..5).prop_map(List),
            btree_map(text(), inner, 0..5).prop_map(Map),
        ]
    })
}

#[track_caller]
fn assert_too_large(error: CallError, sent: usize, may_have_run: bool) {
    let Some(&Failure::TooLarge { size, limit: 4096 }) = error.failure() else { panic!("{error:?}") };
    assert!((sent..sent + 16).contains(&(size as usize)), "{error}");
    assert_eq!(error.may_have_run(), may_have_run);
    assert_mentions(error, &[&size.to_string(), "4096", "message_limit"]);
}

on! { every_backend:
    fn a_huge_message_arrives_whole_in_each_direction_from_a_small_stack(place: &Place) {
        const LEN: usize = 64 * MIB;
        Case::each(&place.resized(3 * LEN + 8 * MIB, 4), |case| {
            let client = case.launch();
            let calls = move || {
                let bytes = call!(client.produce(LEN)).unwrap();
                assert!(bytes.len() == LEN && is_pattern(&bytes));
                assert_eq!(call!(client.is_pattern(&bytes)), Ok(true));
                assert_eq!(call!(client.reflect_outside(LEN)), Ok(Ok(true)));
            };
            std::thread::Builder::new().stack_size(128 << 10).spawn(calls).unwrap().join().unwrap();
        });
    }

    fn lengths_around_every_threshold_arrive_at_any_alignment(case: &Case) {
        let client = case.launch();
        for len in lengths() {
            let padded = pattern(len + len % 8);
            let bytes = &padded[len % 8..];
            assert!(call!(client.echo(bytes)).unwrap() == bytes, "{len} bytes");
            assert_eq!(call!(client.reflect_outside(len)), Ok(Ok(true)), "{len} bytes");
        }
    }

    fn a_message_over_the_limit_names_both_sizes_and_the_next_call_works(case: &Case) {
        let client = case.launch_with(|backend| backend.message_limit(4096));
        assert_too_large(call!(client.is_pattern(&pattern(5000))).unwrap_err(), 5000, false);
        assert_too_large(call!(client.raise_by(&mut [], 1, &mut [0; 5000])).unwrap_err(), 5000, false);
        assert_eq!(call!(client.count()), Ok(0));
        assert_too_large(call!(client.produce(5000)).unwrap_err(), 5000, true);
        assert_too_large(call!(client.reflect_outside(5000)).unwrap().unwrap_err(), 5000, false);
        assert_too_large(call!(client.fetch_outside(5000)).unwrap().unwrap_err(), 5000, true);
        assert_eq!(call!(client.echo(&pattern(4092))), Ok(pattern(4092)));
        assert_too_large(call!(client.echo(&pattern(4093))).unwrap_err(), 4093, false);
    }

    fn the_default_limit_is_256_mib(place: &Place) {
        let error = place.launch(|backend| backend).is_pattern(&vec![0; 256 * MIB]).unwrap_err();
        assert!(matches!(error.failure(), Some(&Failure::TooLarge { limit, .. }) if limit == 256 << 20), "{error}");
    }

    fn a_result_of_any_size_returns_from_one_run(case: &Case) {
        let (client, lengths) = (case.launch(), [0, 1, 57, 3000, 300_000, 5 * MIB, 2]);
        for len in lengths {
            assert!(call!(client.produce(len)) == Ok(pattern(len)), "{len} bytes");
            assert_eq!(call!(client.fetch_outside(len)), Ok(Ok(true)), "{len} bytes");
        }
        assert_eq!(call!(client.count()), Ok(lengths.len() as u64));
    }

    fn every_serde_shape_makes_the_round_trip_both_ways(case: &Case) {
        let client = case.launch();
        for value in samples(60, everything()).into_iter().chain([Everything::Floats(f32::NAN, -0.0)]) {
            // As text, NaN equals itself and the two zeros differ.
            let sent = format!("{value:?}");
            assert_eq!(format!("{:?}", call!(client.echo_value(value)).unwrap().unwrap()), sent);
        }
        let echoed = call!(client.echo_borrowed("naïve\0", &[1, u32::MAX], (), pattern(999)));
        assert_eq!(echoed, Ok(("naïve\0".into(), vec![1, u32::MAX], pattern(999))));
    }

    fn buffers_are_filled_and_show_their_content_only_when_declared_to(case: &Case) {
        let client = case.launch();
        for len in [0, 1, 9, 3000, 300_001] {
            let (mut shown, mut blank) = (vec![5; len], vec![5; len + 1]);
            call!(client.raise_by(&mut shown, 2, &mut blank)).unwrap();
            assert!(shown == vec![7; len] && blank == vec![2; len + 1], "{len} bytes");
            assert!(call!(client.raise_outside(&shown)) == Ok(Ok([vec![1; len], vec![8; len]])), "{len} bytes");
        }
    }

    fn an_argument_that_its_type_rejects_never_reaches_the_method(case: &Case) {
        let client = case.launch();
        assert_eq!(call!(client.halve(Even(7))), refused(Failure::Rejected("the number is odd".into())));
        assert_eq!(call!(client.halve(Even(8))), Ok(4));
        assert_eq!(call!(client.count()), Ok(1));
    }

    fn a_value_that_nests_too_deep_is_refused(case: &Case) {
        let client = case.launch();
        let nested = |levels| (0..levels).fold(Everything::Nothing, |inner, _| Everything::List(vec![inner]));
        assert!(matches!(call!(client.echo_value(nested(60))), Ok(Ok(Everything::List(_)))));
        assert_mentions(call!(client.echo_value(nested(200))).unwrap_err(), &["128 levels", "did not run"]);
    }

    fn the_usual_cryptography_crates_work_and_find_the_processors_instructions(place: &Place) {
        let client = place.launch(|backend| backend);
        // FIPS 180-2's first example, and test case 2 of the GCM specification.
        let hash = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(hex::encode(client.sha256(b"abc").unwrap()), hash);
        let sealed = "0388dace60b6a392f328c2b971b2fe78ab6e47d42cec13bdf53a67b21257bddf";
        assert_eq!(hex::encode(client.seal([0; 16], [0; 12], &[0; 16]).unwrap()), sealed);
        let present =
            [is_x86_feature_detected!("aes"), is_x86_feature_detected!("pclmulqdq"), is_x86_feature_detected!("sha")];
        assert_eq!(client.cpu_features(), Ok(present));
    }
}

on! { isolating_backends:
    fn a_message_too_large_for_the_heap_is_refused_and_the_next_call_works(case: &Case) {
        const LEN: usize = 40 * MIB;
        let client = case.launch_with(|backend| backend.memory_limit(32 * MIB));
        let no_room = || Failure::NoMemory { size: LEN as u64 + 4 };
        assert_eq!(call!(client.is_pattern(&vec![0; LEN])), refused(no_room()));
        assert_eq!(call!(client.fetch_outside(LEN)), Ok(crate::rig::interrupted(no_room())));
        assert_eq!(call!(client.is_pattern(&pattern(MIB))), Ok(true));
    }
}
