//! A type's shape in words, to tell a user how two versions of it differ.

use alloc::collections::BTreeSet;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};

use super::probe::Probe;
use super::samples;
use crate::wire::schema::Kind;

/// The end of a path says the most.
const LONGEST_PATH: usize = 120;

/// A line such as `accounts[].kind::Open.0: u8` for each place in the type that `run` runs, whose value is `name`.
pub fn outline(name: &str, run: &dyn Fn(Probe<'_>)) -> Vec<String> {
    let explorer = samples::explore(run);
    let (mut lines, mut seen, mut pending) = (Vec::new(), BTreeSet::new(), vec![(0, name.to_string())]);
    while let Some((id, path)) = pending.pop() {
        let (node, title) = (&explorer.nodes[id], explorer.notes[id].request.map_or("", |request| request.title));
        let shape = match (node.kind, title) {
            (Kind::Array, _) => format!("array of {}", node.len),
            (kind, "") => format!("{kind:?}").to_lowercase(),
            (Kind::Unit, "variant") => title.into(),
            (kind, _) => format!("{} {title}", format!("{kind:?}").to_lowercase()),
        };
        let skipped = path.char_indices().rev().nth(LONGEST_PATH).map_or(0, |(at, _)| at);
        let path = &path[skipped..];
        lines.push(format!("{path}: {shape}"));
        // A type that comes again shares its parts.
        if node.parts().is_empty() || !seen.insert(node.first) {
            continue;
        }
        for (index, part) in node.parts().enumerate().rev() {
            let step = match (node.kind, explorer.nodes[part].names.join("|")) {
                (Kind::Struct, name) => format!(".{name}"),
                (Kind::Enum, name) => format!("::{name}"),
                (Kind::Option, _) => "?".into(),
                (Kind::Map, _) if index == 0 => "[key]".into(),
                (Kind::Sequence | Kind::Array | Kind::Map, _) => "[]".into(),
                _ => format!(".{index}"),
            };
            pending.push((part, format!("{path}{step}")));
        }
    }
    lines
}
