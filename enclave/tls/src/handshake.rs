//! Handshake messages, and what the two hellos settle.

use alloc::vec::Vec;

use crate::Fault;
use crate::keylog::Random;
use crate::schedule::Suite;

pub(crate) const CLIENT_HELLO: u8 = 1;
pub(crate) const SERVER_HELLO: u8 = 2;
pub(crate) const FINISHED: u8 = 20;
pub(crate) const KEY_UPDATE: u8 = 24;
const EARLY_DATA: [u8; 2] = [0, 42];
const SUPPORTED_VERSIONS: [u8; 2] = [0, 43];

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
    pub(crate) fn next(&mut self, bytes: &mut &[u8]) -> Result<Option<(u8, Vec<u8>)>, Fault> {
        self.partial.extend(take(bytes, HEADER_BYTES.saturating_sub(self.partial.len())));
        let Some(&[kind, high, middle, low]) = self.partial.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        let missing = length + HEADER_BYTES - self.partial.len() - self.skipped as usize;
        let taken = take(bytes, missing);
        match kind {
            CLIENT_HELLO | SERVER_HELLO if length > MOST_HELLO_BYTES => return Err(Fault::Malformed),
            CLIENT_HELLO | SERVER_HELLO => self.partial.extend(taken),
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
    /// RFC 8446, section 4.1.2.
    pub(crate) fn read_client(&mut self, body: &[u8]) -> Result<(), Fault> {
        let mut fields = Fields(body);
        let (_version, random) = (fields.array::<2>()?, fields.array()?);
        let (_session, _suites, _compressions) = (fields.vector::<1>()?, fields.vector::<2>()?, fields.vector::<1>()?);
        self.offers_early_data |= fields.extension(EARLY_DATA)?.is_some();
        self.client = Some(random);
        Ok(())
    }

    /// RFC 8446, section 4.1.3.
    pub(crate) fn read_server(&mut self, body: &[u8]) -> Result<(), Fault> {
        let mut fields = Fields(body);
        let (version, random, _session) = (fields.array()?, fields.array()?, fields.vector::<1>()?);
        let (suite, compression) = (fields.array()?, fields.array()?);
        let version = fields.extension(SUPPORTED_VERSIONS)?.map_or(Ok(version), |mut chosen| chosen.array())?;
        let suite = match compression {
            [0] => Suite::new(u16::from_be_bytes(version), u16::from_be_bytes(suite)),
            _ => Err(Fault::Compressed),
        };
        if !random.starts_with(&RETRY) {
            self.server = Some((random, suite));
        }
        Ok(())
    }
}

/// What is left of a hello.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        take(&mut self.0, N).try_into().map_err(|_| Fault::Malformed)
    }

    /// Bytes that follow their length, which has `N` bytes.
    fn vector<const N: usize>(&mut self) -> Result<Self, Fault> {
        let length = self.array::<N>()?.into_iter().fold(0, |length, byte| length << 8 | usize::from(byte));
        self.0.split_off(..length).map(Self).ok_or(Fault::Malformed)
    }

    /// Looks through the extensions, which come last and which TLS 1.2 may leave out.
    fn extension(mut self, wanted: [u8; 2]) -> Result<Option<Self>, Fault> {
        let mut list = if self.0.is_empty() { self } else { self.vector::<2>()? };
        while !list.0.is_empty() {
            let (kind, data) = (list.array()?, list.vector::<2>()?);
            if kind == wanted {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}
