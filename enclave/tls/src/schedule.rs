//! Cipher suites, and the keys that they derive from a secret.

use hkdf::Hkdf;
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use sha2::{Sha256, Sha384};

use crate::Fault;
use crate::keylog::{Random, Secret};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Aes128Gcm,
    Aes256Gcm,
    ChaCha20Poly1305,
}

/// A version and a cipher suite. Each supported suite hashes with SHA-384 if it has AES-256, and else with SHA-256.
#[derive(Clone, Copy)]
pub(crate) struct Suite {
    pub is_tls13: bool,
    pub algorithm: Algorithm,
}

/// What protects one direction's records. Both parts are padded with zeros.
#[derive(Clone, Copy, Default)]
pub(crate) struct Material {
    pub key: [u8; 32],
    pub iv: [u8; 12],
}

impl Suite {
    pub(crate) fn new(version: u16, id: u16) -> Result<Self, Fault> {
        let is_tls13 = match version {
            0x303 => false,
            0x304 => true,
            _ => return Err(Fault::Version(version)),
        };
        // The numbers are IANA's. How a suite exchanges keys does not matter here.
        let algorithm = match id {
            0x9c | 0x9e | 0xa0 | 0xa2 | 0xa4 | 0xa6 | 0xa8 | 0xaa | 0xac | 0x1301 | 0xc02b | 0xc02d | 0xc02f
            | 0xc031 | 0xc0b0 | 0xd001 => Algorithm::Aes128Gcm,
            0x9d | 0x9f | 0xa1 | 0xa3 | 0xa5 | 0xa7 | 0xa9 | 0xab | 0xad | 0x1302 | 0xc02c | 0xc02e | 0xc030
            | 0xc032 | 0xc0b1 | 0xd002 => Algorithm::Aes256Gcm,
            0x1303 | 0xcca8..=0xccae => Algorithm::ChaCha20Poly1305,
            _ => return Err(Fault::Suite(id)),
        };
        Ok(Self { is_tls13, algorithm })
    }

    /// The TLS 1.3 suites whose secrets are as long as this one.
    pub(crate) fn fitting(secret: &Secret) -> impl Iterator<Item = Self> {
        let algorithms: &[Algorithm] = match secret.len() {
            32 => &[Algorithm::Aes128Gcm, Algorithm::ChaCha20Poly1305],
            _ => &[Algorithm::Aes256Gcm],
        };
        algorithms.iter().map(|&algorithm| Self { is_tls13: true, algorithm })
    }

    pub(crate) fn key_length(self) -> usize {
        match self.algorithm {
            Algorithm::Aes128Gcm => 16,
            Algorithm::Aes256Gcm | Algorithm::ChaCha20Poly1305 => 32,
        }
    }

    /// How much of the nonce each record carries (RFC 5288, section 3).
    pub(crate) fn explicit_nonce_length(self) -> usize {
        if self.is_tls13 || self.algorithm == Algorithm::ChaCha20Poly1305 { 0 } else { 8 }
    }

    /// RFC 5246, section 6.3.
    pub(crate) fn tls12_material(self, master: &Secret, client: &Random, server: &Random, of_client: bool) -> Material {
        let (mut block, seed) = ([0; 96], [b"key expansion", &server[..], &client[..]].concat());
        match self.algorithm {
            Algorithm::Aes256Gcm => prf::<Sha384>(master, &seed, &mut block),
            _ => prf::<Sha256>(master, &seed, &mut block),
        }
        let (key, iv, turn) = (self.key_length(), 12 - self.explicit_nonce_length(), usize::from(!of_client));
        let mut material = Material::default();
        material.key[..key].copy_from_slice(&block[turn * key..][..key]);
        material.iv[..iv].copy_from_slice(&block[2 * key + turn * iv..][..iv]);
        material
    }

    /// RFC 8446, section 7.3.
    pub(crate) fn tls13_material(self, secret: &Secret) -> Result<Material, Fault> {
        let mut material = Material::default();
        self.expand_label(secret, b"key", &mut material.key[..self.key_length()])?;
        self.expand_label(secret, b"iv", &mut material.iv)?;
        Ok(material)
    }

    /// RFC 8446, section 7.2.
    pub(crate) fn updated(self, secret: &Secret) -> Result<Secret, Fault> {
        Secret::filled(secret.len() > 32, |next| self.expand_label(secret, b"traffic upd", next))
    }

    /// It fails if the secret is too short for the suite, and so cannot be the right one.
    fn expand_label(self, secret: &Secret, label: &[u8], output: &mut [u8]) -> Result<(), Fault> {
        let info = [&[0, output.len() as u8, 6 + label.len() as u8], &b"tls13 "[..], label, &[0]];
        let expanded = match self.algorithm {
            Algorithm::Aes256Gcm => Hkdf::<Sha384>::from_prk(secret).map(|prk| prk.expand_multi_info(&info, output)),
            _ => Hkdf::<Sha256>::from_prk(secret).map(|prk| prk.expand_multi_info(&info, output)),
        };
        expanded.ok().and_then(Result::ok).ok_or(Fault::BadTag)
    }
}

/// `P_hash` of RFC 5246, section 5.
fn prf<H: EagerHash>(secret: &[u8], seed: &[u8], output: &mut [u8]) {
    let keyed = Hmac::<H>::new_from_slice(secret).expect("HMAC takes a key of any length");
    let mac = |first: &[u8], second: &[u8]| keyed.clone().chain_update(first).chain_update(second).finalize();
    let mut link = mac(seed, &[]).into_bytes();
    for chunk in output.chunks_mut(link.len()) {
        chunk.copy_from_slice(&mac(&link, seed).into_bytes()[..chunk.len()]);
        link = mac(&link, &[]).into_bytes();
    }
}

#[test]
fn the_suites_are_those_of_the_registry() {
    for id in 0..=u16::MAX {
        let name = tls_parser::TlsCipherSuite::from_id(id).map_or("", |suite| suite.name);
        let ends = ["_AES_128_GCM_SHA256", "_AES_256_GCM_SHA384", "_CHACHA20_POLY1305_SHA256"];
        let algorithm = Suite::new(0x303, id).ok().map(|suite| suite.algorithm as usize);
        assert_eq!(algorithm, ends.iter().position(|end| name.ends_with(end)), "{id:#x} {name}");
    }
}
