//! The enclave's implementation of its trait.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hint::black_box;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64};

use aes_gcm::aead::{Aead, KeyInit};
use enclave_calls::{CallError, Stock, Supplier, Task, TaskError};
use sha2::Digest;
use spin::{Mutex, RwLock};

use crate::shapes::{Even, Everything};
use crate::tasks::{self, History, Outcome, Serial, Step};
use crate::{OutsideProxy, Subject, heap, is_pattern, pattern};

cpufeatures::new!(aes_ni, "aes");
cpufeatures::new!(carryless_multiply, "pclmulqdq");
cpufeatures::new!(sha_ni, "sha");

/// The enclave's state.
pub struct State {
    host: OutsideProxy,
    count: AtomicU64,
    says_farewell: AtomicBool,
    supplier: Mutex<Option<Supplier<u64>>>,
    square: Mutex<Option<Task<u64>>>,
    stock: RwLock<Option<Stock<Serial>>>,
    history: Arc<History>,
}

impl State {
    /// A state that has counted nothing.
    pub fn new(host: OutsideProxy) -> Self {
        let (count, says_farewell, supplier, square, stock, history) = Default::default();
        Self { host, count, says_farewell, supplier, square, stock, history }
    }

    fn declared_square(&self) -> Task<u64> {
        self.square.lock().clone().expect("the square is declared")
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if self.says_farewell.load(SeqCst) {
            let _ = self.host.farewell();
        }
    }
}

impl Subject for State {
    fn add(&self, a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }

    fn add_ordinarily(&self, a: u64, b: u64) -> u64 {
        self.add(a, b)
    }

    fn divide(&self, a: u64, b: u64) -> Result<u64, String> {
        a.checked_div(b).ok_or_else(|| "division by zero".into())
    }

    fn bump(&self) -> u64 {
        self.count.fetch_add(1, SeqCst) + 1
    }

    fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    fn echo(&self, bytes: &[u8]) -> Vec<u8> {
        bytes.to_vec()
    }

    fn echo_value(&self, value: Everything) -> Result<Everything, CallError> {
        self.host.reflect_value(&value)
    }

    fn echo_borrowed(&self, text: &str, numbers: &[u32], (): (), bytes: Vec<u8>) -> (String, Vec<u32>, Vec<u8>) {
        (text.into(), numbers.into(), bytes)
    }

    fn is_pattern(&self, bytes: &[u8]) -> bool {
        self.bump();
        is_pattern(bytes)
    }

    fn produce(&self, len: usize) -> Vec<u8> {
        self.bump();
        pattern(len)
    }

    fn raise_by(&self, shown: &mut [u8], step: u8, blank: &mut [u8]) {
        shown.iter_mut().chain(blank).for_each(|byte| *byte = byte.wrapping_add(step));
    }

    fn halve(&self, value: Even) -> u64 {
        self.bump();
        value.0 / 2
    }

    fn double_outside(&self, value: u64) -> Result<u64, CallError> {
        self.host.double(value)
    }

    fn reflect_outside(&self, len: usize) -> Result<bool, CallError> {
        self.host.reflect(&pattern(len)).map(|bytes| bytes.len() == len && is_pattern(&bytes))
    }

    fn fetch_outside(&self, len: usize) -> Result<bool, CallError> {
        self.host.provide(len).map(|bytes| bytes.len() == len && is_pattern(&bytes))
    }

    fn raise_outside(&self, content: &[u8]) -> Result<[Vec<u8>; 2], CallError> {
        let (mut blank, mut shown) = (content.to_vec(), content.to_vec());
        self.host.raise(&mut blank, &mut shown).map(|()| [blank, shown])
    }

    fn upset_outside(&self) -> Result<(), CallError> {
        self.host.give_way()
    }

    fn open_outside(&self, gate: u32) -> Result<(), CallError> {
        self.host.open(gate)
    }

    fn hold(&self, gate: u32, len: usize) -> Result<Vec<u8>, CallError> {
        self.bump();
        self.host.wait_at(gate).map(|()| pattern(len))
    }

