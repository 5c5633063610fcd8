//! Carries batches and late keys into the enclave, while another thread reassembles the next batches.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Error, Result};
use crossbeam_channel::{Receiver, bounded, never, select};
use inspect_enclave::InspectProxy;

use super::batch::{BATCH_BYTES, Batch};
use super::keys::{Deliveries, Delivery};
use super::reassembly::{Source, reassemble};

/// A few batches keep the enclave busy, and are still in the cache when it gets them.
const STORED_BATCHES: usize = 8;
/// Live traffic queues up while a flow waits for its key.
const LIVE_BATCHES: usize = 128;

/// A thread that reads a capture ahead of the enclave.
pub struct ReadAhead {
    /// It ends after the last batch.
    pub batches: Receiver<Batch>,
    thread: JoinHandle<Vec<Error>>,
}

impl ReadAhead {
    /// Starts the thread.
    pub fn start(mut source: impl Source + Send + 'static, is_live: bool) -> Self {
        let (sender, batches) = bounded(if is_live { LIVE_BATCHES } else { STORED_BATCHES });
        let thread =
            thread::spawn(move || reassemble(&mut source, BATCH_BYTES, &mut |batch| sender.send(batch).is_ok()));
        Self { batches, thread }
    }

    /// What could not be read. Call it after the last batch.
    pub fn finish(self) -> Vec<Error> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Makes all the ECALLs of an inspection, one at a time.
pub struct Carrier<'a> {
    enclave: &'a InspectProxy,
    deliveries: Deliveries,
    key_wait: Duration,
    /// Why keys have stopped coming.
    pub breakdown: Option<Error>,
}

impl<'a> Carrier<'a> {
    /// A flow may wait for its key until `key_wait` after its packet was read.
    pub fn new(enclave: &'a InspectProxy, deliveries: Deliveries, key_wait: Duration) -> Self {
        Self { enclave, deliveries, key_wait, breakdown: None }
    }

    /// Inspects each of `batches`.
    pub fn carry_all(&mut self, batches: &Receiver<Batch>) -> Result<()> {
        loop {
            select! {
                recv(self.deliveries) -> delivery => self.hand_over(delivery?),
                recv(batches) -> batch => match batch {
                    Ok(batch) => self.carry(&batch)?,
                    Err(_) => return Ok(()),
                },
            }
        }
    }

    /// The deadline counts from when the packets were read, so flows that never get a key do not add up their waits.
    fn carry(&mut self, batch: &Batch) -> Result<()> {
        let mut is_waiting = self.enclave.inspect(&batch.events, &batch.bytes)?.map_err(Error::msg)?;
        while is_waiting {
            let delivery = match self.breakdown {
                None => self.deliveries.recv_deadline(batch.began + self.key_wait).ok(),
                Some(_) => None,
            };
            let is_last = delivery.is_none();
            delivery.into_iter().for_each(|delivery| self.hand_over(delivery));
            is_waiting = self.enclave.retry(is_last)?.map_err(Error::msg)? && !is_last;
        }
        Ok(())
    }

    /// Without more keys, the flows that have theirs still go on.
    fn hand_over(&mut self, delivery: Result<Delivery>) {
        if let Err(error) = delivery.and_then(|delivery| delivery.hand_to(self.enclave)) {
            eprintln!("app: new flows will have no key: {error:#}");
            (self.deliveries, self.breakdown) = (never(), Some(error));
        }
    }
}
