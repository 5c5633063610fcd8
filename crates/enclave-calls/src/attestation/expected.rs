//! The identity that evidence has to show.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error::Refusal;
use super::identity::{Claims, Measurement};

/// What makes genuine evidence worth less. Each is refused unless it is accepted by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Weakness {
    /// The host can read and change the enclave's memory.
    Debuggable,
    /// There is no SGX. Anyone can make such evidence, of any identity.
    Simulated,
    /// Intel may since have found the platform to be vulnerable, or revoked its key.
    ExpiredCollateral,
    /// The platform is safe only for an enclave that has the mitigations which its advisories name.
    SWHardeningNeeded,
    /// The platform's firmware settings need a change.
    ConfigurationNeeded,
    /// Both of the last two.
    ConfigurationAndSWHardeningNeeded,
    /// The platform's microcode or Intel's enclaves need an update.
    OutOfDate,
    /// That, and a change of its settings.
    OutOfDateConfigurationNeeded,
}

impl Weakness {
    const ALL: [Self; 8] = [
        Self::Debuggable,
        Self::Simulated,
        Self::ExpiredCollateral,
        Self::SWHardeningNeeded,
        Self::ConfigurationNeeded,
        Self::ConfigurationAndSWHardeningNeeded,
        Self::OutOfDate,
        Self::OutOfDateConfigurationNeeded,
    ];
}

impl fmt::Display for Weakness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromStr for Weakness {
    type Err = String;

    /// A variant's name, in any case and with any hyphens.
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, names) = (text.trim().replace(['-', '_'], ""), Self::ALL.map(|each| each.to_string()));
        let index = names.iter().position(|each| each.eq_ignore_ascii_case(&name));
        index.map(|index| Self::ALL[index]).ok_or_else(|| format!("it has to be one of {}", names.join(", ")))
    }
}

/// Which enclave evidence has to be from, and which weaknesses it may have.
///
/// ```
/// use enclave_calls::attestation::{Expected, Measurement, Weakness};
///
/// let (build, ours) = (Measurement([1; 32]), Measurement([2; 32]));
/// let one_build = Expected::code(build).signed_by(ours);
/// let any_from_version_3 = Expected::signer(ours, 7).security_version(3).accept(Weakness::SWHardeningNeeded);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Expected {
    /// Any of these, or if there is none, any code of the signer.
    code: Vec<Measurement>,
    signer: Option<Measurement>,
    product_id: Option<u16>,
    least_version: u16,
    data: Option<[u8; 64]>,
    accepted: Vec<Weakness>,
}

impl Expected {
    const ANY: Self =
        Self { code: Vec::new(), signer: None, product_id: None, least_version: 0, data: None, accepted: Vec::new() };

    /// This code, whoever signed it. If it unseals what is bound to its signer, add [`Expected::signed_by`]: another
    /// signer could give it a state of their own making.
    pub fn code(mrenclave: Measurement) -> Self {
        Self::ANY.or_code(mrenclave)
    }

    /// Any code that this signer has signed as this product.
    pub fn signer(mrsigner: Measurement, product_id: u16) -> Self {
        Self::ANY.signed_by(mrsigner).product_id(product_id)
    }

    /// Lists one more MRENCLAVE. Once any is listed, the enclave's has to be.
    pub fn or_code(mut self, mrenclave: Measurement) -> Self {
        self.code.push(mrenclave);
        self
    }

    /// It has to have this MRSIGNER too.
    pub fn signed_by(self, mrsigner: Measurement) -> Self {
        Self { signer: Some(mrsigner), ..self }
    }

    /// It has to have this product id too.
    pub fn product_id(self, product_id: u16) -> Self {
        Self { product_id: Some(product_id), ..self }
    }

    /// It has to have this security version, or a higher one.
    pub fn security_version(self, least_version: u16) -> Self {
        Self { least_version, ..self }
    }

    /// It has to have bound these bytes. Without this, take them from the [`Claims`].
    pub fn data(self, data: [u8; 64]) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Evidence may have this weakness.
    pub fn accept(mut self, weakness: Weakness) -> Self {
        self.accepted.push(weakness);
        self
    }

    /// For genuine evidence, with the weaknesses of its `platform`.
    pub(super) fn check(&self, claims: Claims, platform: &[Weakness]) -> Result<Claims, Refusal> {
        let (identity, mut reasons) = (&claims.identity, Vec::new());
        if !self.code.is_empty() && !self.code.contains(&identity.mrenclave) {
            reasons.push(format!("its MRENCLAVE is {}, which is not expected", identity.mrenclave));
        }
        if self.signer.is_some_and(|signer| signer != identity.mrsigner) {
            reasons.push(format!("its MRSIGNER is {}, which is not expected", identity.mrsigner));
        }
        if let Some(id) = self.product_id.filter(|&id| id != identity.product_id) {
            reasons.push(format!("its product id is {}, and not {id}", identity.product_id));
        }
        if identity.security_version < self.least_version {
            reasons
                .push(format!("its security version is {}, below {}", identity.security_version, self.least_version));
        }
        if self.data.is_some_and(|data| data != claims.data) {
            reasons.push("it binds other data".into());
        }
        let own = [(identity.is_debuggable, Weakness::Debuggable), (identity.is_simulated, Weakness::Simulated)];
        let all = own.into_iter().filter_map(|(has, weakness)| has.then_some(weakness)).chain(platform.iter().copied());
        let weaknesses = Vec::from_iter(all.filter(|weakness| !self.accepted.contains(weakness)));
        match (reasons.is_empty(), weaknesses.is_empty()) {
            (true, true) => Ok(claims),
            (true, false) => Err(Refusal::Weak { claims: claims.into(), weaknesses }),
            (false, _) => Err(Refusal::Unexpected { claims: claims.into(), reason: reasons.join("; ") }),
        }
    }
}
