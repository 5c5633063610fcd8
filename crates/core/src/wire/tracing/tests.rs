//! The fingerprint against changed types.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::wire::{Same, Traced};

/// The fingerprint of a type, where the items define what it names.
macro_rules! print {
    ($shape:ty $(, $definition:item)*) => {{
        $(#[derive(Serialize, Deserialize)] #[allow(dead_code)] $definition)*
        Traced::new().trace(&|probe| probe.run::<$shape>(Same))
    }};
}

#[test]
fn a_fingerprint_depends_on_the_shape_alone() {
    assert_eq!(
        print!(
            A,
            struct A {
                next: Vec<A>,
            }
        ),
        print!(
            A,
            struct A {
                next: Vec<A>,
            }
        )
    );
}

#[test]
fn every_change_to_a_type_changes_its_fingerprint() {
    let prints = [
        print!(u32),
        print!(i32),
        print!(Option<u32>),
        print!([u8; 31]),
        print!([u8; 32]),
        print!(BTreeMap<u8, u16>),
        print!(BTreeMap<u16, u8>),
        print!(BTreeMap<u8, u32>),
        print!(
            A,
            struct A {
                a: u8,
                b: u8,
            }
        ),
        print!(
            A,
            struct A {
                b: u8,
                a: u8,
            }
        ),
        print!(
            A,
            struct A {
                a: u8,
                b: i8,
            }
        ),
        print!(
            A,
            struct A {
                a: u8,
                b: u8,
                c: (),
            }
        ),
        print!(
            A,
            enum A {
                X,
                Y,
            }
        ),
        print!(
            A,
            enum A {
                X,
                Z,
            }
        ),
        print!(
            A,
            enum A {
                X,
                Y(u8),
            }
        ),
        print!(
            A,
            enum A {
                X,
                Y(u8, u8),
            }
        ),
        print!(
            A,
            enum A {
                X,
                Y { a: u8 },
            }
        ),
        print!(
            Vec<Result<(), A>>,
            struct A(Option<B>);,
            struct B {
                deep: u8,
            }
        ),
        print!(
            Vec<Result<(), A>>,
            struct A(Option<B>);,
            struct B {
                deep: u16,
            }
        ),
        // The last element is behind one that rejects zero, and behind one that recurses first.
        print!((core::num::NonZeroU8, u8)),
        print!((core::num::NonZeroU8, u16)),
        print!(
            (A, u8),
            enum A {
                Node(B),
                Leaf,
            },
            struct B {
                left: Box<A>,
            }
        ),
        print!(
            (A, u16),
            enum A {
                Node(B),
                Leaf,
            },
            struct B {
                left: Box<A>,
            }
        ),
    ];
    for (index, print) in prints.iter().enumerate() {
        assert_eq!(prints.iter().position(|other| other == print), Some(index), "two types look alike");
    }
}

#[test]
fn a_maps_value_is_seen_behind_a_key_that_takes_no_made_up_value() {
    #[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
    #[serde(try_from = "String")]
    struct Picky;
    impl TryFrom<String> for Picky {
        type Error = &'static str;

        fn try_from(text: String) -> Result<Self, Self::Error> {
            (text == "the one key").then_some(Self).ok_or("another key")
        }
    }
    assert_ne!(print!(BTreeMap<Picky, u32>), print!(BTreeMap<Picky, f32>));
}
