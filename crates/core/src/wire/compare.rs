//! Whether two encodings are of one value. A hash map writes its entries in another order each time.

use super::compact::FEW_VARIANTS;
use super::described::{tag, take_content};
use super::error::{Read, WireError};
use super::input::Take;
use super::schema::{DESCRIBED, Kind, Node, mix, mix_bytes};
use crate::memory::stack;

/// For two values that `nodes` stand for.
pub fn are_alike(nodes: &[Node], first: &[u8], second: &[u8]) -> Read<bool> {
    let hash = |mut rest| compact(&mut rest, nodes, &nodes[0]);
    Ok(first == second || (first.len() == second.len() && hash(first)? == hash(second)?))
}

/// A hash of a collection that does not depend on the order of its elements.
fn unordered<'de>(rest: &mut &'de [u8], mut element: impl FnMut(&mut &'de [u8]) -> Read<u64>) -> Read<u64> {
    (0..rest.take_count()?).try_fold(0u64, |sum, _| Ok(sum.wrapping_add(mix(1, element(rest)?))))
}

/// Nor does it for text, which may be a hash set's elements with commas between them.
fn text(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum, &byte| sum.wrapping_add(mix(2, byte.into())))
}

fn compact(rest: &mut &[u8], nodes: &[Node], node: &Node) -> Read<u64> {
    let parts = &nodes[node.parts()];
    if node.kind == Kind::Recursion && stack::is_low() {
        return Err(WireError::no_stack());
    }
    let in_order = |rest: &mut &[u8]| {
        parts
            .iter()
            .cycle()
            .take(node.len as usize)
            .try_fold(0, |hash, part| Ok(mix(hash, compact(rest, nodes, part)?)))
    };
    match node.kind {
        Kind::Any => described(rest),
        Kind::Choice if rest.take_array()? == [DESCRIBED] => described(rest),
        Kind::Option if !rest.take_flag()? => Ok(0),
        Kind::Choice | Kind::Boxed | Kind::Recursion | Kind::Option | Kind::Newtype => in_order(rest),
        Kind::Tuple | Kind::Array | Kind::Struct => in_order(rest),
        Kind::Sequence | Kind::Map => unordered(rest, in_order),
        Kind::Enum => {
            let number = rest.take_bytes(if parts.len() <= FEW_VARIANTS { 1 } else { 4 })?;
            let index = number.iter().rfold(0, |index, &byte| index << 8 | usize::from(byte));
            let variant = &parts[crate::boundary::clamp(index, parts.len().saturating_sub(1))];
            Ok(mix(index as u64, compact(rest, nodes, variant)?))
        }
        Kind::Str => Ok(text(rest.take_counted(1)?)),
        Kind::Bytes => Ok(mix_bytes(0, rest.take_counted(1)?)),
        scalar => Ok(mix_bytes(0, rest.take_bytes(scalar.width())?)),
    }
}

fn described(rest: &mut &[u8]) -> Read<u64> {
    let [tag] = rest.take_array()?;
    let content = match tag {
        tag::SOME | tag::TUPLE | tag::SEQUENCE | tag::MAP if stack::is_low() => return Err(WireError::no_stack()),
        tag::STRING | tag::SHORT_STRING.. => text(take_content(rest, tag)?),
        tag::SOME => described(rest)?,
        tag::TUPLE => (0..rest.take_count()?).try_fold(0, |hash, _| described(rest).map(|part| mix(hash, part)))?,
        tag::SEQUENCE => unordered(rest, described)?,
        tag::MAP => unordered(rest, |rest| Ok(mix(described(rest)?, described(rest)?)))?,
        _ => mix_bytes(0, take_content(rest, tag)?),
    };
    Ok(mix(tag.into(), content))
}
