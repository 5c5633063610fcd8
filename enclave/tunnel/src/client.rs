//! The enclave's state: the functions in front of the link.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::mem;

use enclave_calls::attestation::QuotesProxy;
use enclave_calls::sealing::{BoundTo, Sealing};
use noise_channel::{PublicKey, SecretKey, random};
use spin::{Mutex, Once};

use crate::batch::{self, Batch, DEVICE};
use crate::functions::Chain;
use crate::link::{Dialer, Evidence, Millis, report_data};
use crate::middlebox::Middlebox;
use crate::packet::Direction;
use crate::report::{Event, Report};
use crate::{Bundle, Identity, Key, Status, Tunnel};

/// The associated data of a sealed key, whose data is its 32 bytes. This is a stored format.
const KEY_LABEL: &[u8] = b"tunnel client key 1";

/// The enclave's state. The default one is for use outside any enclave, and has no sealed keys.
#[derive(Default)]
pub struct Client(Once<Started>, Option<QuotesProxy>);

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

impl Client {
    /// One that has not started.
    pub fn new(host: QuotesProxy) -> Self {
        Self(Once::new(), Some(host))
    }

    fn host(&self) -> Result<&QuotesProxy, String> {
        self.1.as_ref().ok_or_else(|| "a sealed key needs an enclave".into())
    }

    fn unseal(&self, sealed: &[u8]) -> Result<SecretKey, String> {
        let key = Sealing::new(self.host()?, BoundTo::Signer).unseal(sealed, KEY_LABEL).map_err(text)?;
        key[..].try_into().map(SecretKey).map_err(text)
    }

    fn attest(&self, key: &SecretKey) -> Result<Evidence, String> {
        let run = random().map_err(text)?;
        Ok(Evidence { run, bytes: self.host()?.evidence(&report_data(&key.public(), &run)).map_err(text)? })
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

impl Tunnel for Client {
    fn make_sealed_key(&self) -> Result<Vec<u8>, String> {
        let key = SecretKey::generate().map_err(text)?;
        Sealing::new(self.host()?, BoundTo::Signer).seal(&key.0, KEY_LABEL).map_err(text)
    }

    fn public_key(&self, sealed: &[u8]) -> Result<PublicKey, String> {
        self.unseal(sealed).map(|key| key.public())
    }

    fn start(
        &self,
        Identity { key, server, signer }: Identity,
        configuration: &[u8],
        has_key_log: bool,
    ) -> Result<(), String> {
        let chain = build(configuration, &signer).map_err(|cause| format!("the configuration is refused: {cause}"))?;
        let (key, evidence) = match key {
            Key::Given(key) => (key, None),
            Key::Temporary => (SecretKey::generate().map_err(text)?, None),
            Key::Sealed(sealed) => {
                let key = self.unseal(&sealed).map_err(|cause| format!("the key is refused: {cause}"))?;
                (key.clone(), Some(self.attest(&key)?))
            }
        };
        let (public, dialer) = (key.public(), Dialer::new((key, evidence), server, signer, chain.version));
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
