//! Turns the traced graph into a schema.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::cell::Cell;

use super::explorer::Explorer;
use super::probe::{Probe, Question};
use super::samples::{self, Sample};
use crate::wire::schema::{Kind, Node, Schema, mix, mix_bytes};

pub fn schema(mut explorer: Explorer<'_>) -> Schema {
    let hash = hash(&explorer);
    describe_empty_elements(&mut explorer);
    mark_flat_arrays(&mut explorer);
    let (mut nodes, recursions) = (explorer.nodes.clone(), recursions(&explorer.nodes));
    for (id, notes) in explorer.notes.iter().enumerate() {
        // The described form finds its own boxes.
        let boxed = notes.boxed.filter(|_| nodes[id].kind != Kind::Any);
        boxed.into_iter().for_each(|size| wrap(&mut nodes, id, Kind::Boxed, size));
        recursions.contains(&id).then(|| wrap(&mut nodes, id, Kind::Recursion, 0));
        notes.has_choice.then(|| wrap(&mut nodes, id, Kind::Choice, 0));
    }
    let mut schema = Schema {
        nodes: nodes.into(),
        hash,
        largest: explorer.largest,
        largest_hidden: explorer.largest_hidden,
        is_recursive: !recursions.is_empty(),
        has_any: explorer.nodes.iter().any(|node| node.kind == Kind::Any),
        suspect: None,
        may_lock: explorer.may_lock,
    };
    let suspect = (0..explorer.nodes.len()).find(|&id| !keeps_its_fields(&mut explorer, &schema, id));
    schema.suspect = suspect.and_then(|id| explorer.notes[id].request).map(|request| request.type_name);
    schema
}

fn hash(explorer: &Explorer<'_>) -> u64 {
    explorer.nodes.iter().zip(&explorer.notes).fold(0, |hash, (node, notes)| {
        let numbers = [node.kind as u64, node.len.into(), node.first.into(), notes.has_choice.into()];
        let names = notes.request.iter().map(|request| &request.title).chain(node.names);
        names.map(|name| name.as_bytes()).fold(numbers.into_iter().fold(hash, mix), mix_bytes)
    })
}

/// Every element of a collection has to take a byte, so that a reader can refuse a count that its input cannot hold.
/// A described value does.
fn describe_empty_elements(explorer: &mut Explorer<'_>) {
    let is_empty = explorer.least_fixed_point(|id, known| {
        let node = &explorer.nodes[id];
        let is_only_parts = matches!(node.kind, Kind::Unit | Kind::Newtype | Kind::Tuple | Kind::Array | Kind::Struct);
        is_only_parts && known[node.parts()].iter().all(|&is| is)
    });
    for id in 0..is_empty.len() {
        let Node { kind, first, .. } = explorer.nodes[id];
        if matches!(kind, Kind::Sequence | Kind::Map) && is_empty[first as usize] {
            explorer.nodes[first as usize] = Node::of(Kind::Any, 0, 0);
        }
    }
}

fn mark_flat_arrays(Explorer { nodes, notes, .. }: &mut Explorer<'_>) {
    let confirmed = |nodes: &[Node], id: usize| {
        let element = nodes[nodes[id].first as usize].flat.as_ref().filter(|_| nodes[id].flat.is_none())?;
        Some((id, notes[id].array.as_ref()?.confirm(element)?))
    };
    while let Some((id, flat)) = (0..nodes.len()).find_map(|id| confirmed(nodes, id)) {
        nodes[id].flat = Some(Box::new(flat));
    }
}

/// The nodes by which a type comes back to itself. Every cycle has one.
fn recursions(nodes: &[Node]) -> Vec<usize> {
    // A search in depth, in which the place of its first part stands for all nodes that share their parts.
    let (mut is_open, mut is_seen) = (vec![false; nodes.len()], vec![false; nodes.len()]);
    let (mut open, mut found) = (vec![(0, 0..1)], Vec::new());
    while let Some((first, parts)) = open.last_mut() {
        let Some(id) = parts.find(|&id| !nodes[id].parts().is_empty()) else {
            is_open[*first] = false;
            open.pop();
            continue;
        };
        let first = nodes[id].first as usize;
        if is_open[first] {
            found.push(id);
        } else if !core::mem::replace(&mut is_seen[first], true) {
            is_open[first] = true;
            open.push((first, nodes[id].parts()));
        }
    }
    found
}

/// Puts a node of this kind in the place of node `id`, which becomes its part.
fn wrap(nodes: &mut Vec<Node>, id: usize, kind: Kind, size: usize) {
    let (Node { key, names, .. }, size) = (nodes[id].clone(), size.min(u32::MAX as usize) as u32);
    let wrapper = Node { key, names, size, ..Node::of(kind, 1, nodes.len() as u32) };
    let content = core::mem::replace(&mut nodes[id], wrapper);
    nodes.push(content);
}

/// Whether node `id` reads each value into the field that it was written from, as far as samples can show.
fn keeps_its_fields(explorer: &mut Explorer<'_>, schema: &Schema, id: usize) -> bool {
    if !explorer.notes[id].may_mix_fields {
        return true;
    }
    let path: Vec<_> = explorer.path(id).iter().map(|step| step.index).collect();
    let fields = (0..explorer.nodes[id].len as usize).map(|field| [&path[..], &[field]].concat());
    // The last index is no field's, which leaves all of them at their least.
    fields.chain([[&path[..], &[usize::MAX]].concat()]).all(|path| {
        let (Some(sample), answer) = (samples::whole(explorer, Sample::Varied(&path)), Cell::new(false)) else {
            return false;
        };
        (explorer.run)(Probe(Question::RoundTrip { schema, sample: &sample, answer: &answer }));
        answer.get()
    })
}
