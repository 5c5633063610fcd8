//! Messages after the handshake. The sender counts them, so no nonce is used twice.

use alloc::vec;
use alloc::vec::Vec;

use snow::{Error, HandshakeState, StatelessTransportState};

/// What encryption adds to a payload.
pub const TAG_BYTES: usize = 16;
/// Noise limits a message to 65,535 bytes.
pub const MOST_PAYLOAD_BYTES: usize = 65_535 - TAG_BYTES;

/// One end of a channel. Use [`send`](Self::send) and [`receive`](Self::receive) over a stream, or
/// [`seal`](Self::seal) and [`open`](Self::open) over datagrams.
pub struct Channel {
    state: StatelessTransportState,
    sent: u64,
    received: u64,
}

impl Channel {
    pub(crate) fn new(handshake: HandshakeState) -> Result<Self, Error> {
        Ok(Self { state: handshake.into_stateless_transport_mode()?, sent: 0, received: 0 })
    }

    /// The next message.
    pub fn send(&mut self, payload: &[u8]) -> Result<Vec<u8>, Error> {
        let mut message = vec![0; payload.len() + TAG_BYTES];
        self.seal(payload, &mut message)?;
        Ok(message)
    }

    /// The payload of the next message. One that is forged, repeated or out of order fails, and changes nothing.
    pub fn receive(&mut self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let mut payload = vec![0; message.len()];
        let length = self.open(self.received, message, &mut payload)?;
        payload.truncate(length);
        self.received += 1;
        Ok(payload)
    }

    /// Writes the next message, of [`TAG_BYTES`] more than `payload`, and returns its number.
    pub fn seal(&mut self, payload: &[u8], message: &mut [u8]) -> Result<u64, Error> {
        let number = self.sent;
        self.state.write_message(number, payload, message)?;
        self.sent += 1;
        Ok(number)
    }

    /// Decrypts message `number` into `payload`, which is as long as `message`, and returns the payload's length.
    /// The caller refuses a number that it has seen before.
    pub fn open(&self, number: u64, message: &[u8], payload: &mut [u8]) -> Result<usize, Error> {
        self.state.read_message(number, message, payload)
    }

    /// How many messages this end has sent.
    pub fn sent(&self) -> u64 {
        self.sent
    }
}
