//! Types whose values take far more heap or stack than their encodings do.

#![allow(missing_docs, clippy::large_enum_variant, clippy::vec_box)]

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, LinkedList, VecDeque};
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub type Page = [[u128; 32]; 8];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Tree {
    Nil,
    Page(Page),
    Fork(Box<Tree>, Box<Tree>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum UntaggedTree {
    Nil,
    Fork(Box<UntaggedTree>, Box<UntaggedTree>),
    Page { page: [[u64; 32]; 16] },
}

/// It is described unless `note` is set.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Noted<T> {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<u8>,
    pub content: T,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Hungry {
    Tree(Box<Tree>),
    Untagged(Vec<Box<UntaggedTree>>),
    Maps(Vec<BTreeMap<u8, [u128; 8]>>),
    Sets(Vec<BTreeSet<u8>>),
    Boxes(Vec<Box<[Option<[u64; 16]>; 32]>>),
    Options(Vec<Option<[u64; 32]>>),
    Queue(VecDeque<Option<[u64; 32]>>),
    List(LinkedList<u8>),
    Strings(Vec<String>),
    Vectors(Vec<Vec<u8>>),
    Json(Value),
}

impl Hungry {
    pub const KINDS: usize = 11;

    /// One of each kind, with about `count` parts.
    pub fn make(kind: usize, count: usize) -> Self {
        let depth = count.ilog2().saturating_sub(1);
        match kind {
            0 => Self::Tree((0..depth).fold(Box::new(Tree::Nil), |half, _| Tree::Fork(half.clone(), half).into())),
            1 => {
                let fork = |half: UntaggedTree, _| UntaggedTree::Fork(half.clone().into(), half.into());
                Self::Untagged(vec![(0..3).fold(UntaggedTree::Nil, fork).into(); count.div_ceil(16)])
            }
            2 => Self::Maps(vec![[(1, [0; 8])].into(); count]),
            3 => Self::Sets(vec![[1].into(); count]),
            4 => Self::Boxes(vec![Box::new([None; 32]); count]),
            5 => Self::Options(vec![None; count]),
            6 => Self::Queue(vec![None; count].into()),
            7 => Self::List((0..count).map(|_| 1).collect()),
            8 => Self::Strings(vec!["short".into(); count]),
            9 => Self::Vectors(vec![vec![1]; count]),
            _ => Self::Json(vec![serde_json::json!({ "": [0] }); count].into()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Linked {
    End,
    Pages([Page; 2]),
    Next(Box<Linked>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum TaggedLinked {
    End,
    Pages { pages: [[u64; 32]; 32] },
    Next { next: Box<TaggedLinked> },
}

/// A list of each kind, whose last link is large.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Deep {
    Plain(Box<Linked>),
    Tagged(Box<TaggedLinked>),
}

impl Deep {
    pub fn make(is_tagged: bool, depth: usize) -> Self {
        if is_tagged {
            let last = TaggedLinked::Pages { pages: [[1; 32]; 32] };
            return Self::Tagged((0..depth).fold(Box::new(last), |next, _| TaggedLinked::Next { next }.into()));
        }
        Self::Plain((0..depth).fold(Box::new(Linked::Pages([[[1; 32]; 8]; 2])), |next, _| Linked::Next(next).into()))
    }
}
