//! The table of flows, within a fixed memory. It knows nothing of the boundary.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;

use rules::Matcher;
use serde::{Deserialize, Serialize};
use streams::Loss;
use tls::Keys;

use crate::Finding;
use crate::flow::{Ending, Flow, Tools};

/// How many flows can be open at once.
pub const MOST_FLOWS: usize = 100_000;
/// How many sessions' keys are kept.
pub const MOST_SESSIONS: usize = 150_000;
/// Flows that have ended but wait for a key count apart from the open ones, and a batch has fewer than this.
const MOST_WAITING: usize = 8192;
/// What all flows may hold of unfinished records and matches.
const MOST_HELD_BYTES: usize = 40 << 20;
/// How many flows keep their expanded keys and spare buffers.
const MOST_WARM: usize = 256;

/// What the host has seen of a flow, which it names by a number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// It has begun, between these ends. The first sends side 0.
    Open(u32, [SocketAddr; 2]),
    /// It has this many more bytes: of side 1 if the flag is set, and else of side 0.
    Data(u32, bool, u32),
    /// It has ended, with what each side has lost. The flag says that the capture broke off.
    Close(u32, [Option<Loss>; 2], bool),
}

/// Decrypts and matches flows.
pub struct Engine {
    tools: Tools,
    digest: bool,
    flows: BTreeMap<u32, Box<Flow>>,
    waiting: BTreeSet<u32>,
    warm: VecDeque<u32>,
    held: usize,
}

impl Engine {
    /// With `digest`, it hashes each direction's plaintext.
    pub fn new(matcher: Matcher, digest: bool) -> Self {
        let tools = Tools { keys: Keys::new(MOST_SESSIONS), matcher, scratch: Vec::new() };
        Self { tools, digest, flows: BTreeMap::new(), waiting: BTreeSet::new(), warm: VecDeque::new(), held: 0 }
    }

    /// Its keys, to add to.
    pub fn keys(&mut self) -> &mut Keys {
        &mut self.tools.keys
    }

    /// See [`Inspect::inspect`](crate::Inspect::inspect). It fails only if the events contradict each other.
    pub fn inspect(
        &mut self,
        events: &[Event],
        mut bytes: &[u8],
        report: &mut dyn FnMut(Finding),
    ) -> Result<bool, String> {
        for event in events {
            match *event {
                Event::Open(id, _) if self.flows.len() >= MOST_FLOWS + MOST_WAITING || self.flows.contains_key(&id) => {
                    return Err(format!("flow {id} is open already, or more than {MOST_FLOWS} are"));
                }
                Event::Open(id, ends) => _ = self.flows.insert(id, Box::new(Flow::new(ends, self.digest))),
                Event::Data(id, side, length) => {
                    let data =
                        bytes.split_off(..length as usize).ok_or("the batch has too few bytes for its events")?;
                    self.update(id, report, |flow, tools, report| flow.feed(side.into(), data, tools, report))?;
                }
                Event::Close(id, losses, is_cut_off) => {
                    self.update(id, report, |flow, _, _| flow.ending = Some(Ending { losses, is_cut_off }))?;
                }
            }
        }
        Ok(!self.waiting.is_empty())
    }

    /// See [`Inspect::retry`](crate::Inspect::retry).
    pub fn retry(&mut self, last: bool, report: &mut dyn FnMut(Finding)) -> bool {
        for id in core::mem::take(&mut self.waiting) {
            // One that is gone was abandoned, or got its key, after it had begun to wait.
            let _ = self.update(id, report, |flow, tools, report| {
                flow.feed(0, &[], tools, report);
                if last {
                    flow.connection.forgo_key();
                }
            });
        }
        !self.waiting.is_empty()
    }

    /// Changes a flow, keeps the accounts, and reports the flow if it is over.
    fn update(
        &mut self,
        id: u32,
        report: &mut dyn FnMut(Finding),
        change: impl FnOnce(&mut Flow, &mut Tools, &mut dyn FnMut(Finding)),
    ) -> Result<(), String> {
        let flow = self.flows.get_mut(&id).ok_or_else(|| format!("flow {id} is not open"))?;
        self.held -= flow.heap_bytes();
        change(flow, &mut self.tools, report);
        if self.held + flow.heap_bytes() > MOST_HELD_BYTES {
            flow.abandon();
        }
        if flow.connection.needs_key() {
            self.waiting.insert(id);
        } else if let Some(ending) = flow.ending {
            flow.finish(ending, report);
            self.flows.remove(&id);
            return Ok(());
        }
        self.held += flow.heap_bytes();
        if !core::mem::replace(&mut flow.is_warm, true) {
            self.warm.push_back(id);
            self.cool();
        }
        Ok(())
    }

    fn cool(&mut self) {
        let oldest = (self.warm.len() > MOST_WARM).then(|| self.warm.pop_front()).flatten();
        if let Some(flow) = oldest.and_then(|id| self.flows.get_mut(&id)) {
            self.held -= flow.heap_bytes();
            flow.connection.rest();
            flow.is_warm = false;
            self.held += flow.heap_bytes();
        }
    }
}
