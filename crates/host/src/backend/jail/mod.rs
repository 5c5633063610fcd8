//! The host's end of a jail: it starts the process, and learns how it ended.

mod child;
mod constructor;
mod faults;
mod filter;

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

pub use constructor::ConstructorOffset;
use enclave_calls_core::error::Ending;
use enclave_calls_core::protocol::exit_report;
use enclave_calls_policy::settings::DEFAULT_THREADS;
use nix::errno::Errno;
use nix::sys::wait::{waitid, Id, WaitPidFlag};
use nix::unistd::Pid;

use super::driver::{Driver, Launch, Started, ThreadCounts};
use super::sgx::{self, Image, Sgx};
use crate::channel::Channel;
use crate::os::threads::named;

/// The jail's `argv[0]`, which is what tells the executable to become one.
const MARKER: &str = "enclave-calls-jail";

/// A jail, by what runs in it.
#[derive(Clone)]
pub enum Jail {
    Native(ConstructorOffset),
    Sgx(Image),
}

/// All that a jail is told, on its command line.
struct Arguments {
    jail: Jail,
    counts: ThreadCounts,
    memory_limit: usize,
    debuggable: bool,
    parent: Pid,
}

impl Arguments {
    fn to_strings(&self) -> Vec<OsString> {
        let ThreadCounts { threads, workers, workers_are_explicit, stack_size } = self.counts;
        let (content, paths) = match &self.jail {
            Jail::Native(ConstructorOffset(offsets)) => (*offsets, vec![]),
            Jail::Sgx(Image { path, mode }) => {
                ([*mode == Sgx::Hardware, self.debuggable].map(usize::from), vec![path.into(), sgx::sdk().into()])
            }
        };
        let general = [threads.unwrap_or(0), workers, workers_are_explicit.into(), stack_size, self.memory_limit];
        let numbers = general.into_iter().chain([self.parent.as_raw() as usize]).chain(content);
        numbers.map(|number| number.to_string().into()).chain(paths).collect()
    }

    /// The arguments, and for SGX the SDK's folder.
    fn parse(mut strings: impl Iterator<Item = OsString>) -> Option<(Self, Option<OsString>)> {
        let numbers: Option<Vec<usize>> = strings.by_ref().take(8).map(|text| text.to_str()?.parse().ok()).collect();
        let [threads, workers, explicit, stack_size, memory_limit, parent, first, second] = numbers?.try_into().ok()?;
        let mode = if first == 1 { Sgx::Hardware } else { Sgx::Simulation };
        let sgx = |path: OsString| Jail::Sgx(Image { path: path.into(), mode });
        let jail = strings.next().map_or(Jail::Native(ConstructorOffset([first, second])), sgx);
        let (threads, parent) = ((threads != 0).then_some(threads), Pid::from_raw(parent as i32));
        let counts = ThreadCounts { threads, workers, workers_are_explicit: explicit == 1, stack_size };
        Some((Self { jail, counts, memory_limit, debuggable: second == 1, parent }, strings.next()))
    }
}

impl Driver for Jail {
    fn name(&self) -> &'static str {
        match self {
            Self::Native(_) => "jail",
            Self::Sgx(Image { mode: Sgx::Simulation, .. }) => "sgx-sim-jail",
            Self::Sgx(_) => "sgx-jail",
        }
    }

    fn most_threads(&self) -> usize {
        match self {
            Self::Native(_) => DEFAULT_THREADS,
            Self::Sgx(image) => image.most_threads(),
        }
    }

    fn start(
        &self,
        Launch { channel, memory, settings, counts, tied_method, threads }: Launch<'_>,
    ) -> Result<Started, String> {
        settings.refuse_transition_cost()?;
        if let Some(method) = tied_method {
            let advice = "use the ordinary route";
            return Err(format!("`{method}` is tied to its caller's thread, which cannot enter a jail; {advice}"));
        }
        child::check_executable()?;
        let (memory_limit, debuggable) = (settings.memory_limit, settings.debuggable);
        let arguments = Arguments { jail: self.clone(), counts, memory_limit, debuggable, parent: Pid::this() };
        // This name leads to the running file, even if it has been replaced or deleted since.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(MARKER).args(arguments.to_strings()).env_clear();
        // In a group of its own it misses Ctrl-C, so the host can shut it down in order.
        command.stdin(memory).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let ((report, spawned), channel) = (mpsc::channel(), channel.clone());
        // The kernel kills the jail when the thread that spawned it ends, so that has to be the one that outlives it.
        threads.spawn(named("enclave-monitor"), move || match { command }.spawn() {
            Ok(child) => {
                let id = Pid::from_raw(child.id() as i32);
                channel.jail.set(Some(id));
                let _ = report.send(Ok(id));
                wait_for_exit(&channel, id, child);
            }
            Err(error) => drop(report.send(Err(error))),
        })?;
        let process = spawned.recv().unwrap_or_else(|lost| Err(std::io::Error::other(lost)));
        let process = process.map_err(|error| format!("cannot start the jail from /proc/self/exe: {error}"))?;
        Ok(Started { entry: None, process })
    }
}

fn wait_for_exit(channel: &Channel, id: Pid, mut child: Child) {
    while waitid(Id::Pid(id), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) == Err(Errno::EINTR) {}
    channel.jail.set(None);
    let status = child.wait().ok();
    let by_status = match (status.and_then(|status| status.signal()), status.and_then(|status| status.code())) {
        (Some(signal), _) => Ending::Killed { signal },
        (_, Some(0) | None) if !channel.is_open() => Ending::ShutDown,
        (_, Some(127)) => Ending::Setup(
            "the jail cannot load this program's shared libraries, as it has no LD_LIBRARY_PATH; link with an rpath"
                .into(),
        ),
        (_, status) => Ending::Exited { status: status.unwrap_or(-1) },
    };
    channel.end(exit_report::read(channel.region.control()).unwrap_or(by_status));
    // While it lived, the jail could clear a sleeper's wait word, or undo a wake-up.
    channel.wake_everyone(true);
}
