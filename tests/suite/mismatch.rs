//! Halves whose methods or types differ do not launch.

use enclave_calls::{Backend, LaunchError};
use enclave_calls_host::behind;

use crate::rig::{Place, assert_mentions};

/// A version of one interface. Each differs from the first in one place.
macro_rules! versions {
    ($($version:ident: $fields:tt $variants:tt $arguments:tt $result:ty, $ocall:ty;)*) => {$(
        #[allow(dead_code)]
        mod $version {
            #[derive(serde::Serialize, serde::Deserialize)]
            pub struct Account $fields

            #[derive(serde::Serialize, serde::Deserialize)]
            pub enum Kind $variants

            #[enclave_calls::ocalls]
            pub trait Clock {
                fn now(&self) -> $ocall;
            }

            versions!(@ledger $arguments $result);
        }
    )*};
    (@ledger ($($name:ident: $kind:ty),*) $result:ty) => {
        #[enclave_calls::ecalls(ocalls = Clock)]
        pub trait Ledger {
            fn open(&self, accounts: Vec<Option<Account>>, $($name: $kind),*) -> $result;
        }
    };
}

versions! {
    original:          { id: u32, age: u32, kind: Kind } { A, B(u8) } (from: u8, to: u8) u64, u64;
    rebuilt:           { id: u32, age: u32, kind: Kind } { A, B(u8) } (from: u8, to: u8) u64, u64;
    swapped_fields:    { age: u32, id: u32, kind: Kind } { A, B(u8) } (from: u8, to: u8) u64, u64;
    signed_field:      { id: i32, age: u32, kind: Kind } { A, B(u8) } (from: u8, to: u8) u64, u64;
    renamed_variant:   { id: u32, age: u32, kind: Kind } { A, C(u8) } (from: u8, to: u8) u64, u64;
    changed_variant:   { id: u32, age: u32, kind: Kind } { A, B(i8) } (from: u8, to: u8) u64, u64;
    swapped_arguments: { id: u32, age: u32, kind: Kind } { A, B(u8) } (to: u8, from: u8) u64, u64;
    changed_result:    { id: u32, age: u32, kind: Kind } { A, B(u8) } (from: u8, to: u8) f64, u64;
    changed_ocall:     { id: u32, age: u32, kind: Kind } { A, B(u8) } (from: u8, to: u8) u64, i64;
}

impl original::Ledger for () {
    fn open(&self, accounts: Vec<Option<original::Account>>, from: u8, to: u8) -> u64 {
        accounts.len() as u64 + u64::from(to - from)
    }
}

/// Launches the original enclave behind the proxy of another version.
macro_rules! launch_behind {
    ($backend:expr, $version:ident) => {{
        struct Stopped;
        impl $version::Clock for Stopped {
            fn now(&self) -> launch_behind!(@time $version) {
                0
            }
        }
        $version::LedgerProxy::launch(behind($backend), Stopped)
    }};
    (@time changed_ocall) => {
        i64
    };
    (@time $version:ident) => {
        u64
    };
}

on! { native_backends:
    fn any_change_to_a_trait_or_to_a_type_that_it_carries_is_refused(place: &Place) {
        let backend = || -> Backend<original::LedgerProxy> { place.kind.of("", |_| ()).unwrap() };
        let refusals = [
            (launch_behind!(backend(), swapped_fields).err(), "has `accounts[]?.age: u32` before `accounts[]?.id: u32`"),
            (launch_behind!(backend(), signed_field).err(), "`accounts[]?.id: i32` and the enclave has `accounts[]?.id: u32`"),
            (launch_behind!(backend(), renamed_variant).err(), "the host has `accounts[]?.kind::C"),
            (launch_behind!(backend(), changed_variant).err(), "the host has `accounts[]?.kind::B.0: i8`"),
            (launch_behind!(backend(), swapped_arguments).err(), "has `to: u8` before `from: u8`"),
            (launch_behind!(backend(), changed_result).err(), "in `Ledger::open`, the host has `(result): f64`"),
            (launch_behind!(backend(), changed_ocall).err(), "in `Clock::now`, the host has `(result): i64`"),
        ];
        for (refusal, difference) in refusals {
            assert!(matches!(refusal, Some(LaunchError::Mismatch { host: "Ledger", .. })), "{refusal:?}");
            assert_mentions(refusal.unwrap(), &[difference]);
        }
        assert_eq!(launch_behind!(backend(), rebuilt).unwrap().open(vec![None], 2, 5), Ok(4));
    }
}

on! { every_backend:
    fn another_interface_is_refused_and_both_are_named(place: &Place) {
        assert_mentions(launch_behind!(place.backend(), original).unwrap_err(), &["`Subject`", "`Ledger`"]);
    }
}

/// An element behind one that rejects the samples of the usual types, or all samples.
macro_rules! behind_others {
    ($($version:ident: $after_url:ty, $after_picky:ty;)*) => {$(
        #[allow(dead_code)]
        mod $version {
            #[enclave_calls::ecalls]
            pub trait Behind {
                fn url(&self, pair: (url::Url, $after_url));
                fn picky(&self, pair: (values_enclave::disagreeing::Picky, $after_picky));
            }

            impl Behind for () {
                fn url(&self, _: (url::Url, $after_url)) {}

                fn picky(&self, _: (values_enclave::disagreeing::Picky, $after_picky)) {}
            }
        }
    )*};
}

behind_others! {
    unsigned: u32, u32;
    float_after_url: f32, u32;
    float_after_picky: u32, f32;
    signed_after_picky: u32, i32;
}

#[test]
fn a_change_behind_a_value_that_rejects_samples_fails_the_launch_or_the_call() {
    let backend = || Backend::<unsigned::BehindProxy>::in_process(|_| ());
    let picky = values_enclave::disagreeing::Picky(77);
    assert_eq!(unsigned::BehindProxy::launch(backend()).unwrap().picky((picky, 5)), Ok(()));
    assert!(matches!(float_after_url::BehindProxy::launch(behind(backend())), Err(LaunchError::Mismatch { .. })));
    let float = float_after_picky::BehindProxy::launch(behind(backend())).unwrap().picky((picky, 5.0));
    assert_mentions(float.unwrap_err(), &["Picky", "did not run"]);
    let signed = signed_after_picky::BehindProxy::launch(behind(backend())).unwrap().picky((picky, 5));
    assert_mentions(signed.unwrap_err(), &["Picky", "did not run"]);
}
