//! The enclave's state: the functions in front of the link.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::mem;

use noise_channel::{PublicKey, SecretKey};
use spin::{Mutex, Once};

use crate::batch::{self, Batch, DEVICE};
use crate::functions::Chain;
use crate::link::{Dialer, Millis};
use crate::middlebox::Middlebox;
use crate::packet::Direction;
use crate::report::{Event, Report};
use crate::{Bundle, Identity, Status, Tunnel};

/// The enclave's state.
#[derive(Default)]
pub struct Client(Once<Started>);

struct Started {
    key: PublicKey,
    signer: PublicKey,
    /// One thread moves all packets. Others hold this only to swap a chain that they have already built, or to read.
    path: Mutex<DataPath>,
}

struct DataPath {
    middlebox: Middlebox,
    dialer: Dialer,
    report: Report,
    /// Holds a decrypted packet until the functions have passed it.
    scratch: Batch,
}

fn build(configuration: &[u8], signer: &PublicKey) -> Result<Chain, String> {
    Chain::build(&Bundle::verify(configuration, signer)?)
}

impl Tunnel for Client {
    fn start(
        &self,
        Identity { key, server, signer }: Identity,
        configuration: &[u8],
        has_key_log: bool,
    ) -> Result<(), String> {
        let chain = build(configuration, &signer)?;
        let key = key.map_or_else(SecretKey::generate, Ok).map_err(|error| error.to_string())?;
        let (public, dialer) = (key.public(), Dialer::new(key, server, signer, chain.version));
        let (report, scratch) = Default::default();
        let path = Mutex::new(DataPath { middlebox: Middlebox::new(chain, has_key_log), dialer, report, scratch });
        let mut started = Some(Started { key: public, signer, path });
        self.0.call_once(|| started.take().expect("this runs once"));
        started.map_or(Ok(()), |_| Err("the client has already started".into()))
    }

    fn configure(&self, configuration: &[u8]) -> Result<u64, String> {
        let started = self.0.get().ok_or("the client has not started")?;
        let mut chain = build(configuration, &started.signer)?;
        let (version, mut path) = (chain.version, started.path.lock());
        let running = path.middlebox.chain.version;
        if version <= running {
            return Err(format!("its version is {version}, but version {running} runs; sign it with a higher one"));
        }
        chain.take_over(&mut path.middlebox.chain);
        path.dialer.announce(version);
        // The old chain is freed after this.
        drop(path);
        Ok(version)
    }

    fn exchange(&self, now: Millis, secrets: Vec<tls::Entry>, packets: &[u8], datagrams: &[u8]) -> Vec<u8> {
        let Some(started) = self.0.get() else { return Vec::new() };
        let mut output = Batch::for_input(packets, datagrams);
        let DataPath { middlebox, dialer, report, scratch } = &mut *started.path.lock();
        middlebox.learn(secrets);
        for datagram in batch::packets(datagrams) {
            let passed = dialer.receive(now, datagram, scratch, &mut output, report).and_then(|packet| match packet {
                [] => Ok(0),
                _ => middlebox.pass(now, Direction::In, packet, report, |packet| {
                    output.push(DEVICE, packet);
                    Ok(())
                }),
            });
            let outcome = passed.map(|count| report.counters.received += count);
            report.counters.count(outcome);
        }
        for packet in batch::packets(packets) {
            let passed = middlebox.pass(now, Direction::Out, packet, report, |packet| dialer.send(packet, &mut output));
            let outcome = passed.map(|count| report.counters.sent += count);
            report.counters.count(outcome);
        }
        output.into_bytes()
    }

    fn tick(&self, now: Millis) -> (Vec<u8>, Vec<Event>) {
        let Some(started) = self.0.get() else { return Default::default() };
        let (mut output, path) = (Batch::default(), &mut *started.path.lock());
        path.middlebox.tick(now, &mut path.report);
        path.dialer.tick(now, &mut output, &mut path.report);
        (output.into_bytes(), mem::take(&mut path.report.events))
    }

    fn status(&self) -> Option<Status> {
        let started = self.0.get()?;
        let path = started.path.lock();
        Some(Status {
            key: started.key.to_string(),
            connected: path.dialer.is_connected(),
            version: path.middlebox.chain.version,
            functions: path.middlebox.chain.kinds().map(String::from).collect(),
            counters: path.report.counters.clone(),
        })
    }
}
