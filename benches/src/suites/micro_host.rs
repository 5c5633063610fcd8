//! The host half of the microbenchmarks' enclave, and the results that its calls have to give. Those are worked out
//! from the interface's description, with none of the enclave's code.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use backends::Kind;
use enclave_calls::Backend;
use micro_enclave::{Direct, MULTIPLIER, Micro, MicroProxy, Mitigation, Outside, Workloads};
use nix::errno::Errno;
use tempfile::TempDir;

use crate::harness::Contender;

/// An SGX image's heap has to hold a few copies of the file.
const FILE_LIMIT: usize = 16 << 20;
/// Calls take turns among so many seeds, so that checking one costs a look-up.
const SEEDS: usize = 64;

/// One of the five microbenchmarks.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Workload {
    Ecall,
    Ocall,
    Pingpong,
    Fileread,
    Sgxread,
}

impl Workload {
    /// Each with the name of its method.
    pub const NAMED: [(Self, &'static str); 5] = [
        (Self::Ecall, "ecall"),
        (Self::Ocall, "ocall"),
        (Self::Pingpong, "pingpong"),
        (Self::Fileread, "fileread"),
        (Self::Sgxread, "sgxread"),
    ];
}

/// Serves the OCALLs.
pub struct Handler {
    input: PathBuf,
    protected: PathBuf,
    open: Mutex<Option<File>>,
}

impl Outside for Handler {
    fn pong(&self, value: u64) -> u64 {
        value.wrapping_add(1)
    }

    fn read_file(&self) -> Result<Vec<u8>, String> {
        fs::read(&self.input).map_err(|error| error.to_string())
    }

    fn close_invalid(&self) -> i32 {
        nix::unistd::close(-1).map_or_else(|errno| errno as i32, |()| 0)
    }

    fn open_protected(&self) -> Result<(), String> {
        let file = File::create(&self.protected).map_err(|error| error.to_string())?;
        *self.open.lock().map_err(|error| error.to_string())? = Some(file);
        Ok(())
    }

    fn write_protected(&self, node: &[u8]) -> Result<(), String> {
        let open = self.open.lock().map_err(|error| error.to_string())?;
        open.as_ref().ok_or("the file is not open")?.write_all(node).map_err(|error| error.to_string())
    }

    fn close_protected(&self) -> Result<(), String> {
        self.open.lock().map_err(|error| error.to_string())?.take().map(drop).ok_or("the file is not open".into())
    }
}

/// The workloads with no boundary.
pub type Native = Workloads<Direct<Handler>>;

/// The workloads' files.
pub struct Fixture {
    folder: TempDir,
    /// The length of the file that is read.
    pub file_bytes: usize,
    checksum: u64,
}

impl Fixture {
    /// The workloads read a copy of `file`, so that it cannot change under them, or else 100 KB of noise.
    pub fn new(file: Option<&Path>) -> Result<Self> {
        let noise = || Ok((0..100_000).map(|index| (operate(index, 4) >> 56) as u8).collect());
        let content: Vec<u8> = file.map_or_else(noise, read_bounded)?;
        let fixture = Self { folder: TempDir::new()?, file_bytes: content.len(), checksum: checksum(&content) };
        fs::write(fixture.handler().input, content)?;
        Ok(fixture)
    }

    /// Where the protected file is written.
    pub fn protected_file(&self) -> PathBuf {
        self.folder.path().join("protected")
    }

    fn handler(&self) -> Handler {
        Handler { input: self.folder.path().join("input"), protected: self.protected_file(), open: Mutex::default() }
    }

    /// The workloads with no boundary.
    pub fn native(&self) -> Native {
        Workloads::native(self.handler())
    }

    /// Starts the enclave with the settings that `configure` adds.
    pub fn launch(
        &self,
        kind: Kind,
        configure: impl FnOnce(Backend<MicroProxy>) -> Backend<MicroProxy>,
    ) -> Result<MicroProxy> {
        Ok(MicroProxy::launch(configure(kind.of("micro-enclave", Workloads::new)?), self.handler())?)
    }

