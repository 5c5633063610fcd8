//! SGX-Box's load, and the things that can inspect it.

use std::io::Cursor;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Error, Result};
use app::inspect::{Batch, Carrier, ReadAhead, reassemble};
use enclave_calls::Backend;
use inspect_enclave::{Engine, Finding, InspectProxy, Parcel, Reports, Status};
use traffic::{Link, Order, Peers, Tcp, pcap, suites};

const FLOWS: usize = 32;
const BYTES_PER_FLOW: usize = 1 << 20;
/// The header, the explicit nonce and the tag of a TLS 1.2 AES-GCM record.
const RECORD_OVERHEAD: usize = 5 + 8 + 16;
const PACKET_BYTES: usize = 1024 + RECORD_OVERHEAD;

/// A capture of long flows of TLS 1.2 with AES-256-GCM. Each carries text whose last bytes match the first rule.
pub struct Load {
    capture: Arc<[u8]>,
    keys: Vec<tls::Entry>,
    record_bytes: usize,
}

/// Letters and spaces, so that patterns and traffic have one alphabet.
fn text(random: &mut fastrand::Rng, length: usize) -> String {
    (0..length).map(|_| if random.u8(..6) == 0 { ' ' } else { random.lowercase() }).collect()
}

/// Always the same ones, of 10 to 30 bytes.
fn patterns() -> impl Iterator<Item = String> {
    let mut random = fastrand::Rng::with_seed(1);
    (10..=30).cycle().map(move |length| text(&mut random, length))
}

/// A rule for each pattern. One in four has `nocase`.
fn rule_file(count: usize) -> String {
    let rule = |(sid, pattern)| {
        let nocase = if sid % 4 == 0 { "nocase;" } else { "" };
        format!("alert tcp any any -> any 443 (content:\"{pattern}\"; {nocase} sid:{sid};)\n")
    };
    (1..=count).zip(patterns()).map(rule).collect()
}

impl Load {
    pub fn new(record_bytes: usize) -> Self {
        let peers = Peers::new(suites::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384);
        let (mut random, last) = (fastrand::Rng::with_seed(2), String::from_iter(patterns().take(1)));
        let flows = (0..FLOWS as u16).map(|flow| {
            let (mut session, plain) = (peers.connect(), text(&mut random, BYTES_PER_FLOW - last.len()) + &last);
            plain.as_bytes().chunks(record_bytes).for_each(|record| _ = session.say(0, record));
            let mut tcp = Tcp::new([([10, 0, 0, 1], 50_000 + flow).into(), ([10, 0, 0, 2], 443).into()], 1);
            let mut turns = vec![tcp.open()];
            turns.extend(session.wire.chunks(1).map(|write| tcp.send(write, PACKET_BYTES)));
            turns.into_iter().chain([tcp.close()])
        });
        // The flows take turns, a record each.
        let (mut flows, mut frames) = (Vec::from_iter(flows), Vec::new());
        while !flows.is_empty() {
            let mut add = |packets: Vec<_>| frames.extend(packets.iter().map(|packet| Link::Ethernet.frame(packet)));
            flows.retain_mut(|flow| flow.next().map(&mut add).is_some());
        }
        let keys = peers.keylog().lines().flat_map(|line| tls::Entry::parse(line).expect("rustls wrote it")).collect();
        Self { capture: pcap(Order::Little, Link::Ethernet, frames).into(), keys, record_bytes }
    }

    pub fn records(&self) -> f64 {
        (FLOWS * BYTES_PER_FLOW / self.record_bytes) as f64
    }

    /// The rate of application data, if a pass takes this long.
    pub fn megabits_per_second(nanoseconds: f64) -> f64 {
        (FLOWS * BYTES_PER_FLOW) as f64 * 8e3 / nanoseconds
    }

    /// The size of a batch that holds one record.
    pub fn one_record(&self) -> usize {
        self.record_bytes + RECORD_OVERHEAD
    }

