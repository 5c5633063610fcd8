//! Requests and replies that are valid, or nearly so.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use enclave_calls::{CallError, Ecalls, Failure};
use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::composition::Named;
use enclave_calls_core::composition::matching::Listing;
use enclave_calls_core::graph::{FEEDS, KEPT, Piece};
use enclave_calls_core::interface::owned_reply;
use enclave_calls_core::interface::reserved;
use enclave_calls_core::protocol;
use enclave_calls_core::wire::{Codec, Message, Same, Traced};
use hostile_enclave::{PeerProxy, TargetProxy, Tree};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Script;

/// The ECALLs that have arguments here.
const ECALLS: [&str; 6] = ["add", "echo", "relay", "inspect", "reverse", "count_in_tasks"];

/// What writes and reads a `T`, as a proxy's would.
pub fn codec<T: Serialize + DeserializeOwned + 'static>() -> Codec<Same> {
    static SCHEMAS: Mutex<BTreeMap<TypeId, &Traced>> = Mutex::new(BTreeMap::new());
    let traced = *SCHEMAS.lock().unwrap().entry(TypeId::of::<T>()).or_insert_with(|| Box::leak(Box::default()));
    traced.trace(&|probe| probe.run::<T>(Same));
    Codec(traced, Same)
}

/// `value` on the wire, as one argument or result.
pub fn encoded<T: Serialize + DeserializeOwned + 'static>(value: &T) -> Vec<u8> {
    let mut message = Message::new(usize::MAX);
    codec::<T>().put(value, &mut message);
    owned_reply(&message).expect("the value can be encoded").to_vec()
}

/// What an honest host greets the enclave with.
pub fn greeting() -> Vec<u8> {
    static GREETING: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let listing = Listing::of(&TargetProxy::table()).expect("the traits have few methods");
        owned_reply(&Message::own(usize::MAX, &listing)).expect("a listing can be encoded").to_vec()
    });
    GREETING.clone()
}

/// The report of a failed call.
pub fn failure(reason: Failure, may_have_run: bool) -> Vec<u8> {
    owned_reply(&protocol::report(&CallError::Failed { reason, may_have_run })).expect("a report is short").to_vec()
}

/// The number of the method of `I` that has this name.
pub fn number<I: Named>(name: &str) -> u16 {
    I::own().methods.iter().position(|method| method.name == name).expect("the trait has the method") as u16
}

fn name(direction: Direction, method: u16) -> &'static str {
    let methods = if direction == Direction::Ecall { TargetProxy::own().methods } else { PeerProxy::own().methods };
    methods.get(usize::from(method)).map_or("", |method| method.name)
}

/// A method's number, which now and then is the library's own or nobody's.
pub fn method(script: &mut Script, direction: Direction) -> u16 {
    match (script.below(16), direction) {
        (15, _) => script.pick(&[reserved::HELLO, reserved::PING, 9, 3999, 4000, reserved::CONSTRUCT]),
        (12, Direction::Ecall) => reserved::CONTINUE,
        (13 | 14, Direction::Ecall) => reserved::GRAPH,
        (_, Direction::Ecall) => number::<TargetProxy>(script.pick(&ECALLS)),
        (_, Direction::Ocall) => script.below(PeerProxy::own().methods.len()) as u16,
    }
}

/// Some value.
pub fn tree(script: &mut Script, depth: u32) -> Tree {
    match script.below(if depth == 0 { 4 } else { 7 }) {
        0 => Tree::Leaf,
        1 => Tree::Text(String::from_utf8_lossy(&script.bytes(8)).into_owned()),
        2 => Tree::Numbers(vec![7; script.below(40)]),
        3 => Tree::Scalars {
            flag: script.once_in(2),
            letter: script.byte().into(),
            wide: script.once_in(2).then_some(u128::MAX),
        },
        4 => Tree::Boxed(Box::new(tree(script, depth - 1))),
        5 => Tree::List((0..script.below(3)).map(|_| tree(script, depth - 1)).collect()),
        _ => Tree::Map((0..script.below(3) as u8).map(|key| (key, tree(script, depth - 1))).collect()),
    }
}

