//! All that a jail is told, on its command line.

use std::ffi::OsString;
use std::path::PathBuf;

use enclave_calls_policy::settings::Settings;
use nix::unistd::Pid;

use super::constructor::ConstructorOffset;
use crate::backend::driver::ThreadCounts;
use crate::backend::sgx::{self, Image, Sgx};

/// The jail's `argv[0]`, which is what tells the executable to become one.
pub const MARKER: &str = "enclave-calls-jail";

/// A jail, by what runs in it.
#[derive(Clone)]
pub enum Jail {
    Native(ConstructorOffset),
    Sgx(Image),
}

pub struct Arguments {
    pub jail: Jail,
    pub counts: ThreadCounts,
    pub memory_limit: usize,
    pub debuggable: bool,
    pub is_strict: bool,
    pub parent: Pid,
    /// The inode of the pipe that takes the jail's output.
    pub output: u64,
    /// The folder of Intel's SDK.
    pub sdk: PathBuf,
}

impl Arguments {
    pub fn new(jail: &Jail, counts: ThreadCounts, settings: &Settings, output: u64) -> Self {
        let &Settings { memory_limit, debuggable, strict_syscalls: is_strict, .. } = settings;
        let (jail, parent, sdk) = (jail.clone(), Pid::this(), sgx::sdk());
        Self { jail, counts, memory_limit, debuggable, is_strict, parent, output, sdk }
    }

    pub fn to_strings(&self) -> Vec<OsString> {
        let ThreadCounts { threads, workers, workers_are_explicit, local, stack_size } = self.counts;
        let (content, paths) = match &self.jail {
            Jail::Native(ConstructorOffset(offsets)) => (*offsets, vec![]),
            Jail::Sgx(Image { path, mode }) => ([usize::from(*mode == Sgx::Hardware), 0], vec![path, &self.sdk]),
        };
        let counts = [threads.unwrap_or(0), workers, workers_are_explicit.into(), local, stack_size];
        let settings = [self.memory_limit, self.debuggable.into(), self.is_strict.into()];
        let numbers = [&counts[..], &settings, &[self.parent.as_raw() as usize, self.output as usize], &content];
        let numbers = numbers.concat().into_iter().map(|number| number.to_string().into());
        numbers.chain(paths.into_iter().map(OsString::from)).collect()
    }

    pub fn parse(mut strings: impl Iterator<Item = OsString>) -> Option<Self> {
        let mut number = || strings.next()?.to_str()?.parse::<usize>().ok();
        let (threads, workers) = (Some(number()?).filter(|&count| count != 0), number()?);
        let counts = ThreadCounts {
            threads,
            workers,
            workers_are_explicit: number()? == 1,
            local: number()?,
            stack_size: number()?,
        };
        let (memory_limit, debuggable, is_strict) = (number()?, number()? == 1, number()? == 1);
        let (parent, output, content) = (Pid::from_raw(number()? as i32), number()? as u64, [number()?, number()?]);
        let mode = if content[0] == 1 { Sgx::Hardware } else { Sgx::Simulation };
        let sgx = |path: OsString| Jail::Sgx(Image { path: path.into(), mode });
        let jail = strings.next().map_or(Jail::Native(ConstructorOffset(content)), sgx);
        let sdk = strings.next().unwrap_or_default().into();
        Some(Self { jail, counts, memory_limit, debuggable, is_strict, parent, output, sdk })
    }
}
