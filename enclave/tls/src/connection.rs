//! Cuts a connection's two byte streams into records, and holds those that cannot be read yet.

use alloc::vec::Vec;

use crate::cipher::{Cipher, HEADER_BYTES};
use crate::direction::{Context, Direction, Stop};
use crate::handshake::{Hellos, take};
use crate::{Fault, Keys};

/// The most that a direction holds while it waits for a key.
const MOST_HELD_FOR_KEY: usize = 1 << 20;
/// And for its peer's hello, which is late only if the capture is reordered.
const MOST_HELD_FOR_HELLO: usize = 1 << 16;
/// RFC 5246, section 6.2.3.
const MOST_BODY_BYTES: usize = (1 << 14) + 2048;

/// One TLS connection. Its two directions are sides 0 and 1; either may be the client's.
#[derive(Default)]
pub struct Connection {
    hellos: Hellos,
    sides: [Side; 2],
}

#[derive(Default)]
struct Side {
    direction: Direction,
    /// Part of a record, or all from the record that waits.
    held: Vec<u8>,
    has_begun: bool,
    waiting: Option<Fault>,
    fault: Option<Fault>,
}

impl Connection {
    /// Takes the next `bytes` of `side`, and calls `emit` with a side and its application data, record by record.
    /// Data of the other side can come out too, if it waited. `scratch` holds the plaintext; share one among
    /// connections.
    pub fn feed(
        &mut self,
        side: usize,
        bytes: &[u8],
        keys: &Keys,
        scratch: &mut Vec<u8>,
        mut emit: impl FnMut(usize, &[u8]),
    ) {
        let mut context = Context { hellos: &mut self.hellos, keys, scratch };
        self.sides[side].feed(bytes, &mut context, &mut |plain| emit(side, plain));
        if self.sides[1 - side].waiting.is_some() {
            self.sides[1 - side].feed(&[], &mut context, &mut |plain| emit(1 - side, plain));
        }
    }

    /// Whether a ClientHello has shown it to be TLS.
    pub fn has_hello(&self) -> bool {
        self.hellos.client.is_some()
    }

    /// Whether it holds records for which `keys` had no secret. Each `feed` tries them again, even one of no bytes.
    pub fn needs_key(&self) -> bool {
        self.sides.iter().any(|side| side.waiting == Some(Fault::NoKey))
    }

    /// Gives up on those records, and on the rest of their directions.
    pub fn forgo_key(&mut self) {
        self.sides
            .iter_mut()
            .filter(|side| side.waiting == Some(Fault::NoKey))
            .for_each(|side| side.fail(Fault::NoKey));
    }

    /// What has stopped `side` for good, if anything has.
    pub fn fault(&self, side: usize) -> Option<Fault> {
        self.sides[side].fault
    }

    /// Whether early data went by that no key opened. That stops nothing.
    pub fn missed_early_data(&self) -> bool {
        self.sides.iter().any(|side| side.direction.missed_early_data)
    }

    /// Whether all of `side`'s application data has come out, if it were to end now.
    pub fn verdict(&self, side: usize) -> Result<(), Fault> {
        let (own, peer) = (&self.sides[side], &self.sides[1 - side]);
        match own.fault.or(own.waiting) {
            Some(fault) => Err(fault),
            None if !own.held.is_empty() => Err(Fault::CutOff),
            None if own.direction.missed_early_data => Err(Fault::EarlyData),
            None if self.hellos.client.is_none() && (own.has_begun || peer.has_begun) => Err(Fault::NoHandshake),
            // A side that was never seen is not clean if its peer went on without it.
            None if !own.has_begun => peer.fault.or(peer.waiting).map_or(Ok(()), Err),
            None => Ok(()),
        }
    }

    /// The memory that it has allocated for bytes that it holds.
    pub fn heap_bytes(&self) -> usize {
        self.sides.iter().map(|side| side.held.capacity() + side.direction.messages.heap_bytes()).sum()
    }

    /// Frees what only makes it faster: spare buffer space, and expanded keys of about 1 KiB a side.
    pub fn rest(&mut self) {
        for side in &mut self.sides {
            side.held.shrink_to_fit();
            side.direction.cipher.iter_mut().for_each(Cipher::rest);
        }
    }
}

impl Side {
    fn feed(&mut self, bytes: &[u8], context: &mut Context, emit: &mut impl FnMut(&[u8])) {
        if self.fault.is_some() {
            return;
        }
        let (mut held, mut bytes) = (core::mem::take(&mut self.held), bytes);
        let outcome = self.read_held(&mut held, &mut bytes, context, emit);
        let outcome = outcome.and_then(|()| self.read_records(&mut bytes, context, emit));
        let room = |fault| if fault == Fault::NoKey { MOST_HELD_FOR_KEY } else { MOST_HELD_FOR_HELLO };
        self.waiting = match outcome {
            Ok(()) => None,
            Err(Stop::Waiting(fault)) if held.len() + bytes.len() <= room(fault) => Some(fault),
            Err(Stop::Waiting(fault) | Stop::Failed(fault)) => return self.fail(fault),
        };
        held.extend_from_slice(bytes);
        self.held = held;
    }

    /// Empties `held`, unless `bytes` is too short to complete its last record.
    fn read_held(
        &mut self,
        held: &mut Vec<u8>,
        bytes: &mut &[u8],
        context: &mut Context,
        emit: &mut impl FnMut(&[u8]),
    ) -> Result<(), Stop> {
        while !held.is_empty() {
            let mut rest = &held[..];
            let outcome = self.read_records(&mut rest, context, emit);
            held.drain(..held.len() - rest.len());
            outcome?;
            if held.is_empty() || bytes.is_empty() {
                break;
            }
            let missing = self.record_length(held)? - held.len();
            held.reserve_exact(missing);
            held.extend_from_slice(take(bytes, missing));
        }
        Ok(())
    }

    /// Takes all the whole records from the front of `bytes`.
    fn read_records(
        &mut self,
        bytes: &mut &[u8],
        context: &mut Context,
        emit: &mut impl FnMut(&[u8]),
    ) -> Result<(), Stop> {
        while let Some((record, rest)) = bytes.split_at_checked(self.record_length(bytes)?) {
            self.direction.read(record, context, emit)?;
            (*bytes, self.has_begun) = (rest, true);
        }
        Ok(())
    }

    /// The length of the record that `bytes` starts, or of a header if they are fewer than that.
    fn record_length(&self, bytes: &[u8]) -> Result<usize, Fault> {
        let fault = if self.has_begun { Fault::Malformed } else { Fault::NotTls };
        match *bytes {
            [20..=24, 3, _, high, low, ..] => {
                let body = usize::from(u16::from_be_bytes([high, low]));
                (body <= MOST_BODY_BYTES).then_some(HEADER_BYTES + body).ok_or(fault)
            }
            [] | [20..=24] | [20..=24, 3, ..] => Ok(HEADER_BYTES),
            _ => Err(fault),
        }
    }

    fn fail(&mut self, fault: Fault) {
        *self = Self { fault: Some(fault), ..Self::default() };
    }
}
