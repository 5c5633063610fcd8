//! Numbers that a hostile peer makes up.

use alloc::sync::Arc;

use super::store::Shared;
use super::{Objects, Release};
use crate::error::Failure;

#[test]
fn a_forged_stale_or_mistyped_number_finds_no_object() {
    let (objects, first, second): (_, Shared, Shared) = (Objects::new(1), Arc::new(1u8), Arc::new(2u8));
    let stale = objects.insert(&first, 0).unwrap();
    assert_eq!(objects.insert(&second, 0), Err(Failure::TooManyObjects { limit: 1 }));
    [stale, stale, 0, u64::MAX].into_iter().for_each(|object| objects.release(Release { object, call: 0 }));
    assert_eq!(Arc::strong_count(&first), 1);

    let live = objects.insert(&second, 0).unwrap();
    assert_eq!(objects.insert(&first, 0), Err(Failure::TooManyObjects { limit: 1 }), "a second release made room");
    assert_eq!((objects.get::<u8>(live), objects.get::<i8>(live)), (Ok(Arc::new(2)), Err(Failure::BadHandle)));
    for number in [stale, 0, live + 64, live << 32, u64::MAX] {
        assert_eq!(objects.get::<u8>(number), Err(Failure::BadHandle));
    }
}

#[test]
fn objects_whose_release_is_on_its_way_do_not_count_against_the_limit() {
    let (objects, object): (_, Shared) = (Objects::new(1), Arc::new(1u8));
    let first = objects.insert(&object, 0).unwrap();
    objects.announce(1);
    objects.insert(&object, 0).unwrap();
    assert!(objects.insert(&object, 0).is_err());
    objects.release(Release { object: first, call: 0 });
    assert!(objects.insert(&object, 0).is_err(), "one handle made room twice");
}
