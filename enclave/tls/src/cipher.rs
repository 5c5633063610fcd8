//! Opens the records that one key protects.

use alloc::boxed::Box;
use alloc::vec::Vec;

use aes_gcm::aead::inout::InOutBuf;
use aes_gcm::{AeadInOut, Aes128Gcm, Aes256Gcm, KeyInit};
use chacha20poly1305::ChaCha20Poly1305;

use crate::Fault;
use crate::schedule::{Algorithm, Material, Suite};

pub(crate) const HEADER_BYTES: usize = 5;

pub(crate) struct Cipher {
    pub suite: Suite,
    material: Material,
    sequence: u64,
    /// It is many times larger than the key, so an idle connection does without it.
    expanded: Option<Expanded>,
}

enum Expanded {
    Aes128Gcm(Box<Aes128Gcm>),
    Aes256Gcm(Box<Aes256Gcm>),
    ChaCha20Poly1305(Box<ChaCha20Poly1305>),
}

impl Cipher {
    pub(crate) fn new(suite: Suite, material: Material) -> Self {
        Self { suite, material, sequence: 0, expanded: None }
    }

    pub(crate) fn rest(&mut self) {
        self.expanded = None;
    }

    /// The content type and the plaintext of the next record, at the start of `scratch`. After an error it still
    /// expects that record.
    pub(crate) fn open<'a>(&mut self, record: &[u8], scratch: &'a mut Vec<u8>) -> Result<(u8, &'a [u8]), Fault> {
        let (header, body) = record.split_at(HEADER_BYTES);
        let (explicit, body) = body.split_at_checked(self.suite.explicit_nonce_length()).ok_or(Fault::Malformed)?;
        let (sealed, tag) = body.split_last_chunk::<16>().ok_or(Fault::Malformed)?;
        let (sequence, mut nonce) = (self.sequence.to_be_bytes(), self.material.iv);
        let varying = if explicit.is_empty() { &sequence } else { explicit };
        nonce[4..].iter_mut().zip(varying).for_each(|(byte, other)| *byte ^= other);

        let mut tls12_header = [0; 13];
        tls12_header[..8].copy_from_slice(&sequence);
        tls12_header[8..11].copy_from_slice(&header[..3]);
        tls12_header[11..].copy_from_slice(&(sealed.len() as u16).to_be_bytes());
        let associated = if self.suite.is_tls13 { header } else { &tls12_header };

        scratch.resize(scratch.len().max(sealed.len()), 0);
        let plain = &mut scratch[..sealed.len()];
        let buffer = InOutBuf::new(sealed, plain).expect("the lengths are equal");
        let (nonce, tag) = (&nonce.into(), tag.into());
        match self.expanded.get_or_insert_with(|| Expanded::new(self.suite, &self.material)) {
            Expanded::Aes128Gcm(aead) => aead.decrypt_inout_detached(nonce, associated, buffer, tag),
            Expanded::Aes256Gcm(aead) => aead.decrypt_inout_detached(nonce, associated, buffer, tag),
            Expanded::ChaCha20Poly1305(aead) => aead.decrypt_inout_detached(nonce, associated, buffer, tag),
        }
        .map_err(|_| Fault::BadTag)?;
        self.sequence += 1;
        if !self.suite.is_tls13 {
            return Ok((header[0], plain));
        }
        // The true type is the last byte before the padding.
        let length = plain.iter().rposition(|&byte| byte != 0).ok_or(Fault::Malformed)?;
        Ok((plain[length], &plain[..length]))
    }
}

impl Expanded {
    fn new(suite: Suite, material: &Material) -> Self {
        fn keyed<A: KeyInit>(key: &[u8]) -> Box<A> {
            Box::new(A::new_from_slice(key).expect("the suite gave the key's length"))
        }
        let key = &material.key[..suite.key_length()];
        match suite.algorithm {
            Algorithm::Aes128Gcm => Self::Aes128Gcm(keyed(key)),
            Algorithm::Aes256Gcm => Self::Aes256Gcm(keyed(key)),
            Algorithm::ChaCha20Poly1305 => Self::ChaCha20Poly1305(keyed(key)),
        }
    }
}
