//! `cargo enclave verify`, and its options for other programs that check evidence.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use enclave_calls::attestation::{Claims, Collateral, Expected, Measurement, Refusal, Verifier, Weakness};
use jiff::Timestamp;

/// Collateral has some tens of kilobytes, and evidence less.
const MOST_FILE_BYTES: u64 = 4 << 20;

/// The enclave that evidence has to be from.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Expectation {
    /// The enclave's code. Repeat it to allow several builds.
    #[arg(long, value_name = "HEX")]
    pub mrenclave: Vec<Measurement>,
    /// Its signer. Without --mrenclave, this needs --product-id.
    #[arg(long, value_name = "HEX")]
    pub mrsigner: Option<Measurement>,
    /// Its product id.
    #[arg(long, value_name = "NUMBER")]
    pub product_id: Option<u16>,
    /// The lowest security version that it may have.
    #[arg(long, value_name = "NUMBER")]
    pub security_version: Option<u16>,
    /// A weakness that is otherwise refused: Debuggable, Simulated, ExpiredCollateral, or one of Intel's statuses, such
    /// as SWHardeningNeeded. Repeat it for several.
    #[arg(long, value_name = "STATUS", value_delimiter = ',')]
    pub accept: Vec<Weakness>,
}

impl Expectation {
    /// `None` if no option is given.
    pub fn expected(&self) -> Result<Option<Expected>> {
        let Self { mrenclave, mrsigner, product_id, security_version, accept } = self;
        let expected = match (mrenclave.first(), mrsigner, product_id) {
            (Some(first), ..) => Expected::code(*first),
            (None, Some(signer), Some(id)) => Expected::signer(*signer, *id),
            (None, None, None) if security_version.is_none() && accept.is_empty() => return Ok(None),
            _ => anyhow::bail!("name the enclave with --mrenclave, or with both --mrsigner and --product-id"),
        };
        let expected = mrenclave.iter().copied().fold(expected, Expected::or_code);
        let expected = mrsigner.iter().copied().fold(expected, Expected::signed_by);
        let expected = product_id.iter().copied().fold(expected, Expected::product_id);
        let expected = accept.iter().copied().fold(expected, Expected::accept);
        Ok(Some(expected.security_version(security_version.unwrap_or(0))))
    }
}

/// What a quote is checked against.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Authority {
    /// Intel's collateral for the enclave's platform, as JSON. Repeat it for several kinds of platform.
    #[arg(long, value_name = "FILE")]
    pub collateral: Vec<PathBuf>,
    /// A certificate in DER to trust in place of Intel's root, for tests.
    #[arg(long, value_name = "FILE")]
    pub test_root: Option<PathBuf>,
}

impl Authority {
    /// Reads the files.
    pub fn verifier(&self) -> Result<Verifier> {
        let certificate = |path: &Path| {
            // DER starts with the tag of a sequence, and a length of two bytes.
            let bytes = read(path)?;
            ensure!(
                bytes.starts_with(&[0x30, 0x82]),
                "{path:?} is not a certificate in DER; `openssl x509 -outform der` makes one"
            );
            Ok(bytes)
        };
        let root = self.test_root.as_deref().map(certificate).transpose()?;
        self.collateral.iter().try_fold(root.into_iter().fold(Verifier::new(), Verifier::root), |verifier, path| {
            let collateral = Collateral::from_json(&text(&read(path)?)).map_err(|refusal| match refusal {
                Refusal::Unproven(cause) => anyhow::anyhow!("{path:?}: {cause}"),
                other => other.into(),
            })?;
            Ok(verifier.collateral(collateral))
        })
    }
}

/// One check of a quote.
#[derive(Clone, Debug, clap::Args)]
pub struct Verify {
    /// The quote or the simulated evidence, as it is or in hexadecimal.
    pub quote: PathBuf,
    /// Who it has to be from.
    #[command(flatten)]
    pub expectation: Expectation,
    /// The bytes that it has to bind, in hexadecimal. Fewer than 64 are followed by zeros.
    #[arg(long, value_name = "HEX", value_parser = report_data)]
    pub data: Option<[u8; 64]>,
    /// What it is checked against.
    #[command(flatten)]
    pub authority: Authority,
    /// Gives the verdict for this time, such as 2025-07-01 or 2025-07-01T12:00:00Z. Default: now.
    #[arg(long, value_name = "DATE", value_parser = time)]
    pub at: Option<SystemTime>,
}

impl Verify {
    /// The verdict, or why there is none.
    pub fn run(&self) -> Result<Result<Claims, Refusal>> {
        let expected = self.expectation.expected()?.context("name the enclave with --mrenclave or --mrsigner")?;
        let expected = self.data.into_iter().fold(expected, Expected::data);
        let verifier = self.at.into_iter().fold(self.authority.verifier()?, Verifier::at);
        let bytes = read(&self.quote)?;
        let digits = String::from_iter(text(&bytes).split_whitespace());
        // Evidence as it is has zeros in it.
        let evidence = if digits.contains('\0') { Ok(bytes) } else { hex::decode(digits) };
        let advice = || format!("{:?} is neither evidence nor only its hexadecimal digits", self.quote);
        Ok(verifier.verify(&evidence.ok().with_context(advice)?, &expected))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {path:?}"))? as u64;
    ensure!(size <= MOST_FILE_BYTES, "{path:?} is over the limit of {MOST_FILE_BYTES} bytes");
    ensure!(size > 0, "{path:?} is empty");
    Ok(bytes)
}

fn text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into()
}

fn report_data(digits: &str) -> Result<[u8; 64]> {
    let bytes = hex::decode(digits.trim()).ok().context("it has to be pairs of hexadecimal digits")?;
    ensure!((1..=64).contains(&bytes.len()), "it has {} bytes, and may have from 1 to 64", bytes.len());
    Ok(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)))
}

/// A date alone is its first moment in UTC.
fn time(text: &str) -> Result<SystemTime> {
    let time = text.parse::<Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse());
    Ok(time.ok().context("write it as 2025-07-01, or with a time and an offset as 2025-07-01T12:00:00Z")?.try_into()?)
}
