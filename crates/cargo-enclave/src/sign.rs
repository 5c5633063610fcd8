//! Signs an image with Intel's `sgx_sign`.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::{Config, Image, Sdk, development_key, run};

/// Where MRENCLAVE is in a SIGSTRUCT, and in the data that is signed.
const MEASUREMENT_IN_SIGSTRUCT: Range<usize> = 960..992;
const MEASUREMENT_IN_SIGNING_DATA: Range<usize> = 188..220;
/// MRSIGNER is the SHA-256 of this.
const MODULUS_IN_SIGSTRUCT: Range<usize> = 128..512;

/// Who signs. With nothing set, a development key that is made on first use.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Signing {
    /// Signs with this private key: RSA, 3072 bits, exponent 3, in PEM.
    #[arg(long, conflicts_with = "signing_data")]
    pub key: Option<PathBuf>,
    /// Signs even a hardware image that is not debuggable with the development key, as for a benchmark.
    #[arg(long, conflicts_with_all = ["key", "signing_data"])]
    pub development_key: bool,
    /// Two-step signing. Alone, it writes the data to sign to this file. With --signature, it reads it back.
    #[arg(long)]
    pub signing_data: Option<PathBuf>,
    /// The signature of the signing data: RSA over SHA-256.
    #[arg(long, requires_all = ["signing_data", "public_key"])]
    pub signature: Option<PathBuf>,
    /// The signer's public key, in PEM.
    #[arg(long, requires = "signature")]
    pub public_key: Option<PathBuf>,
}

impl Signing {
    pub(crate) fn is_unspecified(&self) -> bool {
        self.key.is_none() && self.signing_data.is_none() && !self.development_key
    }
}

impl Sdk {
    /// Signs `unsigned`, and writes the result beside it. `development_key` is made if it is needed and missing.
    pub fn sign(
        &self,
        unsigned: &Path,
        config: &Config,
        debuggable: bool,
        signing: &Signing,
        development_key: &Path,
    ) -> Result<Image> {
        let [xml, partial, sigstruct, dump, signed] =
            ["xml", "partial", "sigstruct", "txt", "signed.so"].map(|extension| unsigned.with_extension(extension));
        fs::write(&xml, config.to_xml(debuggable))?;
        let signer = |action: &str, output: &Path| {
            let mut signer = Command::new(self.tool("sgx_sign"));
            signer.arg(action).arg("-enclave").arg(unsigned).arg("-config").arg(&xml).arg("-out").arg(output);
            signer
        };
        match (&signing.signing_data, signing.signature.as_ref().zip(signing.public_key.as_ref())) {
            (Some(data), None) => {
                run(&mut signer("gendata", data))?;
                let measurement = hex::encode(part(data, MEASUREMENT_IN_SIGNING_DATA)?);
                return Ok(Image { path: data.clone(), measurement, signer: None });
            }
            (Some(data), Some((signature, public_key))) => {
                run(signer("catsig", &partial)
                    .arg("-key")
                    .arg(public_key)
                    .arg("-sig")
                    .arg(signature)
                    .arg("-unsigned")
                    .arg(data))?;
            }
            (None, _) => {
                if signing.key.is_none() {
                    development_key::ensure(development_key)?;
                }
                run(signer("sign", &partial).arg("-key").arg(signing.key.as_deref().unwrap_or(development_key)))?;
            }
        }
        // A program that is loading the old image sees all of it or none.
        fs::rename(&partial, &signed)?;
        let mut dumper = Command::new(self.tool("sgx_sign"));
        run(dumper.args(["dump", "-enclave"]).arg(&signed).arg("-dumpfile").arg(dump).arg("-cssfile").arg(&sigstruct))?;
        let signer = Some(hex::encode(Sha256::digest(part(&sigstruct, MODULUS_IN_SIGSTRUCT)?)));
        Ok(Image { measurement: hex::encode(part(&sigstruct, MEASUREMENT_IN_SIGSTRUCT)?), signer, path: signed })
    }
}

fn part(file: &Path, range: Range<usize>) -> Result<Vec<u8>> {
    Ok(fs::read(file)?.get(range).with_context(|| format!("{} is too short", file.display()))?.into())
}