    fn descend(&self, levels: u32) -> Result<u32, CallError> {
        levels.checked_sub(1).map_or(Ok(0), |rest| self.host.call_back(rest)?).map(|below| below + 1)
    }

    fn promise_farewell(&self) {
        self.says_farewell.store(true, SeqCst);
    }

    fn log_an_error(&self) {
        log::error!("a secret");
    }

    fn hang(&self) {
        self.bump();
        loop {
            core::hint::spin_loop();
        }
    }

    fn panic(&self) {
        panic!("the subject gives up");
    }

    fn exhaust_heap(&self) {
        loop {
            black_box(Vec::<u8>::with_capacity(8 << 20).leak());
        }
    }

    fn exhaust_stack(&self) -> u64 {
        let frame = black_box([1; 64]);
        let below = if frame[0] == 1 { self.exhaust_stack() } else { 0 };
        below + black_box(&frame)[1]
    }

    fn heap(&self) -> heap::Usage {
        heap::usage()
    }

    fn sha256(&self, bytes: &[u8]) -> [u8; 32] {
        sha2::Sha256::digest(bytes).into()
    }

    fn seal(&self, key: [u8; 16], nonce: [u8; 12], plaintext: &[u8]) -> Vec<u8> {
        aes_gcm::Aes128Gcm::new(&key.into()).encrypt(&nonce.into(), plaintext).expect("a message is short enough")
    }

    fn cpu_features(&self) -> [bool; 3] {
        [aes_ni::get(), carryless_multiply::get(), sha_ni::get()]
    }

    fn run_plan(&self, steps: Vec<Step>, asks: Vec<usize>) -> Result<Vec<Outcome>, TaskError> {
        tasks::run_plan(&self.host.tasks(), steps, asks)
    }

    fn declare_square(&self) -> Result<(), TaskError> {
        let (supplier, input) = self.host.tasks().input()?;
        *self.square.lock() = Some(self.host.tasks().after(input, |value| value * value)?);
        *self.supplier.lock() = Some(supplier);
        Ok(())
    }

    fn supply(&self, value: Option<u64>) {
        if let Some((supplier, value)) = self.supplier.lock().take().zip(value) {
            supplier.supply(value);
        }
    }

    fn square_is_done(&self) -> bool {
        self.declared_square().is_done()
    }

    fn square(&self) -> Result<u64, TaskError> {
        self.declared_square().get().copied()
    }

    fn chain(&self, len: u64) -> Result<(u64, u64), TaskError> {
        tasks::chain(&self.host.tasks(), len)
    }

    fn hoard_inputs(&self) -> (usize, TaskError) {
        let mut hoard = Vec::new();
        loop {
            match self.host.tasks().input::<u64>() {
                Ok(input) => hoard.push(input),
                Err(refusal) => return (hoard.len(), refusal),
            }
        }
    }

    fn ask_undeclared(&self) -> Result<u64, TaskError> {
        let first = self.host.tasks().spawn(|| 1)?;
        *self.host.tasks().spawn(move || first.get().copied())?.get()?
    }

    fn help_to_open(&self, gate: u32) -> Result<(), CallError> {
        let (tasks, host) = (self.host.tasks(), self.host.clone());
        let _opener = tasks.spawn(move || host.open(gate));
        tasks.help_during(|| self.host.wait_at(gate))
    }

    fn open_stock(&self, capacity: usize) {
        let history = self.history.clone();
        *self.stock.write() = Some(self.host.tasks().stock(capacity, move || Serial::next(&history)));
    }

    fn take_from_stock(&self) -> u64 {
        self.stock.read().as_ref().expect("the stock is open").take().0
    }

    fn stock_ready(&self) -> usize {
        self.stock.read().as_ref().map_or(0, Stock::ready)
    }

    fn close_stock(&self) {
        *self.stock.write() = None;
    }

    fn stock_history(&self) -> (u64, u64) {
        (self.history.made.load(SeqCst), self.history.wiped.load(SeqCst))
    }
}
