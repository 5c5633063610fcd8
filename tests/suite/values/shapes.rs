//! What round-trips through `serde_json` round-trips here, and nothing arrives changed.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::net::{SocketAddr, SocketAddrV6};

use arbitrary::{Arbitrary, Unstructured};
use enclave_calls::{Backend, CallError};
use proptest::collection::vec;
use proptest::prelude::any;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use values_enclave::disagreeing::{Disagreeing, SinglyProxy};
use values_enclave::family::{Compact, Member};
use values_enclave::{Around, Foreign, TaggedForeign};

use super::launch;
use crate::rig::{Place, assert_mentions, samples};

/// As text, NaN equals itself and the two zeros differ.
fn text(value: &impl Debug) -> String {
    format!("{value:?}")
}

fn random<T: for<'a> Arbitrary<'a>>(count: usize) -> impl Iterator<Item = T> {
    samples(count, vec(any::<u8>(), 0..400)).into_iter().filter_map(|bytes| Unstructured::new(&bytes).arbitrary().ok())
}

/// Returns how many values JSON carries, and how many more this library does.
fn compare_with_json<T: Debug + Serialize + DeserializeOwned>(
    values: impl Iterator<Item = T>,
    carry: impl Fn(&T) -> Result<T, CallError>,
) -> [usize; 2] {
    let mut counts = [0; 2];
    for value in values {
        let through_json = serde_json::to_string(&value).and_then(|json| serde_json::from_str::<T>(&json));
        let json_carries = through_json.is_ok_and(|back| text(&back) == text(&value));
        match carry(&value) {
            Ok(back) => assert_eq!(text(&back), text(&value)),
            Err(error) if json_carries || error.failure().is_none() => panic!("{value:?} gave: {error}"),
            Err(_) => continue,
        }
        counts[usize::from(!json_carries)] += 1;
    }
    counts
}

fn foreign() -> Foreign {
    let key =
        json!({ "kty": "EC", "crv": "P-256", "x": "AQID", "y": "BAUG", "use": "sig", "kid": "1", "alg": "ES256" });
    let foreign = json!({
        "json": { "a": [1, -2, 3.5, null, true, "é", u64::MAX, i64::MIN], "b": { "": {} }, "long": "x".repeat(300) },
        "key": key,
        "keys": { "keys": [key, { "kty": "oct", "k": "AQID" }, { "kty": "RSA", "n": "AQID", "e": "AQAB" }] },
        "prices": { "67e55044-10b1-426f-9247-bb680e5fe0c8": "19.90", "00000000-0000-0000-0000-000000000000": "-0.001" },
        "times": ["2027-01-02T03:04:05.000000006Z", "1969-07-20T22:56:00-04:00", "2000-02-29"],
        "links": [["https://example.com/a b?q=1#top", 443]],
        "bytes": vec![7; 5000],
    });
    serde_json::from_value(foreign).unwrap()
}

on! { every_backend:
    fn derived_types_with_every_attribute_cross_wherever_json_carries_them(place: &Place) {
        let enclave = launch(place, |backend| backend);
        let [common, ours] = compare_with_json(random::<Member>(1500), |member| enclave.member(member.clone())?);
        assert!(common > 700 && ours > 10, "{common} values and {ours} more crossed");
        let [common, ours] = compare_with_json(random::<Compact>(500), |compact| Ok(enclave.compact(compact).unwrap()));
        assert!(common > 300 && ours > 10, "{common} values and {ours} more crossed");
    }

    fn other_crates_types_cross_at_any_depth(place: &Place) {
        let enclave = launch(place, |backend| backend);
        let raw = serde_json::value::RawValue::from_string("[1,  2]".into()).unwrap();
        let tagged = Around::Tagged(TaggedForeign::Only { foreign: foreign() });
        for around in [Around::Plain(foreign()), Around::Raw(raw), Around::Flattened { foreign: foreign() }, tagged] {
            assert_eq!(text(&enclave.around(&around).unwrap()), text(&around));
        }
    }

    fn a_json_value_crosses_in_each_kind_of_call_as_deep_as_json_reads_it(place: &Place) {
        let enclave = launch(place, |backend| backend);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for json in [foreign().json, Value::Null, (0..126).fold(json!([]), |inner, _| json!([inner]))] {
            assert_eq!(enclave.json(json.clone()), Ok(Ok(json.clone())));
            assert_eq!(runtime.block_on(enclave.to_async().json(json.clone())), Ok(Ok(json.clone())));
            let mut graph = enclave.graph();
            let first = graph.json(json.clone());
            let second = graph.json(first.ok());
            assert_eq!(graph.run().unwrap().get(second), Ok(Ok(json)));
        }
    }

    fn a_type_that_disagrees_with_itself_fails_its_call_and_is_named(place: &Place) {
        let enclave = launch(place, |backend| backend);
        for (index, (value, _)) in Disagreeing::all().into_iter().enumerate() {
            assert_mentions(enclave.disagreeing(value).unwrap_err(), &["disagreeing::", "did not run"]);
            assert_mentions(enclave.make_disagreeing(index).unwrap_err(), &["disagreeing::", "may have run"]);
        }
        assert_eq!(enclave.next(1), Ok(2));
    }
}

