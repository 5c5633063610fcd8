//! Tells this library's images from other files. ECALL 0 of another enclave could do anything with our arguments.

use enclave_calls_core::trusted::IMAGE_MARK;

use super::status::NOT_AN_ENCLAVE;

pub const FOREIGN: &str = "`cargo enclave build` did not make it, or an older one did; build it again, or for an enclave \
    with its own EDL, use `attach!`";

pub fn check(file: &[u8]) -> Result<(), &'static str> {
    if memchr::memmem::find(file, IMAGE_MARK).is_some() {
        return Ok(());
    }
    // The section headers come last in a linked file, and this is their offset.
    let sections = file.get(40..48).and_then(|offset| offset.try_into().ok()).map(usize::from_le_bytes);
    let is_whole = file.starts_with(b"\x7fELF") && sections.is_some_and(|offset| offset < file.len());
    Err(if is_whole { FOREIGN } else { NOT_AN_ENCLAVE })
}
