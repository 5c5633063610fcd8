//! Data that only this enclave, on this machine, can open again. The host stores it.
//!
//! ```
//! use enclave_calls::Host;
//! use enclave_calls::sealing::{BoundTo, SealError, Sealing};
//!
//! fn keep(host: &Host) -> Result<(), SealError> {
//!     let sealing = Sealing::new(host, BoundTo::Signer);
//!     let blob = sealing.seal(b"a key", b"user 7")?;
//!     assert_eq!(*sealing.unseal(&blob, b"user 7")?, b"a key");
//!     Ok(())
//! }
//! ```
//!
//! A blob is an `sgx_sealed_data_t`. Nothing shows that it is the latest one: the host can hand back any that was ever
//! sealed with the same associated data.

mod blob;
mod error;
mod value;

use alloc::vec::Vec;

use blob::Blob;
use enclave_calls_core::trusted::Host;
use enclave_calls_core::trusted::processor::{Processor, SEALED_HEADER};
pub use error::SealError;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use zeroize::Zeroizing;

/// The most bytes that the data and the associated data may have together. Intel's AES-GCM counts in an `int`.
pub const MOST_BYTES: usize = i32::MAX as usize - 1024;

/// Which enclaves can open a blob. They also need the same product id, the same or a higher security version, and to
/// be debuggable only if the sealing one was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoundTo {
    /// Those with the same MRENCLAVE. No other build opens it.
    Code = 1,
    /// Those with the same MRSIGNER, and so later versions too.
    Signer = 2,
}

/// Seals and unseals, for the enclave's own code.
#[derive(Clone, Copy)]
pub struct Sealing {
    processor: Option<&'static dyn Processor>,
    bound_to: BoundTo,
}

enclave_calls_core::debug_by_name!(Sealing);

/// `len` zeros, or an error where a failed allocation would end the enclave.
fn zeros(len: usize) -> Result<Vec<u8>, SealError> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| SealError::NoMemory)?;
    bytes.resize(len, 0);
    Ok(bytes)
}

impl Sealing {
    /// Any OCALL proxy serves as `host`.
    ///
    /// Whoever can open a blob could also have made it. So with [`BoundTo::Code`], one that is bound only to the signer
    /// is refused.
    pub fn new(host: &Host, bound_to: BoundTo) -> Self {
        Self { processor: crate::processor::of(host), bound_to }
    }

    /// Encrypts `data`. `associated` says what it is for: it is stored in the clear, and cannot be changed.
    pub fn seal(&self, data: &[u8], associated: &[u8]) -> Result<Vec<u8>, SealError> {
        let (processor, size) = (self.processor.ok_or(SealError::Unsupported)?, data.len() + associated.len());
        if size > MOST_BYTES {
            return Err(SealError::TooLarge { size: size as u64 });
        }
        let associated = blob::to_store(data, associated);
        let mut blob = zeros(SEALED_HEADER + data.len() + associated.len())?;
        processor.seal(self.bound_to as u16, data, &associated, &mut blob).map_err(SealError::of_status)?;
        Ok(blob)
    }

    /// The data of a blob that was sealed with this associated data.
    pub fn unseal(&self, blob: &[u8], associated: &[u8]) -> Result<Zeroizing<Vec<u8>>, SealError> {
        let (processor, parsed) = (self.processor.ok_or(SealError::Unsupported)?, Blob::parse(blob)?);
        match (parsed.is_by_stand_in, processor.is_stand_in()) {
            (true, false) => return Err(SealError::SealedByStandIn),
            (false, true) => return Err(SealError::SealedBySgx),
            _ => {}
        }
        // The host chooses the blob. With neither binding, any enclave on the machine could have sealed it.
        if parsed.policy & (BoundTo::Code as u16 | self.bound_to as u16) == 0 {
            return Err(SealError::WeakerBinding);
        }
        let mut data = Zeroizing::new(zeros(parsed.data_len)?);
        processor.unseal(blob, &mut data).map_err(SealError::of_status)?;
        (parsed.associated == associated).then_some(data).ok_or(SealError::OtherAssociatedData)
    }

    /// Seals `value` as CBOR, which names its fields, so that a later version of its type can read it. A value that
    /// would not come back as it is, such as `Some(None)`, is refused.
    pub fn seal_value<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        associated: &[u8],
    ) -> Result<Vec<u8>, SealError> {
        self.seal(&value::encode(value)?, associated)
    }

    /// The value of a blob from [`Sealing::seal_value`].
    pub fn unseal_value<T: DeserializeOwned>(&self, blob: &[u8], associated: &[u8]) -> Result<T, SealError> {
        value::decode(&self.unseal(blob, associated)?)
    }
}

/// What `blob` claims as its associated data. That is proven only when [`Sealing::unseal`] succeeds with it.
pub fn associated_data(blob: &[u8]) -> Result<&[u8], SealError> {
    Blob::parse(blob).map(|blob| blob.associated)
}
