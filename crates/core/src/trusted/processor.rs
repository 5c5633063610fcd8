//! What sealing and attestation need of SGX, in the terms of Intel's SDK.

/// `sgx_report_t`.
pub type RawReport = [u8; 432];
/// `sgx_target_info_t`.
pub type RawTarget = [u8; 512];
/// An `sgx_status_t` other than success.
pub type Status = u32;

/// The size of `sgx_sealed_data_t`. The encrypted data follows it, and then the associated data.
pub const SEALED_HEADER: usize = 560;
/// Where that has its key policy, the length of the encrypted data, the length of both parts, and the tag.
pub const POLICY_AT: usize = 2;
#[allow(missing_docs)]
pub const DATA_LEN_AT: usize = 512;
#[allow(missing_docs)]
pub const PAYLOAD_LEN_AT: usize = 528;
#[allow(missing_docs)]
pub const TAG_AT: usize = 544;
/// The key name of a blob that SGX has sealed, and of one that the stand-in has.
pub const SEAL_KEY: u16 = 4;
#[allow(missing_docs)]
pub const STAND_IN_KEY: u16 = 0x4453;
/// The statuses that say why a blob or a report is refused.
pub const MAC_MISMATCH: Status = 0x3001;
#[allow(missing_docs)]
pub const INVALID_CPUSVN: Status = 0x3003;
#[allow(missing_docs)]
pub const INVALID_ISVSVN: Status = 0x3004;

/// The three values of CPUSVN that Intel's simulator can report (`cpusvn_util.h`). The stand-in reports the first.
pub const SIMULATED_CPUSVNS: [u128; 3] = [
    0x4820_f337_6ae6_b2f2_034d_3b7a_4b48_a778,
    0x5339_ae8c_93ae_8f3c_e432_db92_4d0f_0733,
    0x64ea_4f3f_a003_0c36_383c_322d_4f3a_8d4f,
];

/// The SDK, or the development stand-in.
pub trait Processor: Sync {
    /// Whether it is the stand-in.
    fn is_stand_in(&self) -> bool;

    /// Fills `blob`, which has room for exactly the header and both parts. They are not both empty.
    fn seal(&self, policy: u16, data: &[u8], associated: &[u8], blob: &mut [u8]) -> Result<(), Status>;

    /// Fills `data`, which is as long as `blob` says. The lengths in that have been checked against its own.
    fn unseal(&self, blob: &[u8], data: &mut [u8]) -> Result<(), Status>;

    /// What another enclave needs to make a report for this one.
    fn target(&self) -> Result<RawTarget, Status>;

    /// This enclave's identity and `data`, under a key that only `target` can derive.
    fn report(&self, target: &RawTarget, data: &[u8; 64]) -> Result<RawReport, Status>;

    /// Succeeds if an enclave on this processor made `report` for this one.
    fn verify_report(&self, report: &RawReport) -> Result<(), Status>;
}
