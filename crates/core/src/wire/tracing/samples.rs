//! Makes small values of a type that is being traced, in the compact form.

use alloc::vec;
use alloc::vec::Vec;

use super::explorer::Explorer;
use super::pass::Goal;
use super::probe::Probe;
use crate::wire::compact::FEW_VARIANTS;
use crate::wire::described::tag;
use crate::wire::schema::{COMPACT, Kind};

/// Text that the usual types which parse a string accept.
const TEXTS: [&str; 12] = [
    "1",
    "2",
    "2001-02-03T04:05:06Z",
    "2001-02-03T04:05:06",
    "2001-02-03",
    "04:05:06",
    "http://localhost/",
    "1.2.3",
    "127.0.0.1",
    "00000000-0000-4000-8000-000000000001",
    "abcd",
    "",
];
/// The lengths of ids, hashes, keys and signatures.
const LENGTHS: [usize; 7] = [1, 2, 16, 32, 20, 64, 0];

/// What a sample is like.
#[derive(Clone, Copy)]
pub enum Sample<'p> {
    /// As small as can be.
    Least,
    /// It has the part at the end of this path of indices, and that differs from its least sample.
    Varied(&'p [usize]),
}

/// Reaches every node that samples can lead to.
pub fn explore<'r>(run: &'r dyn Fn(Probe<'_>)) -> Explorer<'r> {
    let mut explorer = Explorer::new(run);
    while explorer.look_at_pending(front) {}
    explorer
}

/// A sample of the parts that a pass has to get past to reach node `id`. It ends at the first that has none.
fn front(explorer: &mut Explorer<'_>, id: usize) -> Vec<u8> {
    let Some((parent, step)) = &explorer.notes[id].parent else { return Vec::new() };
    if !matches!(explorer.nodes[*parent].kind, Kind::Tuple | Kind::Map) {
        return Vec::new();
    }
    let (mut earlier, mut writer) = (step.first..id, Writer::new(explorer, false));
    let _ = earlier.try_for_each(|part| writer.write(part, Sample::Least));
    writer.bytes
}

/// A sample of the whole type.
pub fn whole(explorer: &mut Explorer<'_>, sample: Sample<'_>) -> Option<Vec<u8>> {
    let mut writer = Writer::new(explorer, true);
    writer.write(0, sample).map(|()| writer.bytes)
}

struct Writer<'w, 'r> {
    explorer: &'w mut Explorer<'r>,
    /// Whether choices of form are written. They are not in the nodes until tracing is over.
    has_choices: bool,
    /// The nodes that are being written. A sample has to find its way out of a recursive type.
    open: Vec<u32>,
    /// Ends the search for that way in a type that has too many wrong ones.
    attempts_left: u32,
    bytes: Vec<u8>,
}

impl<'w, 'r> Writer<'w, 'r> {
    fn new(explorer: &'w mut Explorer<'r>, has_choices: bool) -> Self {
        Self { explorer, has_choices, open: Vec::new(), attempts_left: 1000, bytes: Vec::new() }
    }

    fn write(&mut self, id: usize, sample: Sample<'_>) -> Option<()> {
        let (node, notes) = (&self.explorer.nodes[id], &self.explorer.notes[id]);
        let (kind, len, parts) = (node.kind, node.len as usize, node.parts());
        notes.request?;
        if self.has_choices && notes.has_choice {
            self.bytes.push(COMPACT);
        }
        let (is_least, chosen) = match sample {
            Sample::Least => (true, None),
            Sample::Varied(path) => (false, path.split_first()),
        };
        let has_all_parts = matches!(kind, Kind::Newtype | Kind::Tuple | Kind::Array | Kind::Struct);
        let of_part = |index| match chosen {
            Some((&chosen, rest)) if chosen == index => Sample::Varied(rest),
            None if has_all_parts => sample,
            _ => Sample::Least,
        };
        let count = match kind {
            _ if has_all_parts => len,
            Kind::Option | Kind::Sequence | Kind::Map => {
                self.bytes.extend(&u32::from(!is_least).to_le_bytes()[..if kind == Kind::Option { 1 } else { 4 }]);
                len * usize::from(!is_least)
            }
            Kind::Enum => {
                let mut order: Vec<_> = chosen.map_or(0..len, |(&index, _)| index..index + 1).collect();
                if !is_least {
                    order.reverse();
                }
                return order.into_iter().find_map(|index| self.variant(parts.start, len, index, of_part(index)));
            }
            _ => {
                let accepted = accepted(self.explorer, id);
                self.bytes.extend(if is_least { accepted.first() } else { accepted.last() }?);
                return Some(());
            }
        };
        if count > 0 && chosen.is_none() {
            // Each varied sample has least ones inside it, so a node may be open once for each.
            let key = 2 * parts.start as u32 + u32::from(is_least);
            (!self.open.contains(&key)).then(|| self.open.push(key))?;
        }
        let written = parts.cycle().zip(0..count).try_for_each(|(part, index)| self.write(part, of_part(index)));
        if count > 0 && chosen.is_none() {
            self.open.pop();
        }
        written
    }

    fn variant(&mut self, first: usize, len: usize, index: usize, sample: Sample<'_>) -> Option<()> {
        let start = self.bytes.len();
        self.bytes.extend(&(index as u32).to_le_bytes()[..if len <= FEW_VARIANTS { 1 } else { 4 }]);
        let written = (self.attempts_left > 0).then(|| self.write(first + index, sample)).flatten();
        if written.is_none() {
            self.bytes.truncate(start);
            self.attempts_left = self.attempts_left.saturating_sub(1);
        }
        written
    }
}

/// Up to two samples of leaf `id` that its type accepts.
fn accepted<'e>(explorer: &'e mut Explorer<'_>, id: usize) -> &'e [Vec<u8>] {
    if explorer.notes[id].samples.is_none() {
        // The content of an option or a newtype struct has no seed of its own, so the question goes to theirs.
        let (mut asked, mut prefix) = (id, Vec::new());
        while let Some(&(parent, _)) = explorer.notes[asked].parent.as_ref() {
            match explorer.notes[parent].request.map(|request| (request.kind, request.title)) {
                Some((Kind::Option, _)) => prefix.push(1),
                Some((Kind::Newtype, title)) if title != "variant" => {}
                _ => break,
            }
            asked = parent;
        }
        let kind = explorer.nodes[id].kind;
        let is_accepted = |sample: &Vec<u8>| {
            kind == Kind::Unit || explorer.pass(asked, Goal::Accept(asked, &[&prefix[..], sample].concat())).succeeded
        };
        explorer.notes[id].samples = Some(candidates(kind).into_iter().filter(is_accepted).take(2).collect());
    }
    explorer.notes[id].samples.as_deref().unwrap_or_default()
}

fn candidates(kind: Kind) -> Vec<Vec<u8>> {
    let counted = |bytes: &[u8]| [&(bytes.len() as u32).to_le_bytes(), bytes].concat();
    match kind {
        Kind::Unit => vec![Vec::new()],
        Kind::Bool => vec![vec![0], vec![1]],
        Kind::Char => ['a', 'b'].map(|letter| u32::from(letter).to_le_bytes().into()).into(),
        Kind::F32 => [1f32, 0.5].map(|number| number.to_le_bytes().into()).into(),
        Kind::F64 => [1f64, 0.5].map(|number| number.to_le_bytes().into()).into(),
        Kind::Str => TEXTS.map(|text| counted(text.as_bytes())).into(),
        Kind::Bytes => LENGTHS.map(|len| counted(&vec![1; len])).into(),
        Kind::Any => {
            let texts = TEXTS.map(|text| [&[tag::STRING][..], &counted(text.as_bytes())].concat());
            let empty = [tag::MAP, tag::SEQUENCE].map(|tag| vec![tag, 0, 0, 0, 0]);
            texts.into_iter().chain([vec![tag::NULL], vec![tag::U8, 1], vec![tag::TRUE]]).chain(empty).collect()
        }
        integer => [1u128, 2, 0, 100, 200].map(|number| number.to_le_bytes()[..integer.width()].into()).into(),
    }
}
