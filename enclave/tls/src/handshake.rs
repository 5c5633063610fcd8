//! Handshake messages, and what the two hellos settle.

use alloc::vec::Vec;

use tls_parser::{parse_tls_extensions, parse_tls_handshake_client_hello, parse_tls_handshake_server_hello};
use tls_parser::{TlsExtension, TlsHandshakeType};

use crate::keylog::Random;
use crate::schedule::Suite;
use crate::Fault;

const HEADER_BYTES: usize = 4;
/// The lengths of a hello's own fields allow no more.
const MOST_HELLO_BYTES: usize = 132 * 1024;
/// How the random value of a HelloRetryRequest starts (RFC 8446, section 4.1.3).
const RETRY: [u8; 16] = *b"\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91";

/// Cuts one direction's handshake records into messages. Only the bodies of hellos are kept.
#[derive(Default)]
pub(crate) struct Messages {
    partial: Vec<u8>,
    skipped: u32,
}

impl Messages {
    /// Takes from `bytes` up to the end of a message, and returns its type and what was kept of its body.
    pub(crate) fn next(&mut self, bytes: &mut &[u8]) -> Result<Option<(TlsHandshakeType, Vec<u8>)>, Fault> {
        self.partial.extend(take(bytes, HEADER_BYTES.saturating_sub(self.partial.len())));
        let Some(&[kind, high, middle, low]) = self.partial.first_chunk() else { return Ok(None) };
        let (kind, length) = (TlsHandshakeType(kind), u32::from_be_bytes([0, high, middle, low]) as usize);
        let missing = length + HEADER_BYTES - self.partial.len() - self.skipped as usize;
        let taken = take(bytes, missing);
        match kind {
            TlsHandshakeType::ClientHello | TlsHandshakeType::ServerHello if length > MOST_HELLO_BYTES => {
                return Err(Fault::Malformed)
            }
            TlsHandshakeType::ClientHello | TlsHandshakeType::ServerHello => self.partial.extend(taken),
            _ => self.skipped += taken.len() as u32,
        }
        Ok((taken.len() == missing).then(|| (kind, core::mem::take(self).partial.split_off(HEADER_BYTES))))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.partial.capacity()
    }
}

/// Splits off the first `most` bytes, or all that there are.
pub(crate) fn take<'a>(bytes: &mut &'a [u8], most: usize) -> &'a [u8] {
    let taken;
    (taken, *bytes) = bytes.split_at(most.min(bytes.len()));
    taken
}

/// What the latest hellos said. A renegotiation replaces it.
#[derive(Default)]
pub(crate) struct Hellos {
    pub client: Option<Random>,
    pub server: Option<(Random, Result<Suite, Fault>)>,
    pub offers_early_data: bool,
}

impl Hellos {
    pub(crate) fn read_client(&mut self, body: &[u8]) -> Result<(), Fault> {
        let (_, hello) = parse_tls_handshake_client_hello(body).map_err(|_| Fault::Malformed)?;
        self.client = hello.random.try_into().ok();
        self.offers_early_data |= extensions(hello.ext).any(|each| matches!(each, TlsExtension::EarlyData(_)));
        Ok(())
    }

    pub(crate) fn read_server(&mut self, body: &[u8]) -> Result<(), Fault> {
        let (_, hello) = parse_tls_handshake_server_hello(body).map_err(|_| Fault::Malformed)?;
        let chosen = extensions(hello.ext).find_map(|extension| match extension {
            TlsExtension::SupportedVersions(versions) => versions.first().copied(),
            _ => None,
        });
        let suite = match hello.compression.0 {
            0 => Suite::new(chosen.unwrap_or(hello.version).0, hello.cipher.0),
            _ => Err(Fault::Compressed),
        };
        if !hello.random.starts_with(&RETRY) {
            self.server = hello.random.try_into().ok().map(|random| (random, suite));
        }
        Ok(())
    }
}

fn extensions(bytes: Option<&[u8]>) -> impl Iterator<Item = TlsExtension<'_>> {
    bytes.and_then(|bytes| parse_tls_extensions(bytes).ok()).into_iter().flat_map(|(_, extensions)| extensions)
}
