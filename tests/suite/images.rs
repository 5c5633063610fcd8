//! An image that cannot be loaded gets a message that names the cause.

use std::fs;

use crate::rig::{Place, assert_mentions, unsigned_twin};

on! { sgx_backends:
    fn a_missing_unsigned_or_damaged_image_is_refused_with_its_path_and_the_cause(place: &Place) {
        let (folder, image) = (tempfile::TempDir::new().unwrap(), place.image.as_ref().unwrap());
        let (signed, unsigned) = (fs::read(image).unwrap(), fs::read(unsigned_twin(image)).unwrap());
        let cases: [(&str, Option<&[u8]>, &str); 6] = [
            ("missing.so", None, "No such file"),
            ("empty.so", Some(&[]), "it is empty"),
            ("unsigned.so", Some(&unsigned), "it is not signed"),
            ("header.so", Some(&signed[..100]), "truncated"),
            ("half.so", Some(&signed[..signed.len() / 2]), "truncated"),
            ("text.so", Some(b"not an enclave\n"), "not an enclave"),
        ];
        for (name, content, cause) in cases {
            let path = folder.path().join(name);
            content.into_iter().for_each(|content| fs::write(&path, content).unwrap());
            assert_mentions(Place::new(place.kind, Some(path)).refusal(|backend| backend), &[name, cause]);
        }
        assert_mentions(Place::new(place.kind, Some(folder.path().into())).refusal(|backend| backend), &["not a file"]);
    }

    fn an_image_is_not_debuggable_unless_it_was_built_so(place: &Place) {
        assert_mentions(place.refusal(|backend| backend.debuggable(true)), &["--debuggable"]);
    }

    fn more_threads_than_the_image_has_are_refused_with_both_numbers(place: &Place) {
        assert_mentions(place.refusal(|backend| backend.threads(9)), &["9 threads", "the image has 8"]);
    }

    fn the_simulator_never_stands_in_for_hardware(place: &Place) {
        let kind = if place.kind.is_jailed() { backends::Kind::SgxJail } else { backends::Kind::Sgx };
        let cause = Place::new(kind, place.image.clone()).refusal(|backend| backend);
        assert!(["libsgx-urts", "--mode hardware", "doctor"].iter().any(|advice| cause.contains(advice)), "{cause}");
    }
}
