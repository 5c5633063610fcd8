//! The enclave that the conformance suite calls, on every backend.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod heap;
pub mod shapes;
mod state;
pub mod tasks;

use alloc::string::String;
use alloc::vec::Vec;

use enclave_calls::{CallError, TaskError};
use shapes::{Even, Everything};
pub use state::State;
use tasks::{Outcome, Step};

/// What the enclave asks of the suite.
#[enclave_calls::ocalls]
pub trait Outside {
    /// Twice `value`.
    fn double(&self, value: u64) -> u64;
    /// `bytes`, unchanged.
    fn reflect(&self, bytes: &[u8]) -> Vec<u8>;
    /// `value`, unchanged.
    fn reflect_value(&self, value: &Everything) -> Everything;
    /// The [`pattern`] of `len` bytes.
    fn provide(&self, len: usize) -> Vec<u8>;
    /// Adds one to each byte of both buffers.
    fn raise(&self, blank: &mut [u8], #[in_out] shown: &mut [u8]);
    /// Returns once `gate` is open.
    fn wait_at(&self, gate: u32);
    /// Opens `gate`.
    fn open(&self, gate: u32);
    /// Calls [`Subject::descend`].
    fn call_back(&self, levels: u32) -> Result<u32, CallError>;
    /// Panics.
    fn give_way(&self);
    /// The enclave's state is being dropped.
    fn farewell(&self);
}

/// What the suite asks of the enclave. A method that is said to count adds one to [`Subject::count`] first.
#[enclave_calls::ecalls(ocalls = Outside)]
pub trait Subject {
    /// The wrapping sum.
    fn add(&self, a: u64, b: u64) -> u64;
    /// The sum, on the ordinary route unless the launch says otherwise.
    #[route(ordinary)]
    fn add_ordinarily(&self, a: u64, b: u64) -> u64;
    /// The quotient, or an error of the method's own.
    fn divide(&self, a: u64, b: u64) -> Result<u64, String>;
    /// Counts, and returns the new count.
    fn bump(&self) -> u64;
    /// How many counting calls have started.
    fn count(&self) -> u64;

    /// `bytes`, unchanged.
    fn echo(&self, bytes: &[u8]) -> Vec<u8>;
    /// `value`, after a trip to the host and back.
    fn echo_value(&self, value: Everything) -> Result<Everything, CallError>;
    /// Each argument, unchanged.
    fn echo_borrowed(&self, text: &str, numbers: &[u32], nothing: (), bytes: Vec<u8>) -> (String, Vec<u32>, Vec<u8>);
    /// Counts, and says whether `bytes` is a [`pattern`].
    fn is_pattern(&self, bytes: &[u8]) -> bool;
    /// Counts, and returns the [`pattern`] of `len` bytes.
    fn produce(&self, len: usize) -> Vec<u8>;
    /// Adds `step` to each byte of both buffers.
    fn raise_by(&self, shown: &mut [u8], step: u8, #[out] blank: &mut [u8]);
    /// Counts, and returns half of `value`.
    fn halve(&self, value: Even) -> u64;

    /// [`Outside::double`].
    fn double_outside(&self, value: u64) -> Result<u64, CallError>;
    /// Whether a [`pattern`] of `len` bytes comes back whole from [`Outside::reflect`].
    fn reflect_outside(&self, len: usize) -> Result<bool, CallError>;
    /// Whether [`Outside::provide`] returns the [`pattern`].
    fn fetch_outside(&self, len: usize) -> Result<bool, CallError>;
    /// Two copies of `content` after [`Outside::raise`].
    fn raise_outside(&self, content: &[u8]) -> Result<[Vec<u8>; 2], CallError>;
    /// [`Outside::give_way`].
    fn upset_outside(&self) -> Result<(), CallError>;
    /// [`Outside::open`].
    fn open_outside(&self, gate: u32) -> Result<(), CallError>;
    /// Counts, waits until the host opens `gate`, and returns the [`pattern`] of `len` bytes.
    fn hold(&self, gate: u32, len: usize) -> Result<Vec<u8>, CallError>;
    /// Nests `levels` more OCALLs and ECALLs, and returns how many ECALLs that made in all.
    fn descend(&self, levels: u32) -> Result<u32, CallError>;
    /// Has the state call [`Outside::farewell`] when it is dropped.
    fn promise_farewell(&self);

    /// Logs an error. The image does not ask to let any out.
    fn log_an_error(&self);

    /// Counts, and never returns.
    fn hang(&self);
    /// Panics.
    fn panic(&self);
    /// Allocates without end.
    fn exhaust_heap(&self);
    /// Recurses without end.
    fn exhaust_stack(&self) -> u64;
    /// The allocator's counts, where the suite's allocator serves the enclave.
    fn heap(&self) -> heap::Usage;

    /// SHA-256.
    fn sha256(&self, bytes: &[u8]) -> [u8; 32];
    /// AES-128-GCM: the ciphertext and then the tag.
    fn seal(&self, key: [u8; 16], nonce: [u8; 12], plaintext: &[u8]) -> Vec<u8>;
    /// Whether CPUID reports AES-NI, PCLMULQDQ and SHA, asked as the cryptography crates ask.
    fn cpu_features(&self) -> [bool; 3];

    /// Declares a task for each step, and then asks for their values in the order of `asks`.
    fn run_plan(&self, steps: Vec<Step>, asks: Vec<usize>) -> Result<Vec<Outcome>, TaskError>;
    /// Declares an input, and a task that squares it.
    fn declare_square(&self) -> Result<(), TaskError>;
    /// Supplies that input, or drops its supplier.
    fn supply(&self, value: Option<u64>);
    /// Whether the square has been computed, without asking for it.
    fn square_is_done(&self) -> bool;
    /// The square.
    fn square(&self) -> Result<u64, TaskError>;
    /// Declares `len` tasks, each of which adds one to the one before. Returns the last value, and the most
    /// that were pending at once.
    fn chain(&self, len: u64) -> Result<(u64, u64), TaskError>;
    /// Declares inputs until one is refused. Returns how many it got, and the refusal.
    fn hoard_inputs(&self) -> (usize, TaskError);
    /// What a task gets when it asks for one that it did not declare.
    fn ask_undeclared(&self) -> Result<u64, TaskError>;
    /// Waits at `gate`, which only a task opens.
    fn help_to_open(&self, gate: u32) -> Result<(), CallError>;
    /// Starts a stock of serial numbers.
    fn open_stock(&self, capacity: usize);
    /// The next serial number.
    fn take_from_stock(&self) -> u64;
    /// How many are ready.
    fn stock_ready(&self) -> usize;
    /// Drops the stock.
    fn close_stock(&self);
    /// How many serial numbers were made, and how many wiped.
    fn stock_history(&self) -> (u64, u64);
}

/// A prime, so that a piece of a message that lands at the wrong offset shows.
const PERIOD: usize = 251;

/// Bytes that depend on their position and on `len`.
pub fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = period(len).repeat(len.div_ceil(PERIOD));
    bytes.truncate(len);
    bytes
}

/// Whether `bytes` is the [`pattern`] of its length. It allocates nothing.
pub fn is_pattern(bytes: &[u8]) -> bool {
    let period = period(bytes.len());
    bytes.chunks(PERIOD).all(|chunk| period.starts_with(chunk))
}

fn period(len: usize) -> [u8; PERIOD] {
    core::array::from_fn(|index| (index + len) as u8)
}

enclave_calls::export!(SubjectProxy, State::new);