    /// Reassembles on this thread.
    pub fn batches(&self, batch_bytes: usize, mut take: impl FnMut(Batch)) {
        let deliver = &mut |batch| {
            take(batch);
            true
        };
        assert!(reassemble(&mut &self.capture[..], batch_bytes, deliver).is_empty());
    }

    fn read_ahead(&self) -> ReadAhead {
        ReadAhead::start(Cursor::new(self.capture.clone()), false)
    }
}

/// The findings of a pass.
#[derive(Clone, Default)]
struct Findings(Arc<Mutex<Vec<Finding>>>);

impl Reports for Findings {
    fn report(&self, findings: Vec<Finding>) -> Result<(), String> {
        self.0.lock().map(|mut all| all.extend(findings)).map_err(|error| error.to_string())
    }
}

/// The enclave's code, with a load's keys and with rules.
pub struct Subject {
    place: Place,
    findings: Findings,
}

enum Place {
    Native(Box<Engine>),
    Enclave(InspectProxy),
}

impl Subject {
    /// With no boundary.
    pub fn native(load: &Load, patterns: usize) -> Result<Self> {
        let mut engine = Engine::new(rules::Matcher::new(rules::parse(&rule_file(patterns)).rules)?, false);
        load.keys.iter().for_each(|entry| engine.keys().insert(entry.clone()));
        Ok(Self { place: Place::Native(engine.into()), findings: Findings::default() })
    }

    pub fn enclave(load: &Load, patterns: usize, backend: Backend<InspectProxy>) -> Result<Self> {
        let findings = Findings::default();
        let enclave =
            InspectProxy::launch(backend, (findings.clone(), enclave_calls::attestation::QuotingEnclave::new()))?;
        for parcel in
            [Parcel::Rules(rule_file(patterns)), Parcel::Start { digest: false }, Parcel::Keys(load.keys.clone())]
        {
            enclave.provide(parcel)?.map_err(Error::msg)?;
        }
        Ok(Self { place: Place::Enclave(enclave), findings })
    }

    /// A pass as `app inspect` makes it: another thread reassembles.
    pub fn overlapped(&mut self, load: &Load) {
        let reader = load.read_ahead();
        match &self.place {
            Place::Native(_) => reader.batches.iter().for_each(|batch| self.inspect(&batch)),
            Place::Enclave(enclave) => {
                let mut carrier = Carrier::new(enclave, crossbeam_channel::never(), Duration::ZERO);
                carrier.carry_all(&reader.batches).expect("the enclave takes each batch");
            }
        }
        assert!(reader.finish().is_empty());
        self.check();
    }

    /// A pass in which one thread reassembles and calls in turn.
    pub fn in_turn(&mut self, load: &Load, batch_bytes: usize) {
        load.batches(batch_bytes, |batch| self.inspect(&batch));
        self.check();
    }

    /// A pass without the host's work.
    pub fn prepared(&mut self, batches: &[Batch]) {
        batches.iter().for_each(|batch| self.inspect(batch));
        self.check();
    }

    fn inspect(&mut self, Batch { events, bytes, .. }: &Batch) {
        let keep = &mut |finding| self.findings.0.lock().expect("no holder panics").push(finding);
        let is_waiting = match &mut self.place {
            Place::Native(engine) => engine.inspect(events, bytes, keep),
            Place::Enclave(enclave) => enclave.inspect(events, bytes).expect("a call"),
        };
        assert_eq!(is_waiting, Ok(false));
    }

    fn check(&self) {
        let (mut alerts, mut directions, mut total) = (0, 0, 0);
        for finding in self.findings.0.lock().expect("no holder panics").drain(..) {
            match finding {
                Finding::Alert { sid, .. } => alerts += usize::from(sid == 1),
                Finding::Flow { bytes, status: Status::Inspected, .. } => {
                    (directions, total) = (directions + 1, total + bytes as usize);
                }
                Finding::Flow { status, .. } => panic!("a flow was not inspected: {status}"),
            }
        }
        assert_eq!((alerts, directions, total), (FLOWS, 2 * FLOWS, FLOWS * BYTES_PER_FLOW));
    }
}
