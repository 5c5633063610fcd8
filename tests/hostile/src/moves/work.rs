//! The enclave under load, and the ledger with which each side sees a call run for the second time.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use enclave_calls::{CallError, TaskError};

/// A bit for each call's number.
pub struct Ledger {
    unused: Vec<AtomicU64>,
    has_repeat: AtomicBool,
}

impl Ledger {
    /// For the numbers below `calls`.
    pub fn new(calls: u64) -> Self {
        // The ones make every page resident now, so that the ledger does not look like a leak.
        let unused = (0..calls.div_ceil(64)).map(|_| AtomicU64::new(u64::MAX)).collect();
        Self { unused, has_repeat: AtomicBool::new(false) }
    }

    /// Whether a call has run twice. A handler's panic goes unseen if nobody waits for its call.
    pub fn has_repeat(&self) -> bool {
        self.has_repeat.load(Relaxed)
    }

    /// Notes that call `id` has run, and returns its answer.
    pub(super) fn enter(&self, id: u64) -> u64 {
        let bit = 1 << (id % 64);
        if self.unused[(id / 64) as usize].fetch_and(!bit, Relaxed) & bit == 0 {
            self.has_repeat.store(true, Relaxed);
            panic!("call {id} ran twice");
        }
        answer(id)
    }
}

/// Differs for every call.
pub fn answer(id: u64) -> u64 {
    id.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23) ^ 0x5555
}

/// Bytes that differ for every call, and at every offset of a window.
pub fn payload(id: u64, len: usize) -> Vec<u8> {
    let period: Vec<_> =
        (0..=len.min(1000) as u64 / 8).flat_map(|word| answer(id ^ word << 40).to_le_bytes()).collect();
    let mut bytes = period.repeat(len / period.len() + 1);
    bytes.truncate(len);
    bytes
}

#[enclave_calls::ocalls]
pub trait Office {
    fn stamp(&self, id: u64, bytes: &[u8]) -> (u64, Vec<u8>);
    fn descend(&self, id: u64, depth: u8) -> Result<u64, CallError>;
}

#[enclave_calls::ecalls(ocalls = Office)]
pub trait Work {
    fn open_ledger(&self, calls: u64);
    /// The answer, combined with `earlier`.
    fn small(&self, id: u64, earlier: u64) -> u64;
    fn echo(&self, id: u64, bytes: &[u8]) -> (u64, Vec<u8>);
    /// As `echo`, through an OCALL.
    fn relay(&self, id: u64, bytes: &[u8]) -> Result<(u64, Vec<u8>), CallError>;
    /// Combines the answers of `id` and of `depth` more calls, each nested in an OCALL of the one before.
    fn nest(&self, id: u64, depth: u8) -> Result<u64, CallError>;
    /// Combines the answers of `id` and of `count` more, each of which a task works out.
    fn in_tasks(&self, id: u64, count: u8) -> Result<u64, TaskError>;
}

pub struct Worker {
    office: OfficeProxy,
    ledger: Arc<OnceLock<Ledger>>,
}

impl Worker {
    pub fn new(office: OfficeProxy) -> Self {
        Self { office, ledger: Arc::default() }
    }
}

impl Work for Worker {
    fn open_ledger(&self, calls: u64) {
        self.ledger.get_or_init(|| Ledger::new(calls));
    }

    fn small(&self, id: u64, earlier: u64) -> u64 {
        self.ledger.wait().enter(id) ^ earlier
    }

    fn echo(&self, id: u64, bytes: &[u8]) -> (u64, Vec<u8>) {
        (self.small(id, 0), bytes.to_vec())
    }

    fn relay(&self, id: u64, bytes: &[u8]) -> Result<(u64, Vec<u8>), CallError> {
        self.small(id, 0);
        self.office.stamp(id, bytes)
    }

    fn nest(&self, id: u64, depth: u8) -> Result<u64, CallError> {
        Ok(self.small(id, 0) ^ if depth == 0 { 0 } else { self.office.descend(id + 1, depth - 1)?? })
    }

    fn in_tasks(&self, id: u64, count: u8) -> Result<u64, TaskError> {
        let (tasks, own) = (self.office.tasks(), self.small(id, 0));
        let part = |id| {
            let ledger = self.ledger.clone();
            tasks.spawn(move || ledger.wait().enter(id))
        };
        let parts = (id + 1..=id + u64::from(count)).map(part).collect::<Result<Vec<_>, _>>()?;
        tasks.after(parts, move |parts| parts.into_iter().fold(own, |all, part| all ^ part))?.get().copied()
    }
}
