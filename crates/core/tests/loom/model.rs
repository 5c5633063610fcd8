//! Both sides of one region, for loom.

use std::sync::Arc;

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::boundary::{Inbox, Queue, Region, Word};
use enclave_calls_core::error::{CallError, Ending, Fallible};
use enclave_calls_core::interface::Call;
use enclave_calls_core::protocol::{self, Kind, Leases, Link, Outgoing, Posting, Side, Watch, serving};
use enclave_calls_core::wire::Message;

use crate::checker::Futex;

/// The caller and the callee. Every method returns its arguments reversed.
pub struct World {
    region: Region,
    pub leases: Leases,
    pub futex: Futex,
    /// The arguments of each call that ran. This lock is not loom's, so it orders nothing.
    ran: std::sync::Mutex<Vec<Vec<u8>>>,
}

/// The longest message that either side accepts: just enough for a failure report.
pub const LIMIT: usize = 56;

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

    /// A fallback thread that ends after so many calls.
    pub fn serve_calls(&self, mut calls: usize) {
        let handle = || {
            serving::serve_waiting(self, self.queue(), 0, |link| {
                calls -= 1;
                self.serve(link) && calls > 0
            });
            calls > 0
        };
        self.queue().head.fallback.serve(handle, |word, value| self.futex.sleep(word, value));
    }

    /// Posts a call in slot `index`, and leaves the rest to `body`.
    pub fn post<R>(&self, index: usize, kind: Kind, bytes: &[u8], body: impl FnOnce(Posted<'_, '_>) -> R) -> Option<R> {
        let (lease, request) = (self.leases.take(index)?, Message::of(bytes));
        let posting = Posting { kind, worker_polls: None, serves_calls: true };
        let mut call = Outgoing::post((&self.leases, self.queue()), lease, posting, 1, &request);
        let result = body(Posted { world: self, call: &mut call, request: &request });
        self.leases.give_back(call.finish(&self.leases));
        Some(result)
    }

    /// A whole call by the ordinary route.
    pub fn call(&self, index: usize, bytes: &[u8]) -> Fallible<Vec<u8>> {
        self.post(index, Kind::Handoff, bytes, |posted| posted.fall_back().finish()).expect("the slot is free")
    }
}

pub struct Posted<'a, 'w> {
    world: &'w World,
    pub call: &'a mut Outgoing<'w>,
    request: &'a Message<'a>,
}

impl Posted<'_, '_> {
    pub fn fall_back(self) -> Self {
        self.call.fall_back(self.world);
        self
    }

    /// Does what can be done without waiting, and says whether the call is over.
    pub fn step(&mut self, inbox: &mut Inbox<8>) -> bool {
        let flow = self.call.exchange.step(self.world, &self.call.link, self.request, inbox);
        matches!(flow.expect("the call has not failed"), protocol::Flow::Done)
    }

    pub fn finish(self) -> Fallible<Vec<u8>> {
        let mut inbox = Inbox::<8>::default();
        self.call
            .exchange
            .finish(self.world, &self.call.link, self.request, &mut inbox)
            .map(|()| inbox.bytes().to_vec())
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
        link.sleep_until(watch, |word, value| {
            self.futex.sleep(word, value);
            Ok(())
        })
    }

    fn wake(&self, word: &Word) {
        self.futex.wake(word.address(), 1);
    }

    fn end(&self, cause: Ending) -> Box<CallError> {
        panic!("an honest peer was taken for a liar: {cause}")
    }
}
