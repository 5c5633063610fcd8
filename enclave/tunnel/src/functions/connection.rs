//! One TCP connection under IDPS.
//!
//! No segment is delayed. One that is ahead of a hole passes, and its bytes are matched in their place when the hole
//! fills. If that completes a rule, the segment that fills it is dropped, so the application never reads them.

use alloc::vec::Vec;

use etherparse::TcpSlice;
use rules::{Action, Scan};
use streams::{Half, Segment};
use tls::{Fault, Keys};

use super::detector::Inspector;
use crate::packet::{Direction, Packet};
use crate::report::Reason;

/// The most that one direction holds behind a hole. Further segments are dropped, and their sender repeats them.
const MOST_AHEAD_BYTES: usize = 8 << 20;
const DIRECTIONS: [Direction; 2] = [Direction::Out, Direction::In];

#[derive(Default)]
pub struct Connection {
    /// By [`Direction`].
    sides: [Side; 2],
    tls: Option<tls::Connection>,
    edition: u64,
    /// Whether its latest segment was a reset. One that the receiver ignores is followed by others.
    is_reset: bool,
    has_complained: bool,
}

#[derive(Default)]
struct Side {
    stream: Half,
    /// How many of its bytes were in order, modulo 2^32.
    delivered: u32,
    wire: Scan,
    /// It is there from the first decrypted byte on.
    plain: Option<Scan>,
    has_fin: bool,
}

impl Side {
    /// How far `sequence` is beyond the bytes that are in order.
    fn lead(&self, sequence: u32) -> i32 {
        self.stream.origin.map_or(0, |origin| sequence.wrapping_sub(origin.wrapping_add(self.delivered)) as i32)
    }
}

impl Connection {
    pub fn new(has_keys: bool) -> Self {
        Self { tls: has_keys.then(tls::Connection::default), ..Self::default() }
    }

    pub fn origins(&self) -> [Option<u32>; 2] {
        self.sides.each_ref().map(|side| side.stream.origin)
    }

    /// Whether a SYN-ACK that goes in `direction` answers its SYN, with or without the data that the SYN had.
    pub fn is_answered(&self, direction: Direction, acknowledged: u32) -> bool {
        let side = &self.sides[1 - direction as usize];
        side.stream.origin.is_some_and(|origin| acknowledged.wrapping_sub(origin) <= side.delivered)
    }

    pub fn held(&self) -> usize {
        let held =
            |side: &Side| side.stream.held + side.plain.iter().chain([&side.wire]).map(Scan::heap_bytes).sum::<usize>();
        self.sides.iter().map(held).sum::<usize>() + self.tls.as_ref().map_or(0, tls::Connection::heap_bytes)
    }

    /// Whether it has ended, or is only a late ACK or reset. More may come, so it is kept while there is room.
    pub fn is_over(&self) -> bool {
        self.is_reset || self.sides.iter().all(|side| side.has_fin) || self.origins() == [None; 2]
    }

    /// Whether it is TLS, and the log does not say that it passes unseen.
    pub fn is_decrypting(&self) -> bool {
        !self.has_complained && self.tls.as_ref().is_some_and(tls::Connection::has_hello)
    }

    /// Progress through other rules means nothing to these.
    pub fn follow_edition(&mut self, edition: u64) {
        if core::mem::replace(&mut self.edition, edition) != edition {
            for side in &mut self.sides {
                side.plain.iter_mut().chain([&mut side.wire]).for_each(|scan| *scan = Scan::default());
            }
        }
    }

    pub fn take(
        &mut self,
        packet: &Packet<'_>,
        tcp: &TcpSlice<'_>,
        keys: Option<&Keys>,
        plaintext: &mut Vec<u8>,
        inspector: &mut Inspector<'_>,
    ) -> Result<(), Reason> {
        let (direction, own) = (packet.direction, packet.direction as usize);
        // Beyond a FIN, the peer has bytes that passed before this table knew of the connection. No hole will fill.
        if tcp.ack() && self.sides[1 - own].lead(tcp.acknowledgment_number()) > 1 {
            self.sides[1 - own] = Side::default();
            self.sides[1 - own].stream.origin = Some(tcp.acknowledgment_number());
            if self.is_decrypting() {
                inspector.uninspected("some of its bytes were not seen");
            }
            self.tls = None;
        }
        let lead = self.sides[own].lead(tcp.sequence_number().wrapping_add(tcp.syn().into()));
        if lead > 0 && !packet.payload.is_empty() && self.sides[own].stream.held >= MOST_AHEAD_BYTES {
            return Err(Reason::Unordered);
        }
        let (source, destination) = packet.ends();
        let segment = Segment {
            source,
            destination,
            sequence: tcp.sequence_number(),
            acknowledged: None,
            syn: tcp.syn(),
            fin: tcp.fin(),
            rst: tcp.rst(),
            payload: packet.payload,
            is_truncated: false,
        };
        // Rules without content apply from the first segment on.
        inspector.scan(&mut self.sides[own].wire, direction, &[], |_| true);
        let mut stream = core::mem::take(&mut self.sides[own].stream);
        stream.accept(&segment, usize::MAX, |bytes| self.read(direction, bytes, keys, plaintext, inspector));
        self.sides[own].stream = stream;
        // The receiver may take this copy of the bytes, and not the one that the stream has.
        if lead != 0 && !inspector.is_intrusion() && self.sides[own].plain.is_none() {
            let counts = |rule: &rules::Rule| rule.action == Action::Drop && !rule.contents.is_empty();
            inspector.scan(&mut Scan::default(), direction, packet.payload, counts);
        }
        self.sides[own].has_fin |= tcp.fin();
        self.is_reset = tcp.rst();
        self.complain(own, inspector);
        if self.is_over() {
            self.tls.iter_mut().for_each(tls::Connection::rest);
        }
        Ok(())
    }

    fn read(
        &mut self,
        direction: Direction,
        bytes: &[u8],
        keys: Option<&Keys>,
        plaintext: &mut Vec<u8>,
        inspector: &mut Inspector<'_>,
    ) {
        let own = direction as usize;
        let is_decrypted = self.tls.as_mut().zip(keys).is_some_and(|(tls, keys)| {
            tls.feed(own, bytes, keys, plaintext, |side, plain| {
                let scan = self.sides[side].plain.get_or_insert_default();
                inspector.scan(scan, DIRECTIONS[side], plain, |rule| !rule.contents.is_empty());
            });
            self.sides[own].plain.is_some() && tls.fault(own).is_none()
        });
        let side = &mut self.sides[own];
        side.delivered = side.delivered.wrapping_add(bytes.len() as u32);
        // Ciphertext matches only by chance.
        if !is_decrypted {
            side.plain = None;
            inspector.scan(&mut side.wire, direction, bytes, |_| true);
        }
    }

    /// Says once that TLS is passing unseen. A key may come until the connection closes.
    fn complain(&mut self, side: usize, inspector: &mut Inspector<'_>) {
        let Some(tls) = self.tls.as_ref().filter(|_| !self.has_complained) else { return };
        let is_closing = self.is_reset || self.sides.iter().any(|side| side.has_fin);
        let fault = tls.fault(side).or((is_closing && tls.needs_key()).then_some(Fault::NoKey));
        let fault = fault.or(tls.missed_early_data().then_some(Fault::EarlyData));
        if let Some(fault) = fault.filter(|fault| *fault != Fault::NotTls) {
            self.has_complained = true;
            inspector.uninspected(fault);
        }
    }
}
