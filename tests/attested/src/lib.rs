//! An enclave that seals and attests whatever the host asks, as no real one would.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;

use enclave_calls::attestation::*;
use enclave_calls::sealing::{BoundTo, SealError, Sealing};
use serde::{Deserialize, Serialize};

/// A sealed value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Record {
    pub name: String,
    pub key: [u8; 4],
    pub count: u128,
    pub limits: BTreeMap<u16, (i8, f64)>,
    pub role: Role,
    pub nested: Option<Option<u8>>,
}

/// An enum in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Role {
    #[default]
    Guest,
    Owner {
        since: u64,
    },
}

/// A later version of [`Record`].
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Later {
    #[serde(default)]
    pub added: bool,
    pub count: u128,
    pub name: String,
}

/// The library's functions, as calls. A binding is to the code if `by_code` is set, and else to the signer.
#[enclave_calls::ecalls(ocalls = Quotes)]
#[allow(missing_docs)]
pub trait Attested {
    fn seal(&self, by_code: bool, data: &[u8], associated: &[u8]) -> Result<Vec<u8>, SealError>;
    /// It unseals the blob at an odd address too.
    fn unseal(&self, by_code: bool, blob: &[u8], associated: &[u8]) -> Result<Vec<u8>, SealError>;
    /// Seals so many zeros, and returns the blob's length.
    fn seal_zeros(&self, len: usize) -> Result<usize, SealError>;
    /// Seals and unseals a text of so many bytes, and a vector with an eighth as many numbers.
    fn pass_large_values(&self, len: usize) -> Result<(), SealError>;
    fn seal_record(&self, record: Record) -> Result<Vec<u8>, SealError>;
    fn unseal_record(&self, blob: &[u8]) -> Result<Record, SealError>;
    fn unseal_later(&self, blob: &[u8]) -> Result<Later, SealError>;
    fn identity(&self) -> Result<Identity, EvidenceError>;
    fn target(&self) -> Result<Target, EvidenceError>;
    fn report_for(&self, target: Target, data: [u8; 64]) -> Result<Report, EvidenceError>;
    /// The first byte that the report binds.
    fn verify_report(&self, report: Report, code: Measurement, accepted: Vec<Weakness>) -> Result<u8, String>;
    fn evidence(&self, data: [u8; 64]) -> Result<Vec<u8>, EvidenceError>;
}

/// Its state.
pub struct State(pub QuotesProxy);

impl State {
    fn sealing(&self, by_code: bool) -> Sealing {
        Sealing::new(&self.0, if by_code { BoundTo::Code } else { BoundTo::Signer })
    }
}

impl Attested for State {
    fn seal(&self, by_code: bool, data: &[u8], associated: &[u8]) -> Result<Vec<u8>, SealError> {
        self.sealing(by_code).seal(data, associated)
    }

    fn unseal(&self, by_code: bool, blob: &[u8], associated: &[u8]) -> Result<Vec<u8>, SealError> {
        let shifted = [&[0], blob].concat();
        let [first, second] = [blob, &shifted[1..]].map(|blob| self.sealing(by_code).unseal(blob, associated));
        assert_eq!(first, second);
        first.map(|data| data.to_vec())
    }

    fn seal_zeros(&self, len: usize) -> Result<usize, SealError> {
        self.sealing(false).seal(&vec![0; len], b"").map(|blob| blob.len())
    }

    fn pass_large_values(&self, len: usize) -> Result<(), SealError> {
        let sealing = self.sealing(false);
        let text = sealing
            .seal_value(&"x".repeat(len), b"")
            .and_then(|blob| sealing.unseal_value::<String>(&blob, b"").map(drop));
        let blob = sealing.seal_value(&vec![1u64; len / 8], b"")?;
        sealing.unseal_value::<Vec<u64>>(&blob, b"").and(text)
    }

    fn seal_record(&self, record: Record) -> Result<Vec<u8>, SealError> {
        self.sealing(false).seal_value(&record, b"record")
    }

    fn unseal_record(&self, blob: &[u8]) -> Result<Record, SealError> {
        self.sealing(false).unseal_value(blob, b"record")
    }

    fn unseal_later(&self, blob: &[u8]) -> Result<Later, SealError> {
        self.sealing(false).unseal_value(blob, b"record")
    }

    fn identity(&self) -> Result<Identity, EvidenceError> {
        Attestation::new(&self.0).identity()
    }

    fn target(&self) -> Result<Target, EvidenceError> {
        Attestation::new(&self.0).target()
    }

    fn report_for(&self, target: Target, data: [u8; 64]) -> Result<Report, EvidenceError> {
        Attestation::new(&self.0).report_for(&target, &data)
    }

    fn verify_report(&self, report: Report, code: Measurement, accepted: Vec<Weakness>) -> Result<u8, String> {
        let expected = accepted.into_iter().fold(Expected::code(code), Expected::accept);
        let claims = Attestation::new(&self.0).verify_report(&report, &expected);
        claims.map(|claims| claims.data[0]).map_err(|refusal| refusal.to_string())
    }

    fn evidence(&self, data: [u8; 64]) -> Result<Vec<u8>, EvidenceError> {
        self.0.evidence(&data)
    }
}

enclave_calls::export!(AttestedProxy, State);
