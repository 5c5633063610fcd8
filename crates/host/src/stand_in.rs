//! The development stand-in for SGX's keys. It has Intel's formats and notices damage, but its keys are no secret.

use aes_gcm::{AeadInOut, Aes128Gcm, KeyInit};
use enclave_calls_core::trusted::processor::*;

/// Where a key request has its random key id. The stand-in's key is the first half of that.
const KEY_ID_AT: usize = 40;
/// A report ends with a key id and a tag.
const REPORT_TAG_AT: usize = 416;
const UNEXPECTED: Status = 1;

/// What `jail` and `in_process` have in place of SGX, if the launch asks for it.
pub struct StandIn;

fn cipher(blob: &[u8]) -> Aes128Gcm {
    Aes128Gcm::new_from_slice(&blob[KEY_ID_AT..][..16]).expect("the length is right")
}

/// A tag that shows a report to be undamaged, and to be for this target.
fn report_tag(target: &RawTarget, report: &RawReport) -> [u8; 16] {
    let text = [target, &report[..REPORT_TAG_AT]].concat();
    let tag = Aes128Gcm::new(&[0; 16].into()).encrypt_inout_detached(&[0; 12].into(), &text, (&mut [][..]).into());
    tag.expect("it is short").into()
}

impl Processor for StandIn {
    fn is_stand_in(&self) -> bool {
        true
    }

    fn seal(&self, policy: u16, data: &[u8], associated: &[u8], blob: &mut [u8]) -> Result<(), Status> {
        let (header, payload) = blob.split_at_mut(SEALED_HEADER);
        header[..POLICY_AT].copy_from_slice(&STAND_IN_KEY.to_le_bytes());
        header[POLICY_AT..][..2].copy_from_slice(&policy.to_le_bytes());
        getrandom::fill(&mut header[KEY_ID_AT..][..32]).map_err(|_| UNEXPECTED)?;
        header[DATA_LEN_AT..][..4].copy_from_slice(&(data.len() as u32).to_le_bytes());
        header[PAYLOAD_LEN_AT..][..4].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        let (encrypted, plain) = payload.split_at_mut(data.len());
        encrypted.copy_from_slice(data);
        plain.copy_from_slice(associated);
        let covered = [&header[..TAG_AT], associated].concat();
        let tag = cipher(header).encrypt_inout_detached(&[0; 12].into(), &covered, encrypted.into());
        header[TAG_AT..].copy_from_slice(&tag.map_err(|_| UNEXPECTED)?);
        Ok(())
    }

    fn unseal(&self, blob: &[u8], data: &mut [u8]) -> Result<(), Status> {
        let (encrypted, associated) = blob[SEALED_HEADER..].split_at(data.len());
        data.copy_from_slice(encrypted);
        let (covered, tag) = ([&blob[..TAG_AT], associated].concat(), &blob[TAG_AT..SEALED_HEADER]);
        let tag = tag.try_into().expect("the length is right");
        cipher(blob).decrypt_inout_detached(&[0; 12].into(), &covered, data.into(), tag).map_err(|_| MAC_MISMATCH)
    }

    fn target(&self) -> Result<RawTarget, Status> {
        Ok([0; _])
    }

    /// Its measurement and its signer are all zeros.
    fn report(&self, target: &RawTarget, data: &[u8; 64]) -> Result<RawReport, Status> {
        let mut report = [0; _];
        report[..16].copy_from_slice(&SIMULATED_CPUSVNS[0].to_be_bytes());
        report[320..384].copy_from_slice(data);
        let tag = report_tag(target, &report);
        report[REPORT_TAG_AT..].copy_from_slice(&tag);
        Ok(report)
    }

    fn verify_report(&self, report: &RawReport) -> Result<(), Status> {
        (report[REPORT_TAG_AT..] == report_tag(&self.target()?, report)).then_some(()).ok_or(MAC_MISMATCH)
    }
}
