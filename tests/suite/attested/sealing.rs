//! Sealed data, in one enclave and between several.

use attested_enclave::{AttestedProxy, Later, Record, Role};
use cargo_enclave::Config;
use enclave_calls::attestation::{EvidenceError, QuotingEnclave};
use enclave_calls::sealing::{SealError, associated_data};
use proptest::collection::vec;
use proptest::prelude::any;

use super::{backend, config, launch, other_code, variant};
use crate::rig::project::fixture;
use crate::rig::{MIB, Place, assert_mentions, samples};

/// RFC 8949 gives these bytes for [`record`]. They are a stored format.
const RECORD: &str = "d9d9f7a6646e616d6563416461636b6579840102031864\
    65636f756e74c249010000000000000000666c696d697473a1078220f93e00\
    64726f6c65a1654f776e6572a16573696e63651907e9666e657374656405";

fn record() -> Record {
    let (limits, role) = ([(7, (-1, 1.5))].into(), Role::Owner { since: 2025 });
    Record { name: "Ada".into(), key: [1, 2, 3, 100], count: 1 << 64, limits, role, nested: Some(Some(5)) }
}

on! { every_backend:
    fn data_of_any_size_opens_in_a_later_launch_with_its_own_associated_data(place: &Place) {
        let (first, second, marker) = (launch(place), launch(place), b"enclave-calls: empty");
        let mut cases = samples(40, (any::<bool>(), vec(any::<u8>(), 0..200), vec(any::<u8>(), 0..40)));
        for data in [vec![], vec![0], vec![7; 3 * MIB + 1]] {
            cases.extend([&b""[..], b"x", marker, &marker.repeat(2)].map(|text| (false, data.clone(), text.into())));
        }
        for (by_code, data, associated) in cases {
            let blob = first.seal(by_code, &data, &associated).unwrap().unwrap();
            assert_eq!(associated_data(&blob), Ok(&associated[..]));
            assert!(data.len() < 16 || !blob.windows(16).any(|part| part == &data[..16]));
            for other in [[&associated[..], marker].concat(), [&associated[..], b"x"].concat()] {
                assert_eq!(second.unseal(by_code, &blob, &other), Ok(Err(SealError::OtherAssociatedData)));
            }
            assert!(second.unseal(by_code, &blob, &associated) == Ok(Ok(data)));
        }
    }

    fn no_change_to_a_blob_goes_unnoticed(place: &Place) {
        let enclave = launch(place);
        for data in [&b"a key"[..], b""] {
            let blob = enclave.seal(false, data, b"use").unwrap().unwrap();
            let (unseal, whole) = (|blob: &[u8]| enclave.unseal(false, blob, b"use").unwrap(), blob.len() as u64);
            for (at, bit) in (0..blob.len()).flat_map(|at| [1, 0x80].map(|bit| (at, bit))) {
                let mut altered = blob.clone();
                altered[at] ^= bit;
                let error = unseal(&altered).expect_err(&format!("byte {at}"));
                assert!(at < 544 || error == SealError::AlteredOrForeign, "byte {at}: {error}");
            }
            for size in 0..whole {
                let expected = if size < 560 { 560 } else { whole };
                assert_eq!(unseal(&blob[..size as usize]), Err(SealError::Cut { size, expected }));
            }
            let longer = SealError::Extended { size: whole + 1, expected: whole };
            assert_eq!(unseal(&[&blob[..], b"\n"].concat()), Err(longer));
            assert_eq!(unseal(b"-----BEGIN KEY-----"), Err(SealError::NotSealed));
            assert_eq!(enclave.unseal(true, &blob, b"use"), Ok(Err(SealError::WeakerBinding)));
            // Any enclave on the machine can derive the key of a blob with no binding.
            assert_eq!(unseal(&[&blob[..2], &[0], &blob[3..]].concat()), Err(SealError::WeakerBinding));
        }
    }

    fn a_value_is_stored_as_cbor_that_a_later_type_reads(place: &Place) {
        let enclave = launch(place);
        let blob = enclave.seal_record(record()).unwrap().unwrap();
        assert_eq!(hex::encode(enclave.unseal(false, &blob, b"record").unwrap().unwrap()), RECORD);
        assert_eq!(enclave.unseal_record(&blob), Ok(Ok(record())));
        assert_eq!(enclave.unseal_later(&blob), Ok(Ok(Later { added: false, count: 1 << 64, name: "Ada".into() })));
        let long = Record { name: "é".repeat(MIB), ..Record::default() };
        assert!(enclave.unseal_record(&enclave.seal_record(long.clone()).unwrap().unwrap()) == Ok(Ok(long)));

        let lossy = enclave.seal_record(Record { nested: Some(None), ..record() }).unwrap();
        assert_mentions(lossy.unwrap_err(), &["Record", "would not come back"]);
        for (bytes, cause) in [(&b"text"[..], "holds bytes"), (b"\xd9\xd9\xf7\x05", "Record` is not the type")] {
            let blob = enclave.seal(false, bytes, b"record").unwrap().unwrap();
            assert_mentions(enclave.unseal_record(&blob).unwrap().unwrap_err(), &[cause]);
        }
    }

    fn the_stand_in_and_sgx_open_none_of_each_others_blobs(place: &Place) {
        let (enclave, stored) = (launch(place), std::fs::read_to_string(fixture("stand_in_blob.hex")).unwrap());
        let outcome = enclave.unseal_record(&hex::decode(String::from_iter(stored.split_whitespace())).unwrap());
        if place.kind.sgx().is_some() {
            return assert_eq!(outcome, Ok(Err(SealError::SealedByStandIn)));
        }
        assert_eq!(outcome, Ok(Ok(record())));
        let by_sgx = [&[4, 0], &enclave.seal(false, b"a key", b"").unwrap().unwrap()[2..]].concat();
        assert_eq!(enclave.unseal(false, &by_sgx, b""), Ok(Err(SealError::SealedBySgx)));
    }
}

