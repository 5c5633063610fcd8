//! An enclave that signs messages and answers handshakes, with keys that it makes itself and never gives out.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::vec::Vec;

use ed25519_dalek::{Signer as _, SigningKey};
use enclave_calls::Stock;
use enclave_calls::attestation::{EvidenceError, QuotesProxy};
use enclave_calls::sealing::{BoundTo, SealError, Sealing};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use x25519_dalek::{PublicKey, StaticSecret};
use zeroize::{Zeroize, Zeroizing};

/// How many ephemeral key pairs are made ahead of their handshakes.
pub const STOCK: usize = 64;

/// The start of a handshake's transcript. The client's key and the ephemeral key follow.
const HANDSHAKE_LABEL: &[u8] = b"signer handshake 1";

/// The associated data of the sealed state, which is the two secret keys in the order of [`PublicKeys`]. This is a stored format.
const STATE_LABEL: &[u8] = b"signer state 1";

/// Signing, in the enclave. Its constructor takes what [`Signer::sealed_state`] gave, or else makes new keys.
#[enclave_calls::ecalls(ocalls = enclave_calls::attestation::Quotes, arguments = Option<Vec<u8>>, error = SealError)]
pub trait Signer {
    /// Its keys, for any version of this enclave that has the same signer.
    fn sealed_state(&self) -> Result<Vec<u8>, SealError>;
    /// Evidence that binds the two public keys.
    fn evidence(&self) -> Result<Vec<u8>, EvidenceError>;
    /// The keys that verify this enclave's replies.
    fn public_keys(&self) -> PublicKeys;
    /// Signs `message` with the signing key.
    fn sign(&self, message: &[u8]) -> Signed;
    /// Agrees on a secret with the owner of an X25519 key. `None` if the key is of low order, so that anyone would
    /// know the secret.
    fn handshake(&self, client_key: [u8; 32]) -> Option<Handshake>;
    /// How many ephemeral key pairs are ready.
    fn key_pairs_ready(&self) -> usize;
}

/// Two Ed25519 keys. With one for both jobs, anyone could have a forged handshake signed as a message.
#[derive(Serialize, Deserialize)]
pub struct PublicKeys {
    /// Verifies messages.
    pub signing: [u8; 32],
    /// Verifies handshakes.
    pub handshake: [u8; 32],
}

/// A signature with the key that verifies it, since the next enclave will have another.
#[derive(Serialize, Deserialize)]
pub struct Signed {
    /// An Ed25519 public key.
    pub public_key: [u8; 32],
    /// 64 bytes.
    pub signature: Vec<u8>,
}

/// The enclave's half of a key agreement.
#[derive(Serialize, Deserialize)]
pub struct Handshake {
    /// An X25519 key that is used for this handshake alone.
    pub ephemeral_key: [u8; 32],
    /// The handshake key's signature of the transcript.
    pub transcript: Signed,
    /// The SHA-256 of the transcript and then the secret, which shows that both sides have the same one.
    pub confirmation: [u8; 32],
}

/// A secret Ed25519 key.
pub struct Key(SigningKey);

impl Key {
    /// A new, random key.
    pub fn generate() -> Self {
        Self(SigningKey::from_bytes(&random()))
    }

    /// Signs `message`.
    pub fn sign(&self, message: &[u8]) -> Signed {
        Signed { public_key: self.public(), signature: self.0.sign(message).to_bytes().into() }
    }

    fn public(&self) -> [u8; 32] {
        self.0.verifying_key().to_bytes()
    }
}

/// The part of a handshake that does not depend on the client.
struct KeyPair(StaticSecret, PublicKey);

impl KeyPair {
    fn generate() -> Self {
        let secret = StaticSecret::from(*random());
        let public = PublicKey::from(&secret);
        Self(secret, public)
    }
}

impl Zeroize for KeyPair {
    fn zeroize(&mut self) {
        // A secret wipes itself when it is dropped.
        self.0 = [0; 32].into();
    }
}

fn random() -> Zeroizing<[u8; 32]> {
    let mut bytes = Zeroizing::new([0; 32]);
    getrandom::fill(&mut *bytes).expect("an enclave with no randomness must not make keys");
    bytes
}

/// The enclave's state.
pub struct Keys {
    signing: Key,
    handshake: Key,
    ephemeral: Stock<KeyPair>,
    host: QuotesProxy,
}

impl Keys {
    /// Unseals or makes the keys, and has idle workers make ephemeral key pairs.
    pub fn open(host: QuotesProxy, state: Option<Vec<u8>>) -> Result<Self, SealError> {
        let [signing, handshake] = match state {
            Some(blob) => match Sealing::new(&host, BoundTo::Signer).unseal(&blob, STATE_LABEL)?.as_chunks() {
                ([signing, handshake], []) => [signing, handshake].map(|key| Key(SigningKey::from_bytes(key))),
                _ => return Err(SealError::Value("it is not two keys".into())),
            },
            None => [Key::generate(), Key::generate()],
        };
        let ephemeral = host.tasks().stock(STOCK, KeyPair::generate);
        Ok(Self { signing, handshake, ephemeral, host })
    }
}

impl Signer for Keys {
    fn sealed_state(&self) -> Result<Vec<u8>, SealError> {
        let keys = Zeroizing::new([&self.signing, &self.handshake].map(|key| key.0.to_bytes()));
        Sealing::new(&self.host, BoundTo::Signer).seal(keys.as_flattened(), STATE_LABEL)
    }

    fn evidence(&self) -> Result<Vec<u8>, EvidenceError> {
        let keys = [self.signing.public(), self.handshake.public()];
        self.host.evidence(keys.as_flattened().try_into().expect("two keys have 64 bytes"))
    }

    fn public_keys(&self) -> PublicKeys {
        PublicKeys { signing: self.signing.public(), handshake: self.handshake.public() }
    }

    fn sign(&self, message: &[u8]) -> Signed {
        self.signing.sign(message)
    }

    fn handshake(&self, client_key: [u8; 32]) -> Option<Handshake> {
        let KeyPair(secret, public) = self.ephemeral.take();
        let shared = secret.diffie_hellman(&client_key.into());
        let transcript = [HANDSHAKE_LABEL, &client_key, public.as_bytes()].concat();
        shared.was_contributory().then(|| Handshake {
            ephemeral_key: public.to_bytes(),
            transcript: self.handshake.sign(&transcript),
            confirmation: Sha256::new().chain_update(&transcript).chain_update(shared.as_bytes()).finalize().into(),
        })
    }

    fn key_pairs_ready(&self) -> usize {
        self.ephemeral.ready()
    }
}

enclave_calls::export!(SignerProxy, Keys::open);