fn run_of_bytes(script: &mut Script) -> Vec<u8> {
    vec![script.byte(); script.size()]
}

/// Valid arguments for `method`.
pub fn request(script: &mut Script, direction: Direction, method: u16) -> Vec<u8> {
    match name(direction, method) {
        "add" => [encoded(&script.word(0)), encoded(&script.word(0))].concat(),
        "echo" | "relay" | "mirror" => encoded(&run_of_bytes(script)),
        "inspect" => [encoded(&tree(script, 3)), encoded(&"label".to_owned())].concat(),
        "graft" => encoded(&tree(script, 3)),
        "reverse" => [encoded(&script.bytes(20)), encoded(&script.pick(&[0u32, 5, 300]))].concat(),
        "fill" => encoded(&(script.size() as u32)),
        "count_in_tasks" => encoded(&(script.below(12) as u8)),
        _ if method == reserved::HELLO => greeting(),
        _ if method == reserved::GRAPH => graph(script),
        _ if method == reserved::CONTINUE => encoded(&(script.below(4) as u64)),
        _ => Vec::new(),
    }
}

/// A result of the type that `method` returns.
pub fn reply(script: &mut Script, direction: Direction, method: u16) -> Vec<u8> {
    match name(direction, method) {
        "add" => encoded(&script.word(0)),
        "echo" | "mirror" => encoded(&run_of_bytes(script)),
        "relay" => encoded(&Ok::<_, CallError>(run_of_bytes(script))),
        "inspect" => encoded(&Ok::<_, CallError>(tree(script, 3))),
        "graft" => encoded(&tree(script, 3)),
        "reverse" => {
            [encoded(&Ok::<_, CallError>(())), encoded(&vec![1u8; 5]), encoded(&vec![1u8; script.pick(&[5, 4])])]
                .concat()
        }
        "fill" => encoded(&vec![1u8; script.pick(&[0, 5, 300])]),
        _ => script.bytes(40),
    }
}

/// A failure report.
pub fn report(script: &mut Script) -> Vec<u8> {
    let text = String::from_utf8_lossy(&script.bytes(8)).into_owned();
    let reason = if script.once_in(2) { Failure::Encoding(text) } else { Failure::Busy };
    failure(reason, script.once_in(2))
}

/// A graph whose calls take their arguments from bytes and from other calls, not always earlier ones.
pub fn graph(script: &mut Script) -> Vec<u8> {
    let mut bytes = vec![script.pick(&[0, 1, 255])];
    for index in 0..script.below(12) {
        let method = number::<TargetProxy>(script.pick(&ECALLS));
        let count = script.pick(&[1, 1, 1, 2, 0]);
        bytes.extend((method | script.pick(&[0, FEEDS, FEEDS | KEPT])).to_le_bytes().into_iter().chain([count]));
        for _ in 0..count {
            let node = if script.once_in(32) { index } else { script.below(index.max(1)) };
            match script.below(if index == 0 { 1 } else { 4 }) {
                2 => bytes.extend(Piece::Result(node).encode()),
                3 => bytes.extend(Piece::Ok(node).encode()),
                _ => {
                    let arguments = request(script, Direction::Ecall, method);
                    bytes.extend(Piece::Bytes(arguments.len()).encode());
                    bytes.extend(arguments);
                }
            }
        }
    }
    bytes
}

/// Changes a byte or a length, cuts the end off, adds to it, or replaces it all.
pub fn corrupt(script: &mut Script, bytes: &mut Vec<u8>) {
    let at = script.below(bytes.len().min(255) + 1);
    match script.below(5) {
        0 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte = script.byte()),
        1 => bytes.iter_mut().skip(at).zip(script.word(0).to_le_bytes()).take(4).for_each(|(byte, new)| *byte = new),
        2 => bytes.truncate(at),
        3 => bytes.extend(script.bytes(8)),
        _ => *bytes = script.bytes(255),
    }
}
