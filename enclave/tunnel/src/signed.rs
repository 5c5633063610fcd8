//! A configuration with the files that it names, under an Ed25519 signature.
//!
//! The format is a line of text, the signer's key, the signature, and the [`Bundle`] in postcard's encoding.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use noise_channel::{PublicKey, SecretKey};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

const MAGIC: &[u8] = b"enclave-calls tunnel configuration 1\n";
/// The limit of a signed configuration.
pub const MOST_SIGNED_BYTES: usize = 8 << 20;

/// What is signed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bundle {
    /// The TOML file.
    pub toml: String,
    /// Each file of rules, by the name that it has in the TOML file.
    pub files: BTreeMap<String, String>,
}

/// The public key that belongs to `key` when it is used to sign.
pub fn signer(key: &SecretKey) -> PublicKey {
    PublicKey(pair(key).public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes"))
}

fn pair(key: &SecretKey) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&key.0).expect("any 32 bytes are a seed")
}

fn check_size(bytes: usize) -> Result<(), String> {
    match bytes {
        ..=MOST_SIGNED_BYTES => Ok(()),
        _ => Err(format!("with its rules it has {bytes} bytes, over the limit of {MOST_SIGNED_BYTES}")),
    }
}

impl Bundle {
    /// The signed file.
    pub fn sign(&self, key: &SecretKey) -> Result<Vec<u8>, String> {
        let content = crate::link::encode(self);
        let signature = pair(key).sign(&[MAGIC, &content].concat());
        let signed = [MAGIC, &signer(key).0, signature.as_ref(), &content].concat();
        check_size(signed.len()).map(|()| signed)
    }

    /// The content of a file that `trusted` has signed. Nothing is decoded before the signature is checked.
    pub(crate) fn verify(signed: &[u8], trusted: &PublicKey) -> Result<Self, String> {
        const DAMAGED: &str = "its signature does not fit: it was changed after it was signed";
        check_size(signed.len())?;
        let rest = signed.strip_prefix(MAGIC).ok_or("it is not signed; sign it with `app tunnel sign`")?;
        let (signer, rest) = rest.split_first_chunk().ok_or(DAMAGED)?;
        let (signature, content) = rest.split_first_chunk::<64>().ok_or(DAMAGED)?;
        if *signer != trusted.0 {
            return Err(format!("it is signed by {}, but this client trusts {trusted}", PublicKey(*signer)));
        }
        UnparsedPublicKey::new(&ED25519, trusted.0)
            .verify(&[MAGIC, content].concat(), signature)
            .map_err(|_| DAMAGED)?;
        crate::link::decode(content).map_err(|_| "it is of another format; sign it again with this program".into())
    }
}

/// Whether a file claims to be a signed configuration.
pub fn is_signed(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}
