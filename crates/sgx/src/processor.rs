//! Sealing and reports, by Intel's trusted libraries or Teaclave's. An image that uses neither links none of this.

use alloc::vec::Vec;
use core::mem::transmute;
use core::ptr::{null, null_mut};

use enclave_calls_core::trusted::processor::{Processor, RawReport, RawTarget, SEALED_HEADER, Status};
use sgx_types::*;

/// The SDK that the enclave is linked with.
pub struct Sdk;

fn checked(status: sgx_status_t) -> Result<(), Status> {
    (status == sgx_status_t::SGX_SUCCESS).then_some(()).ok_or(status as Status)
}

/// The SDK takes a null pointer for nothing.
fn start(bytes: &[u8]) -> *const u8 {
    if bytes.is_empty() { null() } else { bytes.as_ptr() }
}

/// Room for `len` bytes that is aligned as the SDK's structs are.
fn aligned(len: usize) -> Result<Vec<u64>, Status> {
    let mut words = Vec::new();
    words.try_reserve_exact(len.div_ceil(8)).map_err(|_| sgx_status_t::SGX_ERROR_OUT_OF_MEMORY as Status)?;
    Ok(words)
}

impl Processor for Sdk {
    fn is_stand_in(&self) -> bool {
        false
    }

    /// The masks, and the policy under key separation, are those of `sgx_seal_data`.
    fn seal(&self, mut policy: u16, data: &[u8], associated: &[u8], blob: &mut [u8]) -> Result<(), Status> {
        // SAFETY: the SDK keeps its own report in a static.
        if unsafe { (*sgx_self_report()).body.attributes.flags } & SGX_FLAGS_KSS != 0 {
            policy |= SGX_KEYPOLICY_CONFIGID | SGX_KEYPOLICY_ISVFAMILYID | SGX_KEYPOLICY_ISVEXTPRODID;
        }
        let (mask, misc) = (sgx_attributes_t { flags: TSEAL_DEFAULT_FLAGSMASK, xfrm: 0 }, TSEAL_DEFAULT_MISCMASK);
        let [data_len, len, blob_len] = [data.len(), associated.len(), blob.len()].map(|len| len as u32);
        let (text, out) = (start(associated), blob.as_mut_ptr().cast());
        // SAFETY: each pointer has at least its length, and the SDK refuses a blob of the wrong size.
        checked(unsafe {
            match data {
                [] => sgx_mac_aadata_ex(policy, mask, misc, len, text, blob_len, out),
                _ => sgx_seal_data_ex(policy, mask, misc, len, text, data_len, data.as_ptr(), blob_len, out),
            }
        })
    }

    fn unseal(&self, blob: &[u8], data: &mut [u8]) -> Result<(), Status> {
        let (mut data_len, mut len) = (data.len() as u32, (blob.len() - SEALED_HEADER - data.len()) as u32);
        let (mut associated, mut copy) = (aligned(len as usize)?, Vec::new());
        let text = if len == 0 { null_mut() } else { associated.as_mut_ptr().cast() };
        let mut sealed = blob.as_ptr().cast::<sgx_sealed_data_t>();
        if sealed as usize % 8 != 0 {
            copy = aligned(blob.len())?;
            // SAFETY: it has that much room.
            unsafe { copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(blob.as_ptr(), blob.len()) };
            sealed = copy.as_ptr().cast();
        }
        // The SDK must not run ahead with lengths that have failed their check.
        enclave_calls_core::boundary::speculation_fence();
        // SAFETY: the blob is as long as its header says, and both outputs have the room that they are said to.
        let status = unsafe {
            match data {
                [] => sgx_unmac_aadata(sealed, text, &mut len),
                _ => sgx_unseal_data(sealed, text, &mut len, data.as_mut_ptr(), &mut data_len),
            }
        };
        drop(copy);
        checked(status)
    }

    fn target(&self) -> Result<RawTarget, Status> {
        let mut target = sgx_target_info_t::default();
        // SAFETY: the pointer is to a live value, which is integers with no padding.
        unsafe { checked(sgx_self_target(&mut target)).map(|()| transmute(target)) }
    }

    fn report(&self, target: &RawTarget, data: &[u8; 64]) -> Result<RawReport, Status> {
        let mut report = sgx_report_t::default();
        // SAFETY: the pointers are to live values, which are integers with no padding.
        unsafe {
            let target = transmute::<RawTarget, sgx_target_info_t>(*target);
            checked(sgx_create_report(&target, &sgx_report_data_t { d: *data }, &mut report))
                .map(|()| transmute(report))
        }
    }

    fn verify_report(&self, report: &RawReport) -> Result<(), Status> {
        // SAFETY: as above.
        unsafe { checked(sgx_verify_report(&transmute::<RawReport, sgx_report_t>(*report))) }
    }
}
