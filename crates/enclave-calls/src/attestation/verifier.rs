//! Checks a quote, with `dcap-qvl`.

// Only a host builds this, and that needs a current compiler.
#![allow(clippy::incompatible_msrv)]

use std::format;
use std::prelude::rust_2021::*;
use std::time::{SystemTime, UNIX_EPOCH};

use dcap_qvl::QuoteCollateralV3;
use dcap_qvl::quote::Quote;
use dcap_qvl::verify::{QuoteVerifier, VerifiedReport};
use jiff::Timestamp;
use serde::Deserialize;

use super::error::Refusal;
use super::expected::{Expected, Weakness};
use super::identity::{BODY_BYTES, Claims};
use super::quotes::{MOST_EVIDENCE_BYTES, SIMULATED};

/// What Intel publishes about one kind of platform: the status of each patch level, and what is revoked. It is signed,
/// so it can come from anyone, and lasts 30 days.
#[derive(Clone, Debug)]
pub struct Collateral {
    signed: QuoteCollateralV3,
    /// The kind of platform.
    fmspc: String,
    valid_from: Timestamp,
    valid_until: Timestamp,
}

impl Collateral {
    /// Reads the JSON form of `dcap-qvl`'s `QuoteCollateralV3`.
    pub fn from_json(text: &str) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Part {
            issue_date: String,
            next_update: String,
            #[serde(default)]
            fmspc: String,
        }
        let read = || -> Result<Self, Box<dyn std::error::Error>> {
            let signed: QuoteCollateralV3 = serde_json::from_str(text)?;
            let (tcb, qe): (Part, Part) =
                (serde_json::from_str(&signed.tcb_info)?, serde_json::from_str(&signed.qe_identity)?);
            let valid_from = tcb.issue_date.parse::<Timestamp>()?.max(qe.issue_date.parse()?);
            let valid_until = tcb.next_update.parse::<Timestamp>()?.min(qe.next_update.parse()?);
            Ok(Self { signed, fmspc: tcb.fmspc, valid_from, valid_until })
        };
        read().map_err(|error| Refusal::Unproven(format!("the collateral cannot be read: {error}")))
    }
}

/// Checks the evidence of a remote enclave. It needs no SGX and no network.
///
/// ```no_run
/// use enclave_calls::attestation::{Collateral, Expected, Verifier};
///
/// let mrenclave = std::fs::read_to_string("mrenclave.txt")?.parse()?;
/// let verifier = Verifier::new().collateral(Collateral::from_json(&std::fs::read_to_string("collateral.json")?)?);
/// let key = verifier.verify(&std::fs::read("quote.bin")?, &Expected::code(mrenclave))?.data;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Verifier {
    collateral: Vec<Collateral>,
    time: Option<SystemTime>,
    root: Option<Vec<u8>>,
}

impl Verifier {
    /// One that trusts Intel's root, goes by the system's clock, and has no collateral yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds collateral. A quote is checked with the newest for its kind of platform.
    pub fn collateral(mut self, collateral: Collateral) -> Self {
        self.collateral.push(collateral);
        self
    }

    /// Gives the verdict for this time, and not for now.
    pub fn at(self, time: SystemTime) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Trusts this certificate, in DER, in place of Intel's root. It is for tests.
    pub fn root(self, certificate: Vec<u8>) -> Self {
        Self { root: Some(certificate), ..self }
    }

    /// What `evidence` says, if it is genuine and from the enclave that is `expected`.
    pub fn verify(&self, evidence: &[u8], expected: &Expected) -> Result<Claims, Refusal> {
        if let Some(body) = evidence.strip_prefix(SIMULATED).filter(|body| body.len() == BODY_BYTES) {
            let mut claims = Claims::of(body);
            claims.identity.is_simulated = true;
            return expected.check(claims, &[]);
        }
        let (verified, mut weaknesses) = self.verify_quote(evidence).map_err(Refusal::Unproven)?;
        if verified.status != "UpToDate" {
            let unknown = |_| Refusal::Unproven(format!("its platform's status is {}", verified.status));
            weaknesses.push(verified.status.parse().map_err(unknown)?);
        }
        let claims = Claims::of(&evidence[SIMULATED.len()..]);
        expected
            .check(Claims { platform: Some(verified.status), advisories: verified.advisory_ids, ..claims }, &weaknesses)
    }

    fn verify_quote(&self, evidence: &[u8]) -> Result<(VerifiedReport, Vec<Weakness>), String> {
        if evidence.len() > MOST_EVIDENCE_BYTES {
            return Err(format!("it is over the limit of {MOST_EVIDENCE_BYTES} bytes"));
        }
        let quote = Quote::parse(evidence).map_err(|_| "it is cut short, or is not a DCAP quote")?;
        if !quote.header.is_sgx() || quote.header.version != 3 {
            return Err("it is not an SGX quote of version 3".into());
        }
        let since_1970 = self.time.unwrap_or_else(SystemTime::now).duration_since(UNIX_EPOCH).unwrap_or_default();
        let now = i64::try_from(since_1970.as_secs()).unwrap_or(i64::MAX);
        let collateral = self.collateral_for(&quote, now)?;

        let verifier = self.root.clone().map_or_else(QuoteVerifier::new_prod, QuoteVerifier::new).allow_debug(true);
        let verify_at = |time: i64| verifier.verify(evidence, &collateral.signed, time as u64);
        let [from, until] = [collateral.valid_from, collateral.valid_until].map(Timestamp::as_second);
        // If it fails now and passes at an earlier time, then only something's expiry is wrong with it.
        let mut refusal = "the collateral was never valid".into();
        for time in [now, until, from].into_iter().filter(|&time| time <= now.min(until)) {
            match verify_at(time) {
                Ok(verified) => {
                    return Ok((verified, Vec::from_iter((time < now).then_some(Weakness::ExpiredCollateral))));
                }
                Err(error) => refusal = format!("it or its collateral is not genuine: {error:#}"),
            }
        }
        Err(refusal)
    }

    fn collateral_for(&self, quote: &Quote, now: i64) -> Result<&Collateral, String> {
        // The quote's own certificate names its platform. One that has none leaves that to the collateral.
        let certificates = dcap_qvl::intel::extract_cert_chain(quote).unwrap_or_default();
        let extension = certificates.first().and_then(|leaf| dcap_qvl::intel::parse_pck_extension(leaf).ok());
        let fmspc = extension.map(|extension| hex::encode_upper(extension.fmspc));
        let fits = |each: &&Collateral| fmspc.as_ref().is_none_or(|fmspc| fmspc.eq_ignore_ascii_case(&each.fmspc));
        let is_issued = |each: &Collateral| each.valid_from.as_second() <= now;
        match self.collateral.iter().filter(fits).max_by_key(|each| (is_issued(each), each.valid_from)) {
            Some(newest) if is_issued(newest) => Ok(newest),
            Some(later) => Err(format!("its collateral is not valid until {}", later.valid_from)),
            None => Err(format!(
                "there is no collateral for its platform, whose FMSPC is {}",
                fmspc.as_deref().unwrap_or("unknown")
            )),
        }
    }
}
