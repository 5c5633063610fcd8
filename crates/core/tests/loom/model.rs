//! A futex, and both sides of one region, for loom.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;

use enclave_calls_core::boundary::{Inbox, Region, Word};
use enclave_calls_core::error::{CallError, Ending, Fallible};
use enclave_calls_core::interface::Call;
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{self, bell, Exchange, Kind, Leases, Link, Queue, Side, Watch};
use enclave_calls_core::wire::Message;
use loom::sync::{Condvar, Mutex};
use loom::thread::{self, JoinHandle};

/// Checks every run of `body` with at most so many preemptions. `LOOM_MAX_PREEMPTIONS` overrides that.
pub fn check(preemptions: usize, body: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    // The model's first thread has a stack too small for a call.
    model.check(move || spawn(&Arc::new(()), move |()| body()).join().unwrap());
}

pub fn spawn<T, R>(shared: &Arc<T>, body: impl FnOnce(&T) -> R + Send + 'static) -> JoinHandle<R>
where
    T: Send + Sync + 'static,
    R: Send + 'static,
{
    let shared = shared.clone();
    thread::Builder::new().stack_size(1 << 15).spawn(move || body(&shared)).unwrap()
}

/// Notes which of two outcomes the runs of a model have had, so that a race that never happens fails the test.
pub struct Outcomes([AtomicUsize; 2]);

impl Outcomes {
    pub const fn new() -> Self {
        Self([AtomicUsize::new(0), AtomicUsize::new(0)])
    }

    pub fn note(&self, outcome: bool) -> bool {
        self.0[usize::from(outcome)].fetch_add(1, Relaxed);
        outcome
    }

    pub fn assert_both(&self) {
        assert!(self.0.iter().all(|runs| runs.load(Relaxed) > 0), "one outcome never happened: {:?}", self.0);
    }
}

/// As the kernel's, except that it never wakes a thread for no reason, which could hide a lost wake-up.
#[derive(Default)]
pub struct Futex {
    sleepers: Mutex<Vec<(usize, thread::ThreadId)>>,
    woken: Condvar,
}

impl Futex {
    pub fn sleep(&self, word: &Word, value: u64) {
        let (mut sleepers, this) =
            (self.sleepers.lock().unwrap(), (word as *const Word as usize, thread::current().id()));
        if word.load(Relaxed) == value {
            sleepers.push(this);
            while sleepers.contains(&this) {
                sleepers = self.woken.wait(sleepers).unwrap();
            }
        }
    }

    pub fn await_sleepers(&self, count: usize) {
        while self.sleepers.lock().unwrap().len() < count {
            thread::yield_now();
        }
    }

    pub fn wake(&self, word: &Word, mut count: usize) {
        self.sleepers.lock().unwrap().retain(|(address, _)| {
            let wakes = *address == word as *const Word as usize && count > 0;
            count -= usize::from(wakes);
            !wakes
        });
        self.woken.notify_all();
    }
}

/// The caller and the callee. Every method returns its arguments reversed.
pub struct World {
    region: Region,
    pub leases: Leases,
    pub futex: Futex,
    /// The arguments of each call that ran. This lock is not loom's, so it orders nothing.
    ran: std::sync::Mutex<Vec<Vec<u8>>>,
}

/// The longest message that either side accepts.
pub const LIMIT: usize = 40;

impl World {
    pub fn new(slots: usize) -> Arc<Self> {
        let region = Region::modelled(slots);
        let leases = Leases::new(region.queue(Direction::Ecall));
        Arc::new(Self { region, leases, futex: Futex::default(), ran: Default::default() })
    }

    pub fn queue(&self) -> &Queue<'_> {
        self.region.queue(Direction::Ecall)
    }

    pub fn ran(&self) -> Vec<Vec<u8>> {
        self.ran.lock().unwrap().clone()
    }

    pub fn serve(&self, link: &Link<'_>) -> bool {
        protocol::serve(self, link).expect("the protocol holds");
        true
    }

    /// A relief thread that ends after so many calls.
    pub fn relieve(&self, mut calls: usize) {
        let handle = || {
            self.queue().relieve(self, 0, |link| {
                calls -= 1;
                self.serve(link) && calls > 0
            });
            calls > 0
        };
        bell::serve_events(&self.queue().head.relief, handle, |word, value| self.futex.sleep(word, value));
    }

    /// Posts a call in slot `index`, and leaves the rest to `body`.
    pub fn post<R>(&self, index: usize, kind: Kind, bytes: &[u8], body: impl FnOnce(Posted<'_>) -> R) -> Option<R> {
        let (lease, request) = (self.leases.take(index)?, Message::of(bytes));
        let link = self.leases.link(self.queue(), &lease);
        let exchange = self.leases.post(&link, kind, 1, &request);
        let result = body(Posted { world: self, link: &link, exchange, request: &request });
        self.leases.note(&link);
        self.leases.give_back(lease);
        Some(result)
    }

    /// A whole call by the ordinary route.
    pub fn call(&self, index: usize, bytes: &[u8]) -> Fallible<Vec<u8>> {
        self.post(index, Kind::Handoff, bytes, |posted| posted.call_relief().finish()).expect("the slot is free")
    }
}

pub struct Posted<'a> {
    world: &'a World,
    pub link: &'a Link<'a>,
    pub exchange: Exchange,
    request: &'a Message<'a>,
}

impl Posted<'_> {
    pub fn call_relief(self) -> Self {
        self.world.queue().call_relief(self.world);
        self
    }

    /// Does what can be done without waiting, and says whether the call is over.
    pub fn step(&mut self, inbox: &mut Inbox<8>) -> bool {
        let flow = self.exchange.step(self.world, self.link, self.request, inbox);
        matches!(flow.expect("the call has not failed"), protocol::Flow::Done)
    }

    pub fn finish(mut self) -> Fallible<Vec<u8>> {
        let mut inbox = Inbox::<8>::default();
        self.exchange.finish(self.world, self.link, self.request, &mut inbox).map(|()| inbox.bytes().to_vec())
    }
}

/// So many bytes that no other message of a model has, and no two of whose words are equal.
pub fn bytes(first: u8, len: usize) -> Vec<u8> {
    (first..).take(len).collect()
}

pub fn reversed(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().rev().copied().collect()
}

impl Side for World {
    fn region(&self) -> &Region {
        &self.region
    }

    fn message_limit(&self) -> usize {
        LIMIT
    }

    fn dispatch(&self, _: &Link<'_>, call: Call<'_>) -> Fallible {
        self.ran.lock().unwrap().push(call.arguments.to_vec());
        (call.reply)(&Message::of(&reversed(call.arguments)))
    }

    fn check(&self) -> Fallible {
        Ok(())
    }

    fn wait(&self, link: &Link<'_>, watch: Watch<'_>) -> Fallible {
        bell::sleep_until(link.bell(), watch, |word, value| {
            self.futex.sleep(word, value);
            Ok(())
        })
    }

    fn wake(&self, word: &Word) {
        self.futex.wake(word, 1);
    }

    fn end(&self, cause: Ending) -> Box<CallError> {
        panic!("an honest peer was taken for a liar: {cause}")
    }
}
