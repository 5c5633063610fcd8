//! Picks a backend by name, and builds the enclave's SGX image from this workspace when it needs one.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use cargo_enclave::{Build, Mode, Sdk};
use clap::ValueEnum;
use enclave_calls::{Backend, Ecalls, Serves, Sgx};

/// A backend's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// A child process under seccomp.
    #[default]
    Jail,
    /// Threads of this process, with no isolation.
    InProcess,
    /// Intel's SGX simulator.
    SgxSim,
    /// Intel's SGX simulator, in a jail.
    SgxSimJail,
    /// SGX hardware.
    Sgx,
    /// SGX hardware, in a jail.
    SgxJail,
}

/// Where a program's enclave runs.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Choice {
    /// Where the enclave's code runs.
    #[arg(long, value_enum, default_value_t, global = true)]
    pub backend: Kind,
    /// A signed image for an SGX backend. Without it, one is built from the source, with a development key.
    #[arg(long, global = true)]
    pub image: Option<PathBuf>,
    /// Lets a backend without SGX pretend to seal and to make evidence. Anyone can open or forge both.
    #[arg(long, global = true)]
    pub development_stand_in: bool,
}

impl From<Kind> for Choice {
    fn from(backend: Kind) -> Self {
        Self { backend, ..Self::default() }
    }
}

impl Kind {
    /// The backends that need no SGX hardware, and the simulator's only if Intel's SDK is installed.
    pub fn at_hand() -> Vec<Self> {
        let all = [Self::Jail, Self::InProcess, Self::SgxSim, Self::SgxSimJail];
        all.into_iter().filter(|kind| kind.sgx().is_none() || Sdk::find().is_ok()).collect()
    }

    /// The same for a test, which is recorded as skipped in part if the simulator is not among them.
    pub fn for_tests() -> Vec<Self> {
        let kinds = Self::at_hand();
        if !kinds.contains(&Self::SgxSim) {
            skips::skip("its part on the SGX simulator needs Intel's SDK");
        }
        kinds
    }

    /// What runs its image, if it has one.
    pub fn sgx(self) -> Option<Sgx> {
        match self {
            Self::Jail | Self::InProcess => None,
            Self::SgxSim | Self::SgxSimJail => Some(Sgx::Simulation),
            Self::Sgx | Self::SgxJail => Some(Sgx::Hardware),
        }
    }

    /// Whether the enclave is in another process.
    pub fn is_jailed(self) -> bool {
        matches!(self, Self::Jail | Self::SgxSimJail | Self::SgxJail)
    }

    /// This backend for the enclave crate `package`, which exports `construct`.
    pub fn of<I, T>(self, package: &str, construct: fn(I::Ocalls) -> T) -> Result<Backend<I>>
    where
        I: Ecalls + Serves<T>,
        T: Send + Sync + 'static,
    {
        Choice::from(self).of(package, construct)
    }
}

impl Choice {
    /// The chosen backend for the enclave crate `package`, which exports `construct`.
    pub fn of<I, T>(&self, package: &str, construct: fn(I::Ocalls) -> T) -> Result<Backend<I>>
    where
        I: Ecalls + Serves<T>,
        T: Send + Sync + 'static,
    {
        self.among(package, Backend::jail(construct), Backend::in_process(construct))
    }

    /// The same for a constructor that has arguments, or can fail.
    pub fn with<I, T>(&self, package: &str, construct: fn(I::Ocalls, I::Arguments) -> I::Made<T>) -> Result<Backend<I>>
    where
        I: Ecalls + Serves<T>,
        T: Send + Sync + 'static,
        I::Made<T>: 'static,
    {
        self.among(package, Backend::jail_with(construct), Backend::in_process_with(construct))
    }

    fn among<I: Ecalls>(&self, package: &str, jail: Backend<I>, in_process: Backend<I>) -> Result<Backend<I>> {
        let image = |mode| self.image.clone().map_or_else(|| development_image(package, mode), Ok);
        let backend = match (self.backend.sgx(), self.backend.is_jailed()) {
            (None, _) if self.image.is_some() => {
                anyhow::bail!("--image needs an SGX backend, such as --backend sgx-sim")
            }
            (None, true) => jail,
            (None, false) => in_process,
            (Some(mode), true) => Backend::sgx_jail(image(mode)?, mode),
            (Some(mode), false) => Backend::sgx(image(mode)?, mode),
        };
        Ok(backend.development_stand_in(self.development_stand_in))
    }
}

/// The library's text, which names a setting, in the words of the command line.
pub fn in_options(error: impl fmt::Display) -> String {
    error.to_string().replace("launch with `development_stand_in(true)`", "pass --development-stand-in")
}

/// Builds an enclave crate of this workspace with the development key, once in a process.
pub fn development_image(package: &str, mode: Sgx) -> Result<PathBuf> {
    static BUILT: Mutex<BTreeMap<(String, bool), PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (package.to_owned(), mode == Sgx::Hardware);
    if let Some(path) = built.get(&key) {
        return Ok(path.clone());
    }
    let workspace = concat!(env!("CARGO_MANIFEST_DIR"), "/../../Cargo.toml");
    let mut build = Build::new(if key.1 { Mode::Hardware } else { Mode::Simulation }, workspace, package);
    build.signing.development_key = true;
    Ok(built.entry(key).or_insert(build.run()?.path).clone())
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no kind is hidden").get_name())
    }
}
