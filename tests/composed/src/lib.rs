//! An enclave of several traits, with a constructor, objects, locks and logging.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod state;

use alloc::string::String;
use alloc::vec::Vec;

use composed_library::{Clock, ClockProxy, HealthProxy, StorageProxy};
use enclave_calls::CallError;
use serde::{Deserialize, Serialize};
pub use state::{Keys, open};

/// The constructor's argument.
#[derive(Serialize, Deserialize)]
pub struct Config {
    /// Zero is refused.
    pub id: u32,
}

/// The constructor's error.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum OpenError {
    /// With what the storage had for "why".
    NoId(Vec<u8>),
}

/// An object in the enclave.
#[enclave_calls::ecalls(object)]
pub trait Sum {
    /// Adds `number`, and returns the total.
    fn add(&mut self, number: u64) -> u64;
    /// The total.
    fn total(&self) -> u64;
    /// Waits at `gate`.
    fn hold(&mut self, gate: u32);
    /// Another sum with the same total.
    fn split(&self) -> SumHandle;
}

/// An object of another trait.
#[enclave_calls::ecalls(object)]
pub trait Key {
    /// `number` under the key.
    fn mask(&self, number: u64) -> u64;
}

/// An object on the host.
#[enclave_calls::ocalls(object)]
pub trait Reader {
    /// Fills the front of `buffer`, and returns how much.
    fn read(&mut self, buffer: &mut [u8]) -> usize;
}

/// From 1000 up, decoding one waits for [`Vault::let_fail`] of its number, and then fails.
#[derive(Serialize, Deserialize)]
pub struct Stalling(#[serde(deserialize_with = "state::stall")] pub u64);

/// Handles inside a value.
#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    /// As many as were asked for.
    pub sums: Vec<SumHandle>,
    /// Its secret is their number.
    pub key: Option<KeyHandle>,
    /// As much as was asked for.
    pub padding: Vec<u8>,
}

/// What the enclave asks of the suite.
#[enclave_calls::ocalls]
pub trait Gates: Clock {
    /// Returns once `gate` is open.
    fn wait_at(&self, gate: u32);
    /// A reader of so many ones.
    fn open_reader(&self, len: usize) -> ReaderHandle;
    /// Adds 100 to `sum`, and drops it.
    fn borrow(&self, sum: SumHandle) -> Result<u64, CallError>;
}

/// What the suite asks of the enclave.
#[enclave_calls::ecalls(ocalls = (Storage, Gates), includes = Health, arguments = Config, error = OpenError)]
pub trait Vault: composed_library::Versioned {
    /// What the storage has for `key`, and the time twice: by the supertrait's method, and by its own proxy.
    fn ask_host(&self, key: &str) -> Result<(Vec<u8>, u64, u64), CallError>;
    /// Not compiled.
    #[cfg(any())]
    fn removed(&self, value: NoSuchType);

    /// A sum that starts at `total`.
    fn sum(&self, total: u64) -> SumHandle;
    /// Waits at `gate`, and returns so many sums, a key and so many bytes.
    fn open_many(&self, gate: u32, count: usize, padding: usize) -> Opened;
    /// How many sums exist.
    fn live_sums(&self) -> usize;
    /// The total of `sum` under `key`, whose secret it reads directly.
    fn combine(&self, sum: &SumHandle, key: &KeyHandle) -> Result<u64, CallError>;
    /// The sum of all the bytes of `reader`, or of one of `len` that it opens itself.
    fn drain(&self, reader: Option<ReaderHandle>, len: usize) -> Result<u64, CallError>;
    /// Keeps `reader`, and drops the one that it had.
    fn keep_reader(&self, reader: Option<ReaderHandle>);
    /// How many `readers` there are.
    fn count_readers(&self, readers: &[ReaderHandle]) -> usize;
    /// Drops its arguments.
    fn take_after(&self, stalling: Stalling, reader: ReaderHandle);
    /// See [`Stalling`].
    fn let_fail(&self, number: u64);
    /// Returns `reader`, which is refused.
    fn give_back(&self, reader: ReaderHandle) -> ReaderHandle;
    /// [`Gates::borrow`] of a new sum.
    fn lend_sum(&self, total: u64) -> Result<u64, CallError>;

    /// Reads the number behind the `RwLock`.
    fn read(&self) -> u64;
    /// Holds that for writing while it waits at `gate`. Then it adds one, or panics.
    fn write_at(&self, gate: u32, panics: bool);
    /// Adds one to a number behind a `Mutex`, so many times, and returns it.
    fn count(&self, times: u32) -> u64;
    /// Waits on a `Condvar` for an item.
    fn take_item(&self) -> u64;
    /// Supplies one.
    fn give_item(&self, item: u64);

    /// Logs `text` so many times at each level.
    fn say(&self, text: String, times: u32);
}

enclave_calls::export!(VaultProxy, open, log = Info);