on! { native_backends:
    fn without_sgx_nothing_is_sealed_or_attested_unless_the_launch_asks(place: &Place) {
        let blob = launch(place).seal(false, b"a key", b"").unwrap().unwrap();
        let enclave = AttestedProxy::launch(backend(place, None), QuotingEnclave::new()).unwrap();
        assert_eq!(enclave.seal(false, b"a key", b""), Ok(Err(SealError::Unsupported)));
        assert_eq!(enclave.unseal(false, &blob, b""), Ok(Err(SealError::Unsupported)));
        assert_eq!(enclave.identity(), Ok(Err(EvidenceError::Unsupported)));
        assert_eq!(enclave.evidence([0; 64]), Ok(Err(EvidenceError::Unsupported)));
        assert_mentions(SealError::Unsupported, &["no SGX", "development_stand_in"]);
        let size = enclave_calls::sealing::MOST_BYTES + 1;
        assert_eq!(launch(place).seal_zeros(size), Ok(Err(SealError::TooLarge { size: size as u64 })));
    }
}

on! { sgx_backends:
    fn a_blob_opens_where_its_binding_says(place: &Place) {
        let (enclave, folder) = (launch(place), tempfile::tempdir().unwrap());
        let blobs = [false, true].map(|by_code| enclave.seal(by_code, b"a key", b"").unwrap().unwrap());
        let (opens, foreign, newer) = (Ok(b"a key".to_vec()), Err(SealError::AlteredOrForeign), Err(SealError::NewerVersion));
        let other_key = folder.path().join("key.pem");
        for (name, config, debuggable, key, expected) in [
            ("the same image", config(), false, None, [&opens, &opens]),
            ("a higher version", Config { security_version: 5, ..config() }, false, None, [&opens, &opens]),
            ("other code", other_code(), false, None, [&opens, &foreign]),
            ("another signer", config(), false, Some(&*other_key), [&foreign, &opens]),
            ("a lower version", Config { security_version: 3, ..config() }, false, None, [&newer, &newer]),
            ("another product", Config { product_id: 9, ..config() }, false, None, [&foreign, &foreign]),
            ("a debuggable build", config(), true, None, [&foreign, &foreign]),
        ] {
            let other = variant(place, config, debuggable, key).0;
            let outcomes = [0, 1].map(|index| other.unseal(index == 1, &blobs[index], b"").unwrap());
            assert_eq!(outcomes.each_ref(), expected, "{name}");
        }
    }

    fn key_separation_keeps_families_apart(place: &Place) {
        let family = |family_id| Config { key_separation: true, family_id, extended_product_id: 1 << 100 | 2, ..config() };
        let [first, twin, other] = [1 << 64 | 5, 1 << 64 | 5, 5].map(|id| variant(place, family(id), false, None).0);
        let (identity, blob) = (first.identity().unwrap().unwrap(), first.seal(false, b"a key", b"").unwrap().unwrap());
        assert_eq!((identity.family_id, identity.extended_product_id), (1 << 64 | 5, 1 << 100 | 2));
        assert_eq!(twin.unseal(false, &blob, b""), Ok(Ok(b"a key".into())));
        assert_eq!(other.unseal(false, &blob, b""), Ok(Err(SealError::AlteredOrForeign)));
    }

    fn data_that_does_not_fit_the_heap_twice_fails_its_own_call(place: &Place) {
        let enclave = launch(place);
        assert_eq!(enclave.seal_zeros(20 * MIB), Ok(Err(SealError::NoMemory)));
        assert_eq!(enclave.seal_zeros(12 * MIB), Ok(Ok(12 * MIB + 560)));
        for size in [1, 2, 3, 4, 5, 6, 8, 11, 15, 20] {
            let outcome = enclave.pass_large_values(size * MIB).unwrap();
            assert!(outcome.is_ok() || (size > 3 && outcome == Err(SealError::NoMemory)), "{size} MiB: {outcome:?}");
        }
    }
}
