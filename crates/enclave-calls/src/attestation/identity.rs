//! What evidence says: who the enclave is, and the bytes that it has bound.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use enclave_calls_core::trusted::processor::SIMULATED_CPUSVNS;
use serde::{Deserialize, Serialize};

/// The size of `sgx_report_body_t`, which starts a report and follows a quote's header.
pub(super) const BODY_BYTES: usize = 384;
const DEBUG: u8 = 2;

/// An MRENCLAVE or an MRSIGNER. As text it is 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Measurement(pub [u8; 32]);

/// Who an enclave is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// The hash of its code and layout.
    pub mrenclave: Measurement,
    /// The hash of the key that signed its image.
    pub mrsigner: Measurement,
    /// ISVPRODID.
    pub product_id: u16,
    /// ISVSVN.
    pub security_version: u16,
    /// ISVFAMILYID, which is zero without key separation.
    pub family_id: u128,
    /// ISVEXTPRODID, likewise.
    pub extended_product_id: u128,
    /// Whether its host can read its memory with a debugger.
    pub is_debuggable: bool,
    /// Whether it runs in the simulator or on the development stand-in, and so keeps no secret and proves nothing.
    pub is_simulated: bool,
}

/// What a report or a quote says.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claims {
    /// The enclave that made it.
    pub identity: Identity,
    /// The bytes that it has bound.
    pub data: [u8; 64],
    /// Intel's word for the state of a quote's platform, such as `UpToDate`.
    pub platform: Option<String>,
    /// The ids of Intel's security advisories that apply to that platform.
    pub advisories: Vec<String>,
}

impl Claims {
    /// Reads an `sgx_report_body_t`, which `body` is at least as long as.
    pub(super) fn of(body: &[u8]) -> Self {
        fn field<const N: usize>(body: &[u8], at: usize) -> [u8; N] {
            core::array::from_fn(|index| body[at + index])
        }
        let identity = Identity {
            is_simulated: SIMULATED_CPUSVNS.contains(&u128::from_be_bytes(field(body, 0))),
            extended_product_id: u128::from_le_bytes(field(body, 32)),
            is_debuggable: body[48] & DEBUG != 0,
            mrenclave: Measurement(field(body, 64)),
            mrsigner: Measurement(field(body, 128)),
            product_id: u16::from_le_bytes(field(body, 256)),
            security_version: u16::from_le_bytes(field(body, 258)),
            family_id: u128::from_le_bytes(field(body, 304)),
        };
        Self { identity, data: field(body, 320), platform: None, advisories: Vec::new() }
    }
}

impl fmt::Display for Claims {
    /// A line for each claim.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { identity, data, platform, advisories }, answer) = (self, |is| if is { "yes" } else { "no" });
        let mut line = |name: &str, value: &dyn fmt::Display| writeln!(f, "{name:17} {value}");
        line("MRENCLAVE", &identity.mrenclave)?;
        line("MRSIGNER", &identity.mrsigner)?;
        line("Product id", &identity.product_id)?;
        line("Security version", &identity.security_version)?;
        if (identity.family_id, identity.extended_product_id) != (0, 0) {
            line("Family id", &format_args!("{:032x}", identity.family_id))?;
            line("Extended product", &format_args!("{:032x}", identity.extended_product_id))?;
        }
        line("Debuggable", &answer(identity.is_debuggable))?;
        line("Simulated", &answer(identity.is_simulated))?;
        line("Report data", &hex::encode(data))?;
        platform.iter().try_for_each(|status| line("Platform", status))?;
        if advisories.is_empty() { Ok(()) } else { line("Advisories", &advisories.join(", ")) }
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Measurement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        hex::FromHex::from_hex(text.trim()).map(Self).map_err(|_| match text.trim().chars().count() {
            64 => "a measurement is 64 hexadecimal digits, but this has other characters".into(),
            count => format!("a measurement is 64 hexadecimal digits, but this has {count} characters"),
        })
    }
}
