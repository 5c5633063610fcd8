//! The enclave's state and objects.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec;
use alloc::vec::Vec;

use composed_library::{Healthy, Named, StorageProxy, Version, Versioned};
use enclave_calls::CallError;
use enclave_calls::sync::{Condvar, Mutex, RwLock};

use crate::{Config, GatesProxy, Key, KeyHandle, OpenError, Opened, ReaderHandle, Sum, SumHandle, Vault};

/// What serves [`Vault`] and its supertraits.
pub struct Keys {
    id: u32,
    storage: StorageProxy,
    /// Each sum has a clone, which counts them.
    gates: Arc<GatesProxy>,
    reader: Mutex<Option<ReaderHandle>>,
    shared: RwLock<u64>,
    count: Mutex<u64>,
    items: (Mutex<VecDeque<u64>>, Condvar),
}

/// The constructor.
pub fn open((storage, gates): (StorageProxy, GatesProxy), Config { id }: Config) -> Result<(Keys, Healthy), OpenError> {
    if id == 0 {
        return Err(OpenError::NoId(storage.load("why").unwrap_or_default()));
    }
    let (reader, shared, count, items) = Default::default();
    Ok((Keys { id, storage, gates: Arc::new(gates), reader, shared, count, items }, Healthy))
}

struct Total(u64, Arc<GatesProxy>);

impl Sum for Total {
    fn add(&mut self, number: u64) -> u64 {
        self.0 += number;
        self.0
    }

    fn total(&self) -> u64 {
        self.0
    }

    fn hold(&mut self, gate: u32) {
        let _ = self.1.wait_at(gate);
    }

    fn split(&self) -> SumHandle {
        SumHandle::new(Self(self.0, self.1.clone()))
    }
}

struct Secret(u64);

impl Key for Secret {
    fn mask(&self, number: u64) -> u64 {
        number ^ self.0
    }
}

impl Named for Keys {
    fn id(&self) -> u32 {
        self.id
    }
}

impl Versioned for Keys {
    fn version(&self) -> Version {
        (1, 2)
    }

    fn stats(&self) -> u8 {
        11
    }

    fn run(&self) -> u8 {
        12
    }
}

impl Vault for Keys {
    fn ask_host(&self, key: &str) -> Result<(Vec<u8>, u64, u64), CallError> {
        Ok((self.storage.load(key)?, self.gates.now()?, self.gates.to_clock().now()?))
    }

    fn sum(&self, total: u64) -> SumHandle {
        SumHandle::new(Total(total, self.gates.clone()))
    }

    fn open_many(&self, gate: u32, count: usize, padding: usize) -> Opened {
        let _ = self.gates.wait_at(gate);
        let sums = (0..count as u64).map(|total| self.sum(total)).collect();
        Opened { sums, key: Some(KeyHandle::new(Secret(count as u64))), padding: vec![0; padding] }
    }

    fn live_sums(&self) -> usize {
        Arc::strong_count(&self.gates) - 1
    }

    fn combine(&self, sum: &SumHandle, key: &KeyHandle) -> Result<u64, CallError> {
        Ok(sum.total()? ^ key.with_object(|secret: &Secret| secret.0)?)
    }

    fn drain(&self, reader: Option<ReaderHandle>, len: usize) -> Result<u64, CallError> {
        let (mut reader, mut buffer, mut sum) = (reader.map_or_else(|| self.gates.open_reader(len), Ok)?, [0; 100], 0);
        loop {
            match reader.read(&mut buffer)? {
                0 => return Ok(sum),
                len => sum += buffer[..len].iter().map(|&byte| u64::from(byte)).sum::<u64>(),
            }
        }
    }

    fn keep_reader(&self, reader: Option<ReaderHandle>) {
        *self.reader.lock() = reader;
    }

    fn count_readers(&self, readers: &[ReaderHandle]) -> usize {
        readers.len()
    }

    fn take_after(&self, _: crate::Stalling, _: ReaderHandle) {}

    fn let_fail(&self, number: u64) {
        FAILING.store(number, core::sync::atomic::Ordering::Relaxed);
    }

    fn give_back(&self, reader: ReaderHandle) -> ReaderHandle {
        reader
    }

    fn lend_sum(&self, total: u64) -> Result<u64, CallError> {
        self.gates.borrow(self.sum(total))?
    }

    fn read(&self) -> u64 {
        *self.shared.read()
    }

    fn write_at(&self, gate: u32, panics: bool) {
        let mut number = self.shared.write();
        let _ = self.gates.wait_at(gate);
        assert!(!panics, "while it holds the lock");
        *number += 1;
    }

    fn count(&self, times: u32) -> u64 {
        (0..times).for_each(|_| *self.count.lock() += 1);
        *self.count.lock()
    }

    fn take_item(&self) -> u64 {
        let mut items = self.items.0.lock();
        self.items.1.wait_while(&mut items, |items| items.is_empty());
        items.pop_front().expect("there is one")
    }

    fn give_item(&self, item: u64) {
        self.items.0.lock().push_back(item);
        self.items.1.notify_one();
    }

    fn say(&self, text: String, times: u32) {
        (0..times).for_each(|_| log::Level::iter().for_each(|level| log::log!(target: "keys", level, "{text}")));
    }
}

static FAILING: core::sync::atomic::AtomicU64 = core::sync::atomic::AtomicU64::new(0);

pub fn stall<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let number = serde::Deserialize::deserialize(from)?;
    if !(1000..1_000_000).contains(&number) {
        return Ok(number);
    }
    while FAILING.load(core::sync::atomic::Ordering::Relaxed) != number {
        core::hint::spin_loop();
    }
    Err(serde::de::Error::custom("it has stalled"))
}
