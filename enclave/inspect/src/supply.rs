//! Who may give the enclave keys and rules.
//!
//! Rules and digests reveal plaintext, so they are taken only from the party that gives the keys. The host can pose
//! as a sender, but then the true one is refused before it has sent a key that this enclave could read.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use noise_channel::{Channel, PublicKey, Responder, SecretKey};
use serde::{Deserialize, Serialize};

use crate::Engine;

/// What both ends of the Noise channel name it.
pub const PURPOSE: &str = "enclave-calls inspect keys 1";
/// The longest rule file.
pub const MOST_RULE_BYTES: usize = 16 << 20;

/// The enclave's evidence binds its key, and then [`PURPOSE`] and zeros.
fn report_data(key: &PublicKey) -> [u8; 64] {
    let mut data = [0; 64];
    data[..32].copy_from_slice(&key.0);
    data[32..][..PURPOSE.len()].copy_from_slice(PURPOSE.as_bytes());
    data
}

/// The key in the data of an inspector's evidence. `None` if that was made for something else.
pub fn attested_key(data: &[u8; 64]) -> Option<PublicKey> {
    data.first_chunk().map(|key| PublicKey(*key)).filter(|key| report_data(key) == *data)
}

/// A step in supplying the enclave: any `Rules`, one `Start`, and then `Keys`, with one `CaughtUp` among them.
#[derive(Clone, Serialize, Deserialize)]
pub enum Parcel {
    /// The next piece of the rule file.
    Rules(String),
    /// The rules are complete. The supplier has seen their problems, and those rules are left out.
    Start {
        /// Whether each direction's SHA-256 may come out.
        digest: bool,
    },
    /// Entries of the key log.
    Keys(Vec<tls::Entry>),
    /// All that the key log held at the start has been sent.
    CaughtUp,
}

impl Parcel {
    /// Its payload on the Noise channel.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_vec(self).expect("each part has a known length")
    }
}

/// What the host may know of the supplies.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stock {
    /// Whether [`Parcel::CaughtUp`] has come.
    pub is_caught_up: bool,
    /// How many sessions' keys have had to make room for newer ones.
    pub forgotten: u64,
}

#[derive(Default)]
pub(crate) struct Supply {
    supplier: Supplier,
    rules: String,
    engine: Option<Engine>,
    is_caught_up: bool,
}

#[derive(Default)]
enum Supplier {
    #[default]
    Undecided,
    Host,
    /// Anyone can replay a hello, so the latest channel is only a candidate until a message arrives on it.
    Awaited(SecretKey, Option<Channel>),
    Sender(Channel),
}

impl Supply {
    pub(crate) fn engine(&mut self) -> Result<&mut Engine, String> {
        self.engine.as_mut().ok_or_else(|| "the enclave has not been given its rules yet".into())
    }

    pub(crate) fn provide(&mut self, parcel: Parcel) -> Result<Stock, String> {
        let (Supplier::Undecided | Supplier::Host) = self.supplier else {
            return Err("this enclave takes keys, rules and requests for digests only from its sender".into());
        };
        self.supplier = Supplier::Host;
        self.unpack(parcel)
    }

    pub(crate) fn listen(&mut self) -> Result<PublicKey, String> {
        let Supplier::Undecided = self.supplier else { return Err("this enclave already has a supplier".into()) };
        let key = SecretKey::generate().map_err(|error| format!("cannot make a key: {error}"))?;
        let public = key.public();
        self.supplier = Supplier::Awaited(key, None);
        Ok(public)
    }

    pub(crate) fn report_data(&self) -> Result<[u8; 64], String> {
        let Supplier::Awaited(key, _) = &self.supplier else { return Err("this enclave awaits no sender".into()) };
        Ok(report_data(&key.public()))
    }

    pub(crate) fn greet(&mut self, hello: &[u8]) -> Result<Vec<u8>, String> {
        let Supplier::Awaited(key, candidate) = &mut self.supplier else {
            return Err("this enclave awaits no sender".into());
        };
        let accepted = Responder::read(PURPOSE, key, hello).and_then(|(responder, _)| responder.accept(&[]));
        let (channel, reply) = accepted.map_err(|_| "its handshake is not for this enclave's key")?;
        *candidate = Some(channel);
        Ok(reply)
    }

    pub(crate) fn receive(&mut self, message: &[u8]) -> Result<Stock, String> {
        let (Supplier::Awaited(_, Some(channel)) | Supplier::Sender(channel)) = &mut self.supplier else {
            return Err("this enclave has no channel to a sender".into());
        };
        let payload = channel.receive(message).map_err(|_| "a message was altered, repeated or left out")?;
        self.supplier = match core::mem::take(&mut self.supplier) {
            Supplier::Awaited(_, Some(channel)) => Supplier::Sender(channel),
            settled => settled,
        };
        self.unpack(postcard::from_bytes(&payload).map_err(|_| "a message is not a parcel")?)
    }

    fn unpack(&mut self, parcel: Parcel) -> Result<Stock, String> {
        match (parcel, &mut self.engine) {
            (Parcel::Rules(text), None) if self.rules.len() + text.len() > MOST_RULE_BYTES => {
                return Err(format!("the rules are longer than the limit of {MOST_RULE_BYTES} bytes"));
            }
            (Parcel::Rules(text), None) => self.rules.push_str(&text),
            (Parcel::Start { digest }, None) => {
                let rules = rules::parse(&core::mem::take(&mut self.rules)).rules;
                let matcher = rules::Matcher::new(rules).map_err(|error| error.to_string())?;
                self.engine = Some(Engine::new(matcher, digest));
            }
            (Parcel::Keys(entries), Some(engine)) => entries.into_iter().for_each(|entry| engine.keys().insert(entry)),
            (Parcel::CaughtUp, Some(_)) => self.is_caught_up = true,
            _ => return Err("rules come before the start, and keys after it".into()),
        }
        let forgotten = self.engine.as_mut().map_or(0, |engine| engine.keys().forgotten());
        Ok(Stock { is_caught_up: self.is_caught_up, forgotten })
    }
}
