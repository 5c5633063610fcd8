//! The server. It has no enclave and inspects nothing: it takes known clients that run a current configuration, and
//! carries each one's own addresses.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use cargo_enclave::verify::Authority;
use enclave_calls::attestation::{Refusal, Verifier};
use noise_channel::{PublicKey, Responder, SecretKey, random};
use serde_json::json;
use tunnel_enclave::batch::{self, Batch, DEVICE, Lane};
use tunnel_enclave::link::{
    self, Datagram, Evidence, Hello, Millis, PURPOSE, Piece, Sealed, Session, WELCOME, Welcome,
};
use tunnel_enclave::{Counters, Reason, headers};

use super::control::Managed;
use super::files::text;
use super::pump::{Arrivals, End};
use super::roster::Roster;
use super::socket::Path;

/// Three times as long as a client keeps a session.
const SESSION_LIFE: Millis = 360_000;

/// A client's sessions. The offer waits to be used: until then, its handshake may have been a replay.
const OFFER: usize = 0;
const CURRENT: usize = 1;
const PREVIOUS: usize = 2;

/// The server's end.
pub struct Server(Mutex<State>);

struct State {
    key: SecretKey,
    roster: Roster,
    /// The files of collateral, which are read again with each roster.
    authority: Authority,
    verifier: Verifier,
    /// Each client that has been listed since the start. Its place here is its lane.
    peers: Vec<Peer>,
    lanes_by_key: HashMap<PublicKey, usize>,
    /// For each client of the roster.
    lanes: Vec<usize>,
    lanes_by_session: HashMap<u32, usize>,
    counters: Counters,
    /// Lines for the next tick.
    log: Vec<String>,
}

#[derive(Default)]
struct Peer {
    is_listed: bool,
    path: Option<Path>,
    sessions: [Option<Session>; 3],
    hello_time: Millis,
    /// The newest configuration that it has run. It may not go back.
    version: u64,
    evidence: Evidence,
    refusal: Option<String>,
}

