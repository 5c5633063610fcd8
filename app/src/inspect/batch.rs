//! Collects what reassembly yields into batches, so that one ECALL carries many records.

use std::net::SocketAddr;
use std::time::Instant;

use inspect_enclave::Event;
use streams::{Loss, Sink};

/// A batch fits in a slot's window, and in the cache of the core that decrypts it.
pub const BATCH_BYTES: usize = 224 * 1024;
const MOST_EVENTS: usize = 2048;

/// The arguments of one ECALL.
pub struct Batch {
    /// What happened, in order.
    pub events: Vec<Event>,
    /// The bytes of the events that have some.
    pub bytes: Vec<u8>,
    /// When its first packet was read.
    pub began: Instant,
}

pub struct Batcher<'a> {
    batch: Option<Batch>,
    most_bytes: usize,
    flows_opened: u32,
    /// Whether flows that close from now on do so because the capture broke off.
    pub is_cut_off: bool,
    /// Whether `deliver` has refused a batch.
    pub is_unwanted: bool,
    deliver: &'a mut dyn FnMut(Batch) -> bool,
}

impl<'a> Batcher<'a> {
    /// A batch is delivered once it has `most_bytes`. `deliver` returns whether it wants more.
    pub fn new(most_bytes: usize, deliver: &'a mut dyn FnMut(Batch) -> bool) -> Self {
        Self { batch: None, most_bytes, flows_opened: 0, is_cut_off: false, is_unwanted: false, deliver }
    }

    /// When the batch under way began.
    pub fn began(&self) -> Option<Instant> {
        self.batch.as_ref().map(|batch| batch.began)
    }

    pub fn flush(&mut self) {
        if let Some(batch) = self.batch.take() {
            self.is_unwanted = self.is_unwanted || !(self.deliver)(batch);
        }
    }

    fn push(&mut self, event: Event, bytes: &[u8]) {
        if self.batch.as_ref().is_some_and(|batch| batch.bytes.len() + bytes.len() > self.most_bytes) {
            self.flush();
        }
        let room = self.most_bytes;
        let new = || Batch { events: Vec::new(), bytes: Vec::with_capacity(room), began: Instant::now() };
        let batch = self.batch.get_or_insert_with(new);
        batch.events.push(event);
        batch.bytes.extend_from_slice(bytes);
        if batch.bytes.len() >= self.most_bytes || batch.events.len() >= MOST_EVENTS {
            self.flush();
        }
    }
}

impl Sink for Batcher<'_> {
    type Flow = u32;

    fn open(&mut self, ends: [SocketAddr; 2]) -> u32 {
        self.flows_opened = self.flows_opened.wrapping_add(1);
        self.push(Event::Open(self.flows_opened, ends), &[]);
        self.flows_opened
    }

    fn data(&mut self, flow: &mut u32, side: usize, bytes: &[u8]) {
        bytes.chunks(BATCH_BYTES).for_each(|part| self.push(Event::Data(*flow, side == 1, part.len() as u32), part));
    }

    fn close(&mut self, flow: u32, losses: [Option<Loss>; 2]) {
        self.push(Event::Close(flow, losses, self.is_cut_off), &[]);
    }
}
