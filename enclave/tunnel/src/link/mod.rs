//! The protocol between a client and the server: a Noise handshake, and then one IP packet in each datagram.
//!
//! | First four bytes | Then |
//! |---|---|
//! | 1, 0, 0, 0 | Noise's first message, with a [`Hello`], and for a sealed key a [`Piece`] |
//! | 2, 0, 0, 0 | Noise's second message, with a [`Welcome`] |
//! | 3, 0, 0, 0 | the session (4 bytes), the message's number (8), an encrypted packet, and its tag (16) |
//!
//! An empty packet asks the server for a sign of life, which is an empty packet too.

mod dialer;
mod evidence;
mod session;
mod window;

use alloc::string::String;
use alloc::vec::Vec;

pub(crate) use dialer::Dialer;
pub use evidence::{Evidence, Piece, report_data};
use noise_channel::{PublicKey, TAG_BYTES};
use serde::{Deserialize, Serialize};
pub use session::{Sealed, Session};

use crate::report::Reason;

/// Ties handshakes to this protocol.
pub const PURPOSE: &str = "enclave-calls tunnel 1";
/// What a datagram adds to its packet.
pub(crate) const OVERHEAD_BYTES: usize = HEADER_BYTES + TAG_BYTES;
/// The most that one UDP datagram holds over IPv4.
pub const MOST_DATAGRAM_BYTES: usize = 65_507;
/// The largest packet, which fills a datagram.
pub const MOST_PACKET_BYTES: usize = MOST_DATAGRAM_BYTES - OVERHEAD_BYTES;

/// In front of the first message.
pub const HELLO: [u8; 4] = [1, 0, 0, 0];
/// In front of the second.
pub const WELCOME: [u8; 4] = [2, 0, 0, 0];
const DATA: [u8; 4] = [3, 0, 0, 0];
const HEADER_BYTES: usize = 16;

/// Milliseconds since 1970, by the host's word. It never goes back.
pub type Millis = u64;

/// What a client says of itself.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Hello {
    /// It rises with each handshake, which shows a replay.
    pub time: Millis,
    /// Whose configurations the client runs.
    pub signer: PublicKey,
    /// The one that it runs now.
    pub version: u64,
}

/// The server's answer.
#[derive(Serialize, Deserialize)]
pub enum Welcome {
    /// The number of the new session.
    Session(u32),
    /// Why there is none.
    Refused(String),
    /// It needs the client's evidence from this byte on.
    Evidence(usize),
}

/// The payload of a first message.
pub fn decode_hello(payload: &[u8]) -> Result<(Hello, Option<Piece<'_>>), Reason> {
    let (hello, rest) = postcard::take_from_bytes(payload).map_err(|_| Reason::Malformed)?;
    Ok((hello, (!rest.is_empty()).then(|| decode(rest)).transpose()?))
}

/// A datagram, as yet unchecked.
#[allow(missing_docs)]
pub enum Datagram<'a> {
    Hello(&'a [u8]),
    Welcome(&'a [u8]),
    Data(Sealed<'a>),
}

impl<'a> Datagram<'a> {
    /// Reads the header.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Reason> {
        match bytes.split_first_chunk() {
            Some((&HELLO, message)) => Ok(Self::Hello(message)),
            Some((&WELCOME, message)) => Ok(Self::Welcome(message)),
            Some((&DATA, rest)) => Sealed::parse(rest).map(Self::Data).ok_or(Reason::Malformed),
            _ => Err(Reason::Malformed),
        }
    }
}

/// The payload of a handshake's message.
pub fn encode(payload: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(payload).expect("the payloads are plain data")
}

/// The reverse of [`encode`].
pub fn decode<'a, T: Deserialize<'a>>(payload: &'a [u8]) -> Result<T, Reason> {
    postcard::from_bytes(payload).map_err(|_| Reason::Malformed)
}
