//! Builds the graph of nodes, one pass at a time.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::cell::RefCell;

use super::finding::{Finding, Request};
use super::pass::{Goal, Pass, Step};
use super::probe::{Probe, Question};
use crate::wire::bulk::Array;
use crate::wire::schema::{Kind, Node, key_of};

/// What is known of a node besides what the schema keeps.
#[derive(Default)]
pub struct Notes {
    /// The node that it is a part of, and how a pass gets here from there.
    pub parent: Option<(usize, Step)>,
    /// `None` until a pass has reached it. If none does, it stays [`Kind::Any`].
    pub request: Option<Request>,
    pub array: Option<Array>,
    pub boxed: Option<usize>,
    pub may_mix_fields: bool,
    /// Whether a value can stand here by itself: it is the whole type, or the content of a `Result` that is.
    /// A graph feeds an `Ok`'s content to other calls, so that has to be encoded as it would be alone.
    pub is_whole: bool,
    /// Whether it starts with a choice of form.
    pub has_choice: bool,
    /// The samples that a leaf's type accepts, once they have been looked for.
    pub samples: Option<Vec<Vec<u8>>>,
}

pub struct Explorer<'r> {
    pub run: &'r dyn Fn(Probe<'_>),
    pub nodes: Vec<Node>,
    pub notes: Vec<Notes>,
    pub largest: usize,
    pub largest_hidden: usize,
    pub may_lock: bool,
}

impl<'r> Explorer<'r> {
    pub fn new(run: &'r dyn Fn(Probe<'_>)) -> Self {
        let notes = vec![Notes { is_whole: true, has_choice: true, ..Notes::default() }];
        Self { run, nodes: vec![Node::of(Kind::Any, 0, 0)], notes, largest: 0, largest_hidden: 0, may_lock: false }
    }

    /// Tries to reach each node that no pass has reached, and says whether it reached any. `front` gives a sample
    /// of the parts before a node, which may need nodes that come later.
    pub fn look_at_pending(&mut self, front: fn(&mut Self, usize) -> Vec<u8>) -> bool {
        let (mut id, mut has_advanced) = (0, false);
        while id < self.nodes.len() {
            if self.notes[id].request.is_none() {
                let front = front(self, id);
                if let Some((_, step)) = &mut self.notes[id].parent {
                    step.front = front;
                }
                let finding = self.pass(id, Goal::Describe);
                has_advanced |= finding.request.map(|request| self.record(id, request, finding)).is_some();
            }
            id += 1;
        }
        has_advanced
    }

    /// The steps from the whole type to node `id`.
    pub fn path(&self, id: usize) -> Vec<Step> {
        let parents = core::iter::successors(self.notes[id].parent.as_ref(), |(id, _)| self.notes[*id].parent.as_ref());
        let mut path: Vec<_> = parents.map(|(_, step)| step.clone()).collect();
        path.reverse();
        path
    }

    pub fn pass(&mut self, id: usize, goal: Goal<'_>) -> Finding {
        let (path, finding) = (self.path(id), RefCell::default());
        let pass = Pass { nodes: &self.nodes, path: &path, goal, finding };
        (self.run)(Probe(Question::Pass(&pass)));
        let finding = pass.finding.into_inner();
        (self.largest, self.may_lock) = (self.largest.max(finding.largest), self.may_lock || finding.may_lock);
        self.largest_hidden = self.largest_hidden.max(finding.hidden);
        finding
    }

    fn record(&mut self, id: usize, request: Request, finding: Finding) {
        let Request { mut kind, title, mut len, .. } = request;
        let is_result = self.notes[id].is_whole && title == "Result" && finding.names == [["Ok"], ["Err"]];
        let is_whole_variant = self.notes[id].is_whole && title == "variant" && kind == Kind::Newtype;
        if kind == Kind::Struct {
            (kind, len) =
                if self.pass(id, Goal::ReadInOrder).succeeded { (kind, finding.names.len()) } else { (Kind::Any, 0) };
        }
        let earlier = self.notes.iter().position(|notes| notes.shares_parts_with(&request));
        let earlier = earlier.filter(|_| !is_result && !is_whole_variant);
        let first = earlier.map_or(self.nodes.len() as u32, |earlier| self.nodes[earlier].first);
        let (node, notes) = (&mut self.nodes[id], &mut self.notes[id]);
        (node.kind, node.len, node.flat) = (kind, len as u32, finding.flat.map(Box::new));
        node.first = if len == 0 { 0 } else { first };
        notes.may_mix_fields = earlier.is_none() && finding.may_mix_fields();
        notes.has_choice &= !is_result && !finding.is_simple;
        notes.is_whole &= is_result || is_whole_variant;
        (notes.request, notes.array, notes.boxed) = (Some(request), finding.array, finding.boxed);

        for index in 0..if earlier.is_some() { 0 } else { self.nodes[id].parts().len() } {
            let names = finding.names.get(index).copied().unwrap_or_default();
            self.nodes.push(Node { key: key_of(names.first().unwrap_or(&"")), names, ..Node::of(Kind::Any, 0, 0) });
            let parent = Some((id, Step { first: first as usize, index, front: Vec::new() }));
            let (is_whole, has_choice) = (is_result || is_whole_variant, is_whole_variant);
            self.notes.push(Notes { parent, is_whole, has_choice, ..Notes::default() });
        }
    }

    /// For each node, whether `holds` is true of it, given that it is true of no node until it is shown to be.
    pub fn least_fixed_point(&self, holds: impl Fn(usize, &[bool]) -> bool) -> Vec<bool> {
        let (mut known, mut has_changed) = (vec![false; self.nodes.len()], true);
        while core::mem::take(&mut has_changed) {
            // Parts mostly come after their node.
            for id in (0..known.len()).rev() {
                if !known[id] && holds(id, &known) {
                    (known[id], has_changed) = (true, true);
                }
            }
        }
        known
    }
}

impl Notes {
    /// One visitor asks for the same parts wherever it is used. That ends recursion, and saves passes.
    /// Variants are shared with their enum, or not at all.
    fn shares_parts_with(&self, other: &Request) -> bool {
        let what = |request: &Request| (request.visitor.0, request.kind, request.title, request.len);
        other.title != "variant" && !self.is_whole && self.request.is_some_and(|request| what(&request) == what(other))
    }
}
