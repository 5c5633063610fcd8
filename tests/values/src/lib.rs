//! An enclave that returns what it is given, for the tests of values.

#![no_std]

extern crate alloc;
#[cfg(feature = "host")]
extern crate std;

pub mod disagreeing;
pub mod family;
pub mod hungry;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::CStr;

use bytes::Bytes;
use chrono::{DateTime, FixedOffset, NaiveDate, Utc};
use disagreeing::Disagreeing;
use enclave_calls::CallError;
use family::{Compact, Member};
use hungry::{Deep, Hungry, Noted};
use jose_jwk::{Jwk, JwkSet};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;
use uuid::Uuid;

/// Other crates' types.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Foreign {
    pub json: Value,
    pub key: Jwk,
    pub keys: JwkSet,
    pub prices: BTreeMap<Uuid, Decimal>,
    pub times: (DateTime<Utc>, DateTime<FixedOffset>, NaiveDate),
    pub links: Vec<(Url, u16)>,
    pub bytes: Bytes,
}

/// The same, by itself and inside each of serde's buffers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Around {
    Plain(Foreign),
    Raw(Box<RawValue>),
    Flattened {
        #[serde(flatten)]
        foreign: Foreign,
    },
    Tagged(TaggedForeign),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
#[allow(missing_docs)]
pub enum TaggedForeign {
    Only { foreign: Foreign },
}

/// An array that is too long for serde.
pub type Signature = [u8; 64];

/// The host's methods.
#[enclave_calls::ocalls]
pub trait Mirror {
    /// Returns `member`.
    fn reflect(&self, member: &Member) -> Member;
}

/// The enclave's methods. Those without a comment return their argument.
#[allow(missing_docs)]
#[enclave_calls::ecalls(ocalls = Mirror)]
pub trait Carrier {
    /// By way of [`Mirror::reflect`].
    fn member(&self, member: Member) -> Result<Member, CallError>;
    fn compact(&self, compact: &Compact) -> Compact;
    fn around(&self, around: &Around) -> Around;
    fn json(&self, json: Value) -> Result<Value, String>;
    fn disagreeing(&self, value: Disagreeing) -> Disagreeing;
    /// One of [`Disagreeing::all`].
    fn make_disagreeing(&self, index: usize) -> Disagreeing;
    fn signed(
        &self,
        key: &[u8; 33],
        signatures: &[Signature],
        name: &CStr,
    ) -> Result<([u8; 33], Vec<Signature>), usize>;
    fn signature(&self, signature: Signature) -> Option<Box<Signature>>;
    /// How many strings there are.
    fn count(&self, strings: &[String]) -> usize;
    /// Takes it.
    fn swallow(&self, hungry: &Hungry, deep: Option<Deep>);
    /// [`Hungry::make`], in either form.
    fn make_hungry(&self, kind: usize, count: usize, is_compact: bool) -> Noted<Hungry>;
    /// [`Deep::make`], in either form.
    fn make_deep(&self, is_tagged: bool, depth: usize, is_compact: bool) -> Noted<Deep>;
    /// One more.
    fn next(&self, number: u64) -> u64;
}

/// The enclave's state.
pub struct Echo(pub MirrorProxy);

impl Carrier for Echo {
    fn member(&self, member: Member) -> Result<Member, CallError> {
        self.0.reflect(&member)
    }

    fn compact(&self, compact: &Compact) -> Compact {
        compact.clone()
    }

    fn around(&self, around: &Around) -> Around {
        around.clone()
    }

    fn json(&self, json: Value) -> Result<Value, String> {
        Ok(json)
    }

    fn disagreeing(&self, value: Disagreeing) -> Disagreeing {
        value
    }

    fn make_disagreeing(&self, index: usize) -> Disagreeing {
        Disagreeing::all().swap_remove(index).0
    }

    fn signed(
        &self,
        key: &[u8; 33],
        signatures: &[Signature],
        name: &CStr,
    ) -> Result<([u8; 33], Vec<Signature>), usize> {
        (name == c"good").then(|| (*key, signatures.into())).ok_or(name.count_bytes())
    }

    fn signature(&self, signature: Signature) -> Option<Box<Signature>> {
        Some(signature.into())
    }

    fn count(&self, strings: &[String]) -> usize {
        strings.len()
    }

    fn swallow(&self, _: &Hungry, _: Option<Deep>) {}

    fn make_hungry(&self, kind: usize, count: usize, is_compact: bool) -> Noted<Hungry> {
        Noted { note: is_compact.then_some(0), content: Hungry::make(kind, count) }
    }

    fn make_deep(&self, is_tagged: bool, depth: usize, is_compact: bool) -> Noted<Deep> {
        Noted { note: is_compact.then_some(0), content: Deep::make(is_tagged, depth) }
    }

    fn next(&self, number: u64) -> u64 {
        number + 1
    }
}

enclave_calls::export!(CarrierProxy, Echo);
