//! The ways in which a secret could get out by accident.

use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::hint::black_box;

use serde::ser::{Error, SerializeTuple};
use serde::{Deserialize, Serialize, Serializer};

use crate::PeerProxy;

/// A secret is a run of this byte. It is ASCII, so a message that quotes the secret holds the same run.
pub const SECRET_BYTE: u8 = b'~';

/// What a call does with its secret.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Handling {
    /// Frees it, so that later messages may reuse its memory.
    Drop,
    /// Sends the host the bytes just in front of it.
    SendNeighbour,
    /// Has the host overwrite the buffer that holds it.
    Overwrite,
    /// Tries to send it in an OCALL, and is meant for a size over the limit.
    Oversend,
    /// Returns it in a value whose encoding fails afterwards. The flag makes the error quote it.
    FailToEncode(bool),
    /// Panics. The flag makes the message quote it.
    Panic(bool),
}

/// Encodes its secret, and then fails.
#[derive(Debug, Deserialize)]
pub struct Unsendable(Vec<u8>, bool);

impl Serialize for Unsendable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_tuple(2)?.serialize_element(&self.0)?;
        Err(S::Error::custom(quote(&self.0, self.1)))
    }
}

fn quote(secret: &[u8], quoted: bool) -> String {
    String::from_utf8_lossy(if quoted { secret } else { b"refused" }).into_owned()
}

pub fn handle(peer: &PeerProxy, how: Handling, size: usize) -> Result<Option<Unsendable>, u64> {
    let mut secret = black_box(vec![SECRET_BYTE; size]);
    let sent = match how {
        Handling::Drop => return Ok(None),
        Handling::SendNeighbour => {
            // Long enough to be borrowed rather than copied, and ending in mid-word.
            secret.splice(..0, [0; 97]);
            peer.mirror(&secret[96..97]).and(peer.mirror(&secret[..97])).map(drop)
        }
        Handling::Overwrite => peer.fill(&mut secret),
        Handling::Oversend => peer.mirror(&secret).map(drop),
        Handling::FailToEncode(quoted) => return Ok(Some(Unsendable(secret, quoted))),
        Handling::Panic(quoted) => panic!("{}", quote(&secret, quoted)),
    };
    sent.map(|()| None).map_err(|_| size as u64)
}
