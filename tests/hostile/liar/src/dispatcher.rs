//! Any bytes as the arguments of a generated dispatcher.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::composition::Dispatcher;
use enclave_calls_core::interface::{Call, owned_reply};
use enclave_calls_core::wire::Message;
use hostile_enclave::Tree;

use crate::{Script, handlers, payload};

/// Small, so that a short input can reach it.
const LIMIT: usize = 16 * 1024;

/// Each method returns its arguments.
#[enclave_calls::ocalls]
trait Shapes {
    fn tree(&self, tree: Tree) -> Tree;
    fn borrowed(&self, text: &str, bytes: &[u8], numbers: &[i64]) -> (String, Vec<u8>, Vec<i64>);
    fn sparse(&self, items: Vec<Option<[u64; 32]>>, units: Vec<()>) -> (Vec<Option<[u64; 32]>>, Vec<()>);
    fn keyed(&self, map: BTreeMap<String, BTreeSet<char>>) -> BTreeMap<String, BTreeSet<char>>;
    fn buffers(&self, #[in_out] filled: &mut [u8], blank: &mut [u8], flag: Result<bool, f64>) -> Result<bool, f64>;
}

struct Identity;

impl Shapes for Identity {
    fn tree(&self, tree: Tree) -> Tree {
        tree.assert_valid();
        tree
    }

    fn borrowed(&self, text: &str, bytes: &[u8], numbers: &[i64]) -> (String, Vec<u8>, Vec<i64>) {
        (String::from_utf8(text.into()).expect("a string was checked"), bytes.into(), numbers.into())
    }

    fn sparse(&self, items: Vec<Option<[u64; 32]>>, units: Vec<()>) -> (Vec<Option<[u64; 32]>>, Vec<()>) {
        assert!(size_of_val(&items[..]) <= 2 * LIMIT, "a short message grew past the limit");
        (items, units)
    }

    fn keyed(&self, map: BTreeMap<String, BTreeSet<char>>) -> BTreeMap<String, BTreeSet<char>> {
        map
    }

    fn buffers(&self, _: &mut [u8], blank: &mut [u8], flag: Result<bool, f64>) -> Result<bool, f64> {
        assert!(blank.len() <= LIMIT && blank.iter().all(|&byte| byte == 0));
        flag
    }
}

fn dispatch(method: u16, arguments: &[u8]) -> Option<Vec<u8>> {
    static DISPATCHER: LazyLock<Dispatcher> = LazyLock::new(|| handlers::dispatcher::<ShapesProxy, _>(Identity));
    let mut result = None;
    let reply = &mut |message: &Message<'_>| {
        assert!(result.replace(owned_reply(message)?).is_none(), "a call was answered twice");
        Ok(())
    };
    let outcome = DISPATCHER.dispatch(Call { method, arguments: &mut arguments.to_vec(), limit: LIMIT, reply });
    assert_eq!(outcome.is_ok(), result.is_some(), "a call has a result or an error");
    result.map(|reply| reply.to_vec())
}

/// The first byte picks the method, or asks for a corrupted tree. Says whether the method ran.
pub fn play(input: &[u8]) -> bool {
    let (method, arguments) = match input {
        [method @ 0..=127, arguments @ ..] => (u16::from(method % 6), arguments.to_vec()),
        _ => {
            let script = &mut Script::new(input);
            script.byte();
            let graft = payload::number::<hostile_enclave::PeerProxy>("graft");
            let mut arguments = payload::request(script, Direction::Ocall, graft);
            (0..script.below(3)).for_each(|_| payload::corrupt(script, &mut arguments));
            (0, arguments)
        }
    };
    let Some(result) = dispatch(method, &arguments) else { return false };
    // The form and the order in a map are free, so the bytes settle after one pass.
    if ["tree", "keyed"].map(payload::number::<ShapesProxy>).contains(&method) {
        assert_eq!(dispatch(method, &result).as_ref(), Some(&result), "a value changed on its way");
    }
    true
}
