//! Sealed values: CBOR (RFC 8949) behind its tag for self-described data. This is a stored format.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use ciborium::de::Error;
use enclave_calls_core::error::Failure;
use enclave_calls_core::wire::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use super::{SealError, zeros};

const SELF_DESCRIBED: [u8; 3] = [0xd9, 0xd9, 0xf7];

/// A buffer that grows by doubling needs three times its size while it moves, and the fourth part is scratch space.
const ROOM_TO_GROW: usize = 4;

/// serde's text may quote the value, and an error may go to the host.
fn failure<T>(what: &str, detail: &str) -> SealError {
    let detail = if cfg!(debug_assertions) && !detail.is_empty() { format!(": {detail}") } else { String::new() };
    SealError::Value(format!("`{}` {what}{detail}", core::any::type_name::<T>()))
}

/// Fails unless so many bytes could be allocated now. serde has no way to fail an allocation without ending the enclave.
fn check_room(bytes: usize) -> Result<(), SealError> {
    let mut probe = Vec::<u8>::new();
    let outcome = probe.try_reserve_exact(bytes).map_err(|_| SealError::NoMemory);
    // The compiler would drop an allocation that nothing uses.
    core::hint::black_box(&probe);
    outcome
}

/// The size of `value` in the wire format, which keeps what CBOR merges, and gives each number its full width. Unlike
/// its bytes, that does not depend on the order of a map.
fn exact_size<T: Serialize>(value: &T) -> Result<usize, SealError> {
    let message = Message::own(usize::MAX, value);
    match message.check() {
        Ok(()) => Ok(message.len()),
        Err(Failure::NoMemory { .. }) => Err(SealError::NoMemory),
        Err(other) => Err(failure::<T>("cannot be encoded", &other.to_string())),
    }
}

/// It is read back at once: a value that is found to be lost when it is unsealed is lost for good.
pub fn encode<T: Serialize + DeserializeOwned>(value: &T) -> Result<Zeroizing<Vec<u8>>, SealError> {
    const CHANGED: &str =
        "would not come back as it is, as `Some(None)` or an untagged enum with like variants does not";
    let size = exact_size(value)?;
    // For the encoding, and then for the copy.
    check_room(size.saturating_mul(2 + ROOM_TO_GROW))?;
    let mut bytes = Zeroizing::new(Vec::from(SELF_DESCRIBED));
    ciborium::into_writer(value, &mut *bytes).map_err(|_| failure::<T>("cannot be encoded", ""))?;
    let copy = read::<T>(&bytes[SELF_DESCRIBED.len()..], "cannot be read back from its own CBOR")?;
    (exact_size(&copy)? == size).then_some(bytes).ok_or_else(|| failure::<T>(CHANGED, ""))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, SealError> {
    let raw = || SealError::Value("it holds bytes, and no value".into());
    read(bytes.strip_prefix(&SELF_DESCRIBED).ok_or_else(raw)?, "is not the type that was sealed")
}

/// `mismatch` says what it means if `T` does not take the bytes.
fn read<T: DeserializeOwned>(mut rest: &[u8], mismatch: &str) -> Result<T, SealError> {
    check_room(rest.len().saturating_mul(ROOM_TO_GROW))?;
    // A string that a type only looks at has to fit in here.
    let mut scratch = Zeroizing::new(zeros(rest.len().clamp(64, 1 << 20))?);
    match ciborium::de::from_reader_with_buffer(&mut rest, &mut scratch) {
        Ok(value) if rest.is_empty() => Ok(value),
        Err(Error::RecursionLimitExceeded) => Err(failure::<T>("is nested more than 256 deep", "")),
        Err(Error::Semantic(_, detail)) => Err(failure::<T>(mismatch, &detail)),
        _ => Err(failure::<T>(mismatch, "")),
    }
}
