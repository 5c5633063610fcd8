//! Packets under the keys of one handshake.

use noise_channel::{Channel, TAG_BYTES};

use super::window::Window;
use super::{DATA, HEADER_BYTES, MOST_PACKET_BYTES, Millis, OVERHEAD_BYTES};
use crate::batch::{Batch, Lane};
use crate::report::Reason;

/// One end of a session.
pub struct Session {
    /// The server's number for it.
    pub id: u32,
    /// When it began.
    pub born: Millis,
    channel: Channel,
    window: Window,
    received: u64,
}

/// An encrypted packet.
pub struct Sealed<'a> {
    /// The session that it claims to be of.
    pub session: u32,
    number: u64,
    message: &'a [u8],
}

impl<'a> Sealed<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (session, rest) = bytes.split_first_chunk()?;
        let (number, message) = rest.split_first_chunk()?;
        let (session, number) = (u32::from_le_bytes(*session), u64::from_le_bytes(*number));
        (TAG_BYTES..=MOST_PACKET_BYTES + TAG_BYTES).contains(&message.len()).then_some(Self {
            session,
            number,
            message,
        })
    }
}

impl Session {
    /// The session that a handshake has made.
    pub fn new(id: u32, channel: Channel, now: Millis) -> Self {
        Self { id, born: now, channel, window: Window::default(), received: 0 }
    }

    /// How many messages its keys have served.
    pub fn messages(&self) -> u64 {
        self.channel.sent() + self.received
    }

    /// Adds the datagram that carries `packet` to `output`.
    pub fn seal(&mut self, packet: &[u8], lane: Lane, output: &mut Batch) -> Result<(), Reason> {
        if packet.len() > MOST_PACKET_BYTES {
            return Err(Reason::Malformed);
        }
        let (header, message) = output.room(packet.len() + OVERHEAD_BYTES).split_at_mut(HEADER_BYTES);
        let number = self.channel.seal(packet, message).map_err(|_| Reason::NoSession)?;
        header[..4].copy_from_slice(&DATA);
        header[4..8].copy_from_slice(&self.id.to_le_bytes());
        header[8..].copy_from_slice(&number.to_le_bytes());
        output.commit(lane, packet.len() + OVERHEAD_BYTES);
        Ok(())
    }

    /// Decrypts into the room of `output`, and commits nothing.
    pub fn open<'a>(&mut self, sealed: &Sealed<'_>, output: &'a mut Batch) -> Result<&'a [u8], Reason> {
        let room = output.room(sealed.message.len());
        let length = self.channel.open(sealed.number, sealed.message, room).map_err(|_| Reason::Forged)?;
        if !self.window.admit(sealed.number) {
            return Err(Reason::Replayed);
        }
        self.received += 1;
        Ok(&room[..length])
    }
}