impl Server {
    /// A server with no sessions.
    pub fn new(key: SecretKey, roster: Roster, authority: Authority) -> Result<Self> {
        let verifier = authority.verifier()?;
        let (peers, lanes_by_key, lanes, lanes_by_session, counters, log) = Default::default();
        let mut state =
            State { key, roster, authority, verifier, peers, lanes_by_key, lanes, lanes_by_session, counters, log };
        state.apply_roster();
        Ok(Self(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("the server does not panic")
    }
}

impl State {
    fn apply_roster(&mut self) {
        self.peers.iter_mut().for_each(|peer| peer.is_listed = false);
        self.lanes.clear();
        let mut unproven = HashSet::new();
        for key in &self.roster.keys {
            let lane = *self.lanes_by_key.entry(*key).or_insert(self.peers.len());
            self.peers.resize_with(self.peers.len().max(lane + 1), Peer::default);
            self.peers[lane].is_listed = true;
            self.lanes.push(lane);
            if self.peers[lane].sessions.iter().any(Option::is_some) && self.check_evidence(key, lane).is_err() {
                unproven.insert(lane);
            }
        }
        let minimum = self.roster.minimum_version;
        self.end_sessions(|lane, peer, _| !peer.is_listed || peer.version < minimum || unproven.contains(&lane));
    }

    fn check_evidence(&self, key: &PublicKey, lane: usize) -> Result<(), Refusal> {
        let (Some(expected), Evidence { run, bytes }) = (self.roster.expected_of(key), &self.peers[lane].evidence)
        else {
            return Ok(());
        };
        self.verifier.verify(bytes, &expected.clone().data(link::report_data(key, run))).map(drop)
    }

    fn end_sessions(&mut self, is_over: impl Fn(usize, &Peer, &Session) -> bool) {
        for (lane, peer) in self.peers.iter_mut().enumerate() {
            for place in [OFFER, CURRENT, PREVIOUS] {
                if let Some(session) = peer.sessions[place].as_ref().filter(|session| is_over(lane, peer, session)) {
                    self.lanes_by_session.remove(&session.id);
                    peer.sessions[place] = None;
                }
            }
        }
    }

    fn send(&mut self, packet: &[u8], output: &mut Batch) -> Result<(), Reason> {
        let lane = self.lanes[self.roster.owner(headers(packet)?.destination_addr()).ok_or(Reason::WrongAddress)?];
        self.peers[lane].sessions[CURRENT].as_mut().ok_or(Reason::NoSession)?.seal(packet, lane as Lane, output)?;
        self.counters.sent += 1;
        Ok(())
    }

    fn receive(&mut self, sealed: &Sealed<'_>, path: Path, output: &mut Batch) -> Result<(), Reason> {
        let lane = *self.lanes_by_session.get(&sealed.session).ok_or(Reason::NoSession)?;
        let peer = &mut self.peers[lane];
        let session = peer.sessions.iter_mut().flatten().find(|session| session.id == sealed.session);
        let packet = session.ok_or(Reason::NoSession)?.open(sealed, output)?;
        peer.path = Some(path);
        if peer.sessions[OFFER].as_ref().is_some_and(|offer| offer.id == sealed.session) {
            peer.sessions[PREVIOUS].take().map(|oldest| self.lanes_by_session.remove(&oldest.id));
            peer.sessions.rotate_right(1);
            self.counters.handshakes += 1;
        }
        if packet.is_empty() {
            return peer.sessions[CURRENT].as_mut().ok_or(Reason::NoSession)?.seal(&[], lane as Lane, output);
        }
        if self.roster.owner(headers(packet)?.source_addr()).is_none_or(|owner| self.lanes[owner] != lane) {
            return Err(Reason::WrongAddress);
        }
        let length = packet.len();
        output.commit(DEVICE, length);
        self.counters.received += 1;
        Ok(())
    }

    fn greet(&mut self, now: Millis, message: &[u8], path: Path, output: &mut Batch) -> Result<(), Reason> {
        let (responder, payload) = Responder::read(PURPOSE, &self.key, message).map_err(|_| Reason::Forged)?;
        let key = responder.peer();
        let lane =
            *self.lanes_by_key.get(&key).filter(|lane| self.peers[**lane].is_listed).ok_or(Reason::UnknownKey)?;
        let (hello, piece) = link::decode_hello(&payload)?;
        if hello.time <= self.peers[lane].hello_time {
            return Err(Reason::Replayed);
        }
        let welcome = self.admit((&key, lane), &hello, piece).unwrap_or_else(Welcome::Refused);
        let (channel, reply) = responder.accept(&link::encode(&welcome)).map_err(|_| Reason::NoSession)?;
        output.push(lane as Lane, &[&WELCOME, &reply[..]].concat());
        let peer = &mut self.peers[lane];
        (peer.hello_time, peer.path) = (hello.time, Some(path));
        match &welcome {
            Welcome::Session(id) => {
                if peer.sessions[CURRENT].is_none() || peer.version != hello.version {
                    self.log.push(format!("client {key} at {} runs version {}", path.remote, hello.version));
                }
                let unused = peer.sessions[OFFER].replace(Session::new(*id, channel, now));
                unused.map(|offer| self.lanes_by_session.remove(&offer.id));
                self.lanes_by_session.insert(*id, lane);
                peer.version = hello.version;
            }
            Welcome::Refused(reason) if peer.refusal.as_ref() != Some(reason) => {
                self.log.push(format!("refused {key}: {reason}"));
            }
            Welcome::Refused(_) | Welcome::Evidence(_) => {}
        }
        peer.refusal = if let Welcome::Refused(reason) = welcome { Some(reason) } else { None };
        Ok(())
    }

    fn admit(
        &mut self,
        (key, lane): (&PublicKey, usize),
        hello: &Hello,
        piece: Option<Piece<'_>>,
    ) -> Result<Welcome, String> {
        let peer = &mut self.peers[lane];
        let (signer, minimum) = (self.roster.signer, self.roster.minimum_version.max(peer.version));
        if hello.signer != signer {
            return Err(format!("it trusts the signer {}, but has to trust {signer}", hello.signer));
        }
        if hello.version < minimum {
            return Err(format!("it runs version {}, but has to load version {minimum} or later", hello.version));
        }
        // Evidence is gathered whenever a client has some, so that a later roster can ask for it without a break.
        match piece {
            Some(piece) => {
                if let Some(from) = peer.evidence.add(&piece) {
                    return Ok(Welcome::Evidence(from));
                }
            }
            None if self.roster.expected_of(key).is_some() => {
                return Err("it has no evidence; start it with a key from `app tunnel keygen --sealed`".into());
            }
            None => peer.evidence = Evidence::default(),
        }
        self.check_evidence(key, lane).map_err(|refusal| refusal.to_string())?;
        loop {
            let id = u32::from_le_bytes(random().map_err(|error| error.to_string())?);
            if !self.lanes_by_session.contains_key(&id) {
                return Ok(Welcome::Session(id));
            }
        }
    }
}

impl End for Server {
    fn exchange(&self, now: Millis, Arrivals { packets, datagrams, paths }: Arrivals<'_>) -> Result<Vec<u8>> {
        let (mut state, mut output) = (self.state(), Batch::for_input(packets, datagrams));
        for run in batch::runs(datagrams) {
            let path = paths[run.lane as usize];
            for datagram in run.packets() {
                let outcome = Datagram::parse(datagram).and_then(|datagram| match datagram {
                    Datagram::Data(sealed) => state.receive(&sealed, path, &mut output),
                    Datagram::Hello(message) => state.greet(now, message, path, &mut output),
                    Datagram::Welcome(_) => Err(Reason::Malformed),
                });
                state.counters.count(outcome);
            }
        }
        for packet in batch::packets(packets) {
            let outcome = state.send(packet, &mut output);
            state.counters.count(outcome);
        }
        Ok(output.into_bytes())
    }

    fn tick(&self, now: Millis) -> Result<(Vec<u8>, Vec<String>)> {
        let mut state = self.state();
        state.end_sessions(|_, _, session| now - session.born > SESSION_LIFE);
        Ok((Vec::new(), std::mem::take(&mut state.log)))
    }

    fn path(&self, lane: Lane) -> Option<Path> {
        self.state().peers[lane as usize].path
    }
}

impl Managed for Server {
    fn status(&self) -> Result<serde_json::Value> {
        let state = self.state();
        let clients = state.roster.keys.iter().zip(&state.lanes).map(|(key, lane)| {
            let Peer { path, sessions, version, .. } = &state.peers[*lane];
            let (address, has_session) = (path.map(|path| path.remote), sessions[CURRENT].is_some());
            json!({ "key": key.to_string(), "address": address, "session": has_session, "version": version })
        });
        let key = state.key.public().to_string();
        Ok(json!({ "key": key, "clients": Vec::from_iter(clients), "counters": state.counters }))
    }

    fn load(&self, file: &[u8]) -> Result<String> {
        let roster = Roster::parse(&text(file)).context("the list of clients is refused, and the running one stays")?;
        let mut state = self.state();
        state.verifier = state.authority.verifier().context("the collateral is refused, and nothing has changed")?;
        if roster.signer != state.roster.signer {
            state.end_sessions(|_, _, _| true);
            state.peers.iter_mut().for_each(|peer| peer.version = 0);
        }
        state.roster = roster;
        state.apply_roster();
        Ok(format!("clients listed: {}", state.lanes.len()))
    }
}
