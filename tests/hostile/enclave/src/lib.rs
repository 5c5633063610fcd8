//! An enclave with a method for each way that data crosses. A method panics if it is given a value that was not
//! checked, or one that changes while it runs.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod secret;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::hint::black_box;

use enclave_calls::{CallError, TaskError};
pub use secret::{Handling, SECRET_BYTE, Unsendable};
use serde::{Deserialize, Serialize};

/// A recursive value, with the types for which some bytes are invalid. Without a `wide`, it takes the described form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Tree {
    Leaf,
    Text(String),
    Numbers(Vec<u32>),
    Scalars {
        flag: bool,
        letter: char,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        wide: Option<u128>,
    },
    Boxed(Box<Tree>),
    List(Vec<Tree>),
    Map(BTreeMap<u8, Tree>),
}

impl Tree {
    /// Panics if a part holds bytes that its type does not allow.
    pub fn assert_valid(&self) {
        match self {
            Self::Leaf | Self::Numbers(_) => {}
            Self::Text(text) => assert_utf8(text),
            Self::Scalars { flag, letter, .. } => {
                assert!(black_box(u8::from(*flag)) <= 1 && char::from_u32(black_box((*letter).into())).is_some());
            }
            Self::Boxed(inner) => inner.assert_valid(),
            Self::List(items) => items.iter().for_each(Self::assert_valid),
            Self::Map(entries) => entries.values().for_each(Self::assert_valid),
        }
    }
}

fn assert_utf8(text: &str) {
    assert!(core::str::from_utf8(black_box(text.as_bytes())).is_ok(), "a string was not checked");
}

/// The host's methods.
#[enclave_calls::ocalls]
pub trait Peer {
    /// Returns `bytes`.
    fn mirror(&self, bytes: &[u8]) -> Vec<u8>;
    /// Returns `tree`.
    fn graft(&self, tree: Tree) -> Tree;
    /// Fills `buffer` with ones.
    fn fill(&self, buffer: &mut [u8]);
}

/// The enclave's methods.
#[enclave_calls::ecalls(ocalls = Peer)]
pub trait Target {
    /// The wrapping sum.
    fn add(&self, a: u64, b: u64) -> u64;
    /// Returns `bytes`.
    fn echo(&self, bytes: &[u8]) -> Vec<u8>;
    /// Sends `bytes` through [`Peer::mirror`].
    fn relay(&self, bytes: &[u8]) -> Result<Vec<u8>, CallError>;
    /// Sends `tree` through [`Peer::graft`].
    fn inspect(&self, tree: Tree, label: &str) -> Result<Tree, CallError>;
    /// Reverses `buffer`, and has [`Peer::fill`] fill `blank`.
    fn reverse(&self, buffer: &mut [u8], #[out] blank: &mut [u8]) -> Result<(), CallError>;
    /// Counts to `count` by a chain of tasks, whose first makes an OCALL, and leaves one more task pending.
    fn count_in_tasks(&self, count: u8) -> Result<u8, TaskError>;
    /// Does something with a secret, and never returns it. Under a fuzzer, which would ask for the panic, it
    /// does nothing.
    fn handle_secret(&self, how: Handling, size: u32) -> Result<Option<Unsendable>, u64>;
    /// Returns a secret, for a graph to keep inside.
    fn secret(&self, size: u16) -> Vec<u8>;
    /// How many bytes there are.
    fn measure(&self, bytes: &[u8]) -> u64;
}

/// The enclave's state.
pub struct Honest(pub PeerProxy);

impl Target for Honest {
    fn add(&self, a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }

    fn echo(&self, bytes: &[u8]) -> Vec<u8> {
        bytes.to_vec()
    }

    fn relay(&self, bytes: &[u8]) -> Result<Vec<u8>, CallError> {
        let before = bytes.to_vec();
        let reply = self.0.mirror(bytes);
        assert!(black_box(bytes) == before, "an argument changed during its call");
        reply
    }

    fn inspect(&self, tree: Tree, label: &str) -> Result<Tree, CallError> {
        tree.assert_valid();
        let grafted = self.0.graft(tree)?;
        grafted.assert_valid();
        assert_utf8(label);
        Ok(grafted)
    }

    fn reverse(&self, buffer: &mut [u8], blank: &mut [u8]) -> Result<(), CallError> {
        let zeros = alloc::vec![0; blank.len()];
        assert!(blank == zeros, "a blank buffer held something");
        buffer.reverse();
        let filled = self.0.fill(blank);
        assert!(filled.is_ok() || blank == zeros, "a failed OCALL changed its buffer");
        filled
    }

    fn count_in_tasks(&self, count: u8) -> Result<u8, TaskError> {
        let (tasks, peer) = (self.0.tasks(), self.0.clone());
        let mut last = tasks.spawn(move || peer.mirror(&[]).map_or(0, |_| 0u8))?;
        for _ in 0..count {
            last = tasks.after(last, |so_far| so_far + 1)?;
        }
        let _ = tasks.help_during(|| self.0.mirror(&[]));
        let counted = *last.get()?;
        assert_eq!(counted, count, "a task ran before the one that it needs");
        tasks.spawn(|| ()).map(|_| counted)
    }

    fn handle_secret(&self, how: Handling, size: u32) -> Result<Option<Unsendable>, u64> {
        if cfg!(fuzzing) {
            return Ok(None);
        }
        secret::handle(&self.0, how, size as usize)
    }

    fn secret(&self, size: u16) -> Vec<u8> {
        alloc::vec![SECRET_BYTE; size.into()]
    }

    fn measure(&self, bytes: &[u8]) -> u64 {
        bytes.len() as u64
    }
}

/// Answers OCALLs truthfully.
pub struct Mirror;

impl Peer for Mirror {
    fn mirror(&self, bytes: &[u8]) -> Vec<u8> {
        bytes.to_vec()
    }

    fn graft(&self, tree: Tree) -> Tree {
        tree.assert_valid();
        tree
    }

    fn fill(&self, buffer: &mut [u8]) {
        buffer.fill(1);
    }
}

enclave_calls::export!(TargetProxy, Honest);
