//! X25519 keys. As text, each is 64 hexadecimal digits.

use alloc::string::String;
use core::fmt;
use core::str::FromStr;

use serde::{Deserialize, Serialize};
use snow::Error;
use snow::params::DHChoice;
use snow::resolvers::CryptoResolver;

use crate::primitives::{Primitives, random};

/// Who is at one end of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublicKey(pub [u8; 32]);

/// What proves it. It has no `Debug` or `Display`, so that it is not logged by accident.
#[derive(Clone, Serialize, Deserialize)]
pub struct SecretKey(pub [u8; 32]);

/// Text that is not a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadKey {
    characters: usize,
}

impl SecretKey {
    /// A new key.
    pub fn generate() -> Result<Self, Error> {
        random().map(Self)
    }

    /// The key that the other end pins.
    pub fn public(&self) -> PublicKey {
        let mut pair = Primitives.resolve_dh(&DHChoice::Curve25519).expect("the feature is on");
        pair.set(&self.0);
        PublicKey(pair.pubkey().try_into().expect("an X25519 key has 32 bytes"))
    }

    /// The text that `parse` reads.
    pub fn to_hex(&self) -> String {
        hex::encode(self.0)
    }
}

fn parse(text: &str) -> Result<[u8; 32], BadKey> {
    hex::FromHex::from_hex(text.trim()).map_err(|_| BadKey { characters: text.trim().chars().count() })
}

impl FromStr for PublicKey {
    type Err = BadKey;

    fn from_str(text: &str) -> Result<Self, BadKey> {
        parse(text).map(Self)
    }
}

impl FromStr for SecretKey {
    type Err = BadKey;

    fn from_str(text: &str) -> Result<Self, BadKey> {
        parse(text).map(Self)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Display for BadKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.characters {
            64 => f.write_str("a key is 64 hexadecimal digits, but this has other characters"),
            characters => write!(f, "a key is 64 hexadecimal digits, but this has {characters} characters"),
        }
    }
}

impl core::error::Error for BadKey {}
