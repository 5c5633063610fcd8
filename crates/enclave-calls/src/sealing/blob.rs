//! The parts of an `sgx_sealed_data_t`. The SDK believes its lengths, so they are checked here first.

use alloc::borrow::Cow;

use enclave_calls_core::trusted::processor::*;

use super::{MOST_BYTES, SealError};

/// The SDK cannot seal nothing at all, so such a blob has this as its associated data.
const EMPTY: &[u8] = b"enclave-calls: empty";

pub struct Blob<'a> {
    pub is_by_stand_in: bool,
    pub policy: u16,
    pub data_len: usize,
    pub associated: &'a [u8],
}

/// Whether `associated` is [`EMPTY`] zero or more times. With no data, those are stored with one more, and so stay apart.
fn is_escaped(data_len: usize, associated: &[u8]) -> bool {
    data_len == 0 && associated.chunks(EMPTY.len()).all(|chunk| chunk == EMPTY)
}

/// The associated data that goes into the blob.
pub fn to_store<'a>(data: &[u8], associated: &'a [u8]) -> Cow<'a, [u8]> {
    if is_escaped(data.len(), associated) { [associated, EMPTY].concat().into() } else { associated.into() }
}

impl<'a> Blob<'a> {
    pub fn parse(blob: &'a [u8]) -> Result<Self, SealError> {
        let number =
            |at: usize, len: usize| blob[at..][..len].iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte));
        let (size, key_name) = (blob.len() as u64, blob.get(..2).map(|_| number(0, 2) as u16));
        if key_name.is_some_and(|name| name != SEAL_KEY && name != STAND_IN_KEY) {
            return Err(SealError::NotSealed);
        } else if blob.len() < SEALED_HEADER {
            return Err(SealError::Cut { size, expected: SEALED_HEADER as u64 });
        }
        let (data_len, payload_len) = (number(DATA_LEN_AT, 4), number(PAYLOAD_LEN_AT, 4));
        let expected = (SEALED_HEADER + payload_len) as u64;
        // The tag does not cover the twelve bytes after each length.
        let has_zeros = [DATA_LEN_AT, PAYLOAD_LEN_AT].iter().all(|at| blob[at + 4..][..12] == [0; 12]);
        if !has_zeros || data_len > payload_len || !(1..=MOST_BYTES + EMPTY.len()).contains(&payload_len) {
            return Err(SealError::Altered);
        } else if size < expected {
            return Err(SealError::Cut { size, expected });
        } else if size > expected {
            return Err(SealError::Extended { size, expected });
        }
        let stored = &blob[SEALED_HEADER + data_len..];
        let associated = stored.strip_suffix(EMPTY).filter(|_| is_escaped(data_len, stored)).unwrap_or(stored);
        let is_by_stand_in = key_name == Some(STAND_IN_KEY);
        Ok(Self { is_by_stand_in, policy: number(POLICY_AT, 2) as u16, data_len, associated })
    }
}
