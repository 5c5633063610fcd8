//! An enclave that decrypts TLS and matches rules, after SGX-Box. Only alerts and counts come out.
//!
//! Keys and rules come as [`Parcel`]s, from the host or from one sender over a Noise channel, and never from both.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod engine;
mod finding;
mod flow;
mod supply;

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use enclave_calls::attestation::QuotesProxy;
pub use engine::{Engine, Event, MOST_FLOWS, MOST_SESSIONS};
pub use finding::{Finding, Status};
use noise_channel::PublicKey;
use spin::Mutex;
use supply::Supply;
pub use supply::{MOST_RULE_BYTES, PURPOSE, Parcel, Stock, attested_key};

/// Findings leave in lots of at most this many, as a small batch can match a great many rules.
const MOST_FINDINGS: usize = 512;

/// Where findings go.
#[enclave_calls::ocalls]
pub trait Reports {
    /// The next findings, in order.
    fn report(&self, findings: Vec<Finding>) -> Result<(), String>;
}

/// Inspection, in the enclave.
#[enclave_calls::ecalls(ocalls = (Reports, enclave_calls::attestation::Quotes))]
pub trait Inspect {
    /// Takes a parcel from the host. It fails once [`listen`](Inspect::listen) has been called.
    fn provide(&self, parcel: Parcel) -> Result<Stock, String>;

    /// Makes the key that a sender pins. It fails once the host has provided anything.
    fn listen(&self) -> Result<PublicKey, String>;

    /// Evidence that this enclave has that key, while it awaits a sender. [`attested_key`] reads what it binds.
    fn evidence(&self) -> Result<Vec<u8>, String>;

    /// Answers a sender's first Noise message. It fails once a sender has sent a parcel.
    fn greet(&self, hello: &[u8]) -> Result<Vec<u8>, String>;

    /// Takes an encrypted parcel from the sender.
    fn receive(&self, message: &[u8]) -> Result<Stock, String>;

    /// Goes through a batch. Each [`Event::Data`] takes its share of `bytes`. Returns whether a flow waits for a key.
    fn inspect(&self, events: &[Event], bytes: &[u8]) -> Result<bool, String>;

    /// Tries the waiting flows again, and returns whether one still waits. None does after the `last` try.
    fn retry(&self, last: bool) -> Result<bool, String>;
}

/// The enclave's state.
pub struct Inspector {
    reports: ReportsProxy,
    quotes: QuotesProxy,
    supply: Mutex<Supply>,
}

impl Inspector {
    /// It has no keys or rules yet.
    pub fn new((reports, quotes): (ReportsProxy, QuotesProxy)) -> Self {
        Self { reports, quotes, supply: Mutex::default() }
    }

    /// Calls come one at a time. One that overlaps another is refused, as it may be nested in it.
    fn with<T>(&self, work: impl FnOnce(&mut Supply) -> Result<T, String>) -> Result<T, String> {
        work(&mut *self.supply.try_lock().ok_or("the enclave is in the middle of another call")?)
    }

    fn reporting(
        &self,
        work: impl FnOnce(&mut Engine, &mut dyn FnMut(Finding)) -> Result<bool, String>,
    ) -> Result<bool, String> {
        let send = |findings| self.reports.report(findings).map_err(|error| error.to_string())?;
        let (mut findings, mut sent) = (Vec::new(), Ok(()));
        let outcome = self.with(|supply| {
            work(supply.engine()?, &mut |finding| {
                findings.push(finding);
                if findings.len() == MOST_FINDINGS {
                    let lot = core::mem::take(&mut findings);
                    sent = sent.clone().and_then(|()| send(lot));
                }
            })
        });
        sent?;
        if !findings.is_empty() {
            send(findings)?;
        }
        outcome
    }
}

impl Inspect for Inspector {
    fn provide(&self, parcel: Parcel) -> Result<Stock, String> {
        self.with(|supply| supply.provide(parcel))
    }

    fn listen(&self) -> Result<PublicKey, String> {
        self.with(Supply::listen)
    }

    fn evidence(&self) -> Result<Vec<u8>, String> {
        self.quotes.evidence(&self.with(|supply| supply.report_data())?).map_err(|error| error.to_string())
    }

    fn greet(&self, hello: &[u8]) -> Result<Vec<u8>, String> {
        self.with(|supply| supply.greet(hello))
    }

    fn receive(&self, message: &[u8]) -> Result<Stock, String> {
        self.with(|supply| supply.receive(message))
    }

    fn inspect(&self, events: &[Event], bytes: &[u8]) -> Result<bool, String> {
        self.reporting(|engine, report| engine.inspect(events, bytes, report))
    }

    fn retry(&self, last: bool) -> Result<bool, String> {
        self.reporting(|engine, report| Ok(engine.retry(last, report)))
    }
}

enclave_calls::export!(InspectProxy, Inspector::new);
