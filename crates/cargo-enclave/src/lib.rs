//! Builds an SGX image from a `no_std` crate that uses `enclave-calls`. This is `cargo enclave` as a library, for
//! build scripts and tests.

#![forbid(unsafe_code)]

mod compile;
mod config;
mod development_key;
mod doctor;
mod scan;
mod sdk;
mod sign;
#[cfg(feature = "verify")]
pub mod verify;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
pub use config::Config;
pub use development_key::DEVELOPMENT_KEY;
pub use doctor::doctor;
pub use sdk::Sdk;
pub use sign::Signing;

/// What an image is linked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Intel's simulator, which keeps no secret from the host.
    Simulation,
    /// A processor with SGX.
    Hardware,
}

/// One build.
#[derive(Clone, Debug, clap::Args)]
pub struct Build {
    /// What the image is linked for.
    #[arg(long)]
    pub mode: Mode,
    /// The enclave's package, if it is not the one in this folder.
    #[arg(short, long)]
    pub package: Option<String>,
    /// The Cargo.toml of the package or its workspace.
    #[arg(long)]
    pub manifest_path: Option<PathBuf>,
    /// Features of the package, separated by commas.
    #[arg(long, value_delimiter = ',')]
    pub features: Vec<String>,
    /// Lets the host start the enclave in debug mode and read its memory, and lets panic messages out.
    #[arg(long)]
    pub debuggable: bool,
    /// Hardens the Rust code against load value injection, which older processors need. It is several times slower.
    #[arg(long)]
    pub lvi: bool,
    /// Who signs.
    #[command(flatten)]
    pub signing: Signing,
}

/// What a build made.
#[derive(Clone, Debug)]
pub struct Image {
    /// The signed image, or after the first of two signing steps the data to sign.
    pub path: PathBuf,
    /// MRENCLAVE, in hexadecimal.
    pub measurement: String,
    /// MRSIGNER, likewise. The first of two signing steps has none.
    pub signer: Option<String>,
}

impl Build {
    /// A build of `package` that names no key. It is signed with the development key, unless it is for hardware and
    /// not debuggable: then `run` fails until `signing` is set.
    pub fn new(mode: Mode, manifest_path: impl Into<PathBuf>, package: &str) -> Self {
        let (manifest_path, package) = (Some(manifest_path.into()), Some(package.to_owned()));
        Self {
            mode,
            package,
            manifest_path,
            features: vec![],
            debuggable: false,
            lvi: false,
            signing: Signing::default(),
        }
    }

    /// Compiles, links, scans and signs.
    pub fn run(&self) -> Result<Image> {
        let sdk = Sdk::find()?;
        if self.mode == Mode::Hardware && !self.debuggable && self.signing.is_unspecified() {
            bail!(
                "a release needs your own key: pass --key, or --signing-data for two-step signing; to try it out, --development-key"
            );
        }
        let project = compile::Project::find(self)?;
        let root = project.target.join("enclave");
        let variant = [(true, self.mode.name()), (self.debuggable, "debuggable"), (self.lvi, "lvi")];
        let variant = variant.iter().filter(|(on, _)| *on).map(|(_, name)| *name);
        let folder = root.join(
            variant.chain(self.features.iter().map(String::as_str)).collect::<Vec<_>>().join("-").replace('/', "-"),
        );
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let turn = fs::File::create(root.join("lock"))?;
        turn.lock()?;

        // An earlier release kept the key among the build products, where the next `cargo clean` would take it.
        let key = project.workspace.join(DEVELOPMENT_KEY);
        development_key::adopt(&root.join("development-key.pem"), &key)?;

        let archive = project.compile(self, &root.join("build"))?;
        let unsigned = folder.join(format!("{}.so", project.library));
        sdk.link(self.mode, self.lvi, &[archive.as_os_str()], &unsigned)?;
        scan::check(&archive, &unsigned)?;
        // The simulator refuses an image that has AEX-Notify.
        let config = Config { aex_notify: project.config.aex_notify && self.mode == Mode::Hardware, ..project.config };
        sdk.sign(&unsigned, &config, self.debuggable, &self.signing, &key)
    }
}

impl Mode {
    /// As it is typed.
    pub fn name(self) -> &'static str {
        match self {
            Self::Simulation => "simulation",
            Self::Hardware => "hardware",
        }
    }
}

/// Runs a program and returns its standard output. All that it printed is in the error if it fails.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("cannot run `{program}`; is it installed?"))?;
    if !output.status.success() {
        bail!(
            "`{program}` failed:\n{}{}",
            String::from_utf8_lossy(&output.stdout),
            String::from_utf8_lossy(&output.stderr)
        );
    }
    Ok(output.stdout)
}