#[test]
fn each_disagreement_is_found_with_no_other_beside_it() {
    let enclave = SinglyProxy::launch(Backend::in_process(|_| ())).unwrap();
    for (value, name) in Disagreeing::all() {
        let name = if name == "Sometimes" { "Fickle" } else { name };
        assert_mentions(value.send_singly(&enclave).expect_err(name), &[name, "have to agree", "did not run"]);
    }
}

/// A hash map writes its entries in another order each time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Hashed {
    Only { sets: HashMap<String, HashSet<u32>> },
}

/// It looks at a JSON value before it decides what it is, and JSON's keys are strings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
struct ByWayOfJson(HashMap<i32, Vec<u8>>);

impl TryFrom<Value> for ByWayOfJson {
    type Error = serde_json::Error;

    fn try_from(json: Value) -> serde_json::Result<Self> {
        serde_json::from_value(json).map(Self)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Borrowing<'a> {
    #[serde(borrow)]
    text: std::borrow::Cow<'a, str>,
    bytes: &'a [u8],
    extra: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct List {
    next: Option<Box<List>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Claims {
    /// Written with spaces between, in another order each time.
    #[serde(serialize_with = "joined", deserialize_with = "split")]
    scopes: HashSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expiry: Option<u64>,
    #[serde(serialize_with = "as_single")]
    share: f64,
}

fn joined<S: serde::Serializer>(words: &HashSet<String>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&Vec::from_iter(words.iter().cloned()).join(" "))
}

fn split<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<HashSet<String>, D::Error> {
    Ok(String::deserialize(deserializer)?.split(' ').map(String::from).collect())
}

fn as_single<S: serde::Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f32(*value as f32)
}

type Peers = (SocketAddr, Option<SocketAddrV6>);

#[enclave_calls::ecalls]
trait WithStd {
    fn claims(&self, claims: Claims, peers: Peers) -> (Claims, Peers);
    fn hashed(&self, tagged: Hashed, plain: HashMap<u32, Hashed>) -> (Hashed, HashMap<u32, Hashed>);
    fn by_way_of_json(&self, value: ByWayOfJson) -> ByWayOfJson;
    fn is_borrowed(&self, value: Borrowing<'_>) -> bool;
    fn list(&self, list: List) -> List;
}

impl WithStd for () {
    fn claims(&self, claims: Claims, peers: Peers) -> (Claims, Peers) {
        (claims, peers)
    }

    fn hashed(&self, tagged: Hashed, plain: HashMap<u32, Hashed>) -> (Hashed, HashMap<u32, Hashed>) {
        (tagged, plain)
    }

    fn by_way_of_json(&self, value: ByWayOfJson) -> ByWayOfJson {
        value
    }

    fn is_borrowed(&self, value: Borrowing<'_>) -> bool {
        matches!(value.text, std::borrow::Cow::Borrowed("text")) && value.bytes == b"bytes" && value.extra == 1
    }

    fn list(&self, list: List) -> List {
        list
    }
}

#[test]
fn hash_maps_borrows_and_long_lists_cross() {
    let enclave = WithStdProxy::launch(Backend::in_process(|_| ())).unwrap();
    let tagged = Hashed::Only { sets: (0..20).map(|key| (key.to_string(), (0..key).collect())).collect() };
    let plain = HashMap::from_iter((0..20).map(|key| (key, tagged.clone())));
    assert_eq!(enclave.hashed(tagged.clone(), plain.clone()), Ok((tagged, plain)));
    let keyed = ByWayOfJson([(-1, vec![1, 2]), (2, vec![])].into());
    assert_eq!(enclave.by_way_of_json(keyed.clone()), Ok(keyed));
    assert_eq!(enclave.is_borrowed(Borrowing { text: "text".into(), bytes: b"bytes", extra: 1.into() }), Ok(true));
    let list = (0..126).fold(List { next: None }, |next, _| List { next: Some(next.into()) });
    assert_eq!(enclave.list(list.clone()), Ok(list));
}

#[test]
fn what_only_a_text_format_would_keep_is_kept() {
    let enclave = WithStdProxy::launch(Backend::in_process(|_| ())).unwrap();
    let claims = Claims { scopes: (0..20).map(|scope| format!("s{scope}")).collect(), expiry: None, share: 0.1 };
    let scoped: SocketAddrV6 = "[fe80::1%3]:80".parse().unwrap();
    let peers = (scoped.into(), Some(scoped));
    assert_eq!(enclave.claims(claims.clone(), peers), Ok((claims, peers)));
}
