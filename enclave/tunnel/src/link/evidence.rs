//! How a client's evidence reaches the server. A quote does not fit in a datagram, so the server asks for it piece by
//! piece, with a handshake for each, and keeps it for as long as the client runs.

use alloc::vec::Vec;

use enclave_calls::attestation::MOST_EVIDENCE_BYTES;
use noise_channel::PublicKey;
use serde::{Deserialize, Serialize};

/// With this, a first message stays within the 1,232 bytes that any IPv6 path carries.
const PIECE_BYTES: usize = 1000;

/// What a client with a sealed key adds to its [`Hello`](super::Hello).
#[derive(Serialize, Deserialize)]
pub struct Piece<'a> {
    run: [u8; 32],
    /// The length of all the evidence.
    whole: usize,
    from: usize,
    bytes: &'a [u8],
}

/// A client's evidence, or as much of it as has arrived.
#[derive(Default)]
pub struct Evidence {
    /// Random for each start, so that another image with the same key has to show its own.
    pub run: [u8; 32],
    /// A quote, or simulated evidence.
    pub bytes: Vec<u8>,
}

/// What the evidence binds.
pub fn report_data(key: &PublicKey, run: &[u8; 32]) -> [u8; 64] {
    core::array::from_fn(|index| [&key.0, run][index / 32][index % 32])
}

impl Evidence {
    /// The piece that starts at `from`. It is empty unless the server has asked.
    pub fn piece(&self, from: Option<usize>) -> Piece<'_> {
        let rest = from.and_then(|from| self.bytes.get(from..)).unwrap_or_default();
        Piece {
            run: self.run,
            whole: self.bytes.len(),
            from: from.unwrap_or(0),
            bytes: &rest[..rest.len().min(PIECE_BYTES)],
        }
    }

    /// Takes a piece in, and says where the next has to start if one is missing.
    pub fn add(&mut self, piece: &Piece<'_>) -> Option<usize> {
        if piece.run != self.run {
            *self = Self { run: piece.run, bytes: Vec::new() };
        }
        let whole = piece.whole.min(MOST_EVIDENCE_BYTES);
        if piece.from == self.bytes.len() {
            self.bytes.extend(piece.bytes.iter().take(whole.saturating_sub(piece.from)));
        }
        Some(self.bytes.len()).filter(|&arrived| arrived < whole)
    }
}