    /// What `workload` has to return.
    pub fn expected(&self, workload: Workload, seed: u64) -> u64 {
        match workload {
            Workload::Ecall => operate(seed, 2000),
            Workload::Ocall => operate(operate(seed, 2000).wrapping_add(1), 100),
            Workload::Pingpong => seed + 1,
            Workload::Fileread | Workload::Sgxread => self.checksum,
        }
    }

    /// Times `workload` in `enclave`.
    pub fn call<'a>(
        &self,
        name: &str,
        enclave: &'a MicroProxy,
        workload: Workload,
        setting: Mitigation,
    ) -> Contender<'a> {
        self.checked(name, workload, move |seed| call(enclave, workload, setting, seed))
            .counting(Workload::NAMED[workload as usize].1, || enclave.stats())
    }

    /// Times `workload` with no boundary and no mitigation.
    pub fn call_natively<'a>(&self, name: &str, native: &'a Native, workload: Workload) -> Contender<'a> {
        self.checked(name, workload, move |seed| {
            let outcome = match workload {
                Workload::Ecall => Ok(native.ecall(Mitigation::None, seed)),
                Workload::Ocall => native.ocall(Mitigation::None, seed),
                Workload::Pingpong => native.pingpong(Mitigation::None, seed),
                Workload::Fileread => native.fileread(Mitigation::None),
                Workload::Sgxread => native.sgxread(Mitigation::None),
            };
            outcome.expect("the workload succeeds")
        })
    }

    fn checked<'a>(&self, name: &str, workload: Workload, call: impl Fn(u64) -> u64 + 'a) -> Contender<'a> {
        let expected: [u64; SEEDS] = std::array::from_fn(|seed| self.expected(workload, seed as u64));
        Contender::each(name, move |number| {
            let seed = number as usize % SEEDS;
            assert_eq!(call(seed as u64), expected[seed], "{workload:?}");
        })
    }
}

/// Runs `workload` once in `enclave`.
#[inline]
pub fn call(enclave: &MicroProxy, workload: Workload, setting: Mitigation, seed: u64) -> u64 {
    let outcome = match workload {
        Workload::Ecall => enclave.ecall(setting, seed).map(Ok),
        Workload::Ocall => enclave.ocall(setting, seed),
        Workload::Pingpong => enclave.pingpong(setting, seed),
        Workload::Fileread => enclave.fileread(setting),
        Workload::Sgxread => enclave.sgxread(setting),
    };
    outcome.expect("the ECALL succeeds").expect("its OCALL succeeds")
}

fn read_bounded(path: &Path) -> Result<Vec<u8>> {
    let (mut content, name) = (Vec::new(), path.display());
    let read = File::open(path).and_then(|file| file.take(FILE_LIMIT as u64 + 1).read_to_end(&mut content));
    let bytes = read.with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes <= FILE_LIMIT,
        "{name} is over the microbenchmarks' limit of {FILE_LIMIT} bytes; name a smaller file"
    );
    Ok(content)
}

fn operate(mut x: u64, operations: u64) -> u64 {
    for pair in 0..operations / 2 {
        x = (u128::from(x ^ pair) * u128::from(MULTIPLIER)) as u64;
    }
    x
}

/// What `sweep` has to return.
pub fn swept(seed: u64, ocalls: u64, operations: u64) -> u64 {
    (0..ocalls).fold(seed, |x, _| operate(x, operations).wrapping_add(Errno::EBADF as u64))
}

/// A byte at a time, each times its weight.
fn checksum(file: &[u8]) -> u64 {
    let words = file.len().div_ceil(8);
    let weighted = |(at, &byte): (usize, &u8)| (u128::from(byte) << (at % 8 * 8)) * (words - at / 8) as u128;
    (file.iter().enumerate().map(weighted).sum::<u128>() + file.len() as u128) as u64
}
