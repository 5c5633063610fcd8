//! The host's end of a jail: it starts the process, and learns how it ended.

mod arguments;
mod child;
mod constructor;
mod executable;
mod limits;
mod output;

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

pub use arguments::Jail;
use arguments::{Arguments, MARKER};
pub use constructor::ConstructorOffset;
use enclave_calls_core::error::{Ending, LaunchError};
use enclave_calls_core::protocol::exit_report;
use enclave_calls_policy::settings::{DEFAULT_THREADS, Settings};
use nix::errno::Errno;
use nix::libc::SIGABRT;
use nix::sys::signal::SigSet;
use nix::sys::stat::fstat;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use super::driver::{Driver, Launch, Started};
use super::sgx::{Image, Sgx};
use crate::channel::Channel;
use crate::os::threads::named;

/// How long the news of a jail's end waits for a slow handler to take its last output.
const LAST_OUTPUT: Duration = Duration::from_millis(250);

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
    ) -> Result<Started, LaunchError> {
        settings.refuse_transition_cost()?;
        if let Some(method) = tied_method {
            let advice = "use the ordinary route";
            return Err(
                format!("`{method}` is tied to its caller's thread, which cannot enter a jail; {advice}").into()
            );
        }
        let failed = |error: io::Error| LaunchError::system("start the jail from /proc/self/exe", error);
        child::check_executable().map_err(str::to_owned)?;
        let executable = executable::open().map_err(failed)?;
        let (pipe, written) = io::pipe().map_err(failed)?;
        let arguments = Arguments::new(self, counts, settings, fstat(&pipe).map_err(|e| failed(e.into()))?.st_ino);
        let mut command = Command::new(format!("/proc/self/fd/{}", executable.as_raw_fd()));
        command.arg0(MARKER).args(arguments.to_strings()).env_clear();
        // In a group of its own it misses Ctrl-C and Ctrl-Z.
        command.stdin(memory).stdout(written.try_clone().map_err(failed)?).stderr(written).process_group(0);
        let ((report, spawned), (finish, last_lines), channel) = (mpsc::channel(), mpsc::channel(), channel.clone());
        // The kernel kills the jail when the thread that spawned it ends, so that has to be the one that outlives it.
        threads.spawn(named("enclave-monitor"), move || {
            // The jail inherits the mask, which protects it until it ignores these signals.
            let _ = SigSet::from_iter(child::LEFT_TO_THE_HOST).thread_block();
            let spawned = { command }.spawn();
            match spawned {
                Ok(child) => {
                    let id = Pid::from_raw(child.id() as i32);
                    channel.jail.started(id);
                    let _ = report.send(Ok(id));
                    wait_for_exit(&channel, id, child, &last_lines);
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        let process = spawned.recv().unwrap_or_else(|lost| Err(io::Error::other(lost))).map_err(failed)?;
        let handler = settings.on_output.clone().unwrap_or_else(|| output::to_standard_error(process));
        threads.spawn(named("enclave-output"), move || output::forward(pipe, &*handler, &finish))?;
        Ok(Started { entry: None, process })
    }

    fn finish_launch(&self, channel: &Channel, settings: &Settings) -> Result<(), LaunchError> {
        let (Self::Sgx(_), Some(id)) = (self, channel.jail.id()) else { return Ok(()) };
        let lowered = limits::end_loading(Pid::from_raw(id as i32), settings.memory_limit);
        lowered.map_err(|error| LaunchError::system("lower the jail's limits", error))
    }
}

fn wait_for_exit(channel: &Channel, id: Pid, mut child: Child, output: &Receiver<Vec<String>>) {
    while waitid(Id::Pid(id), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) == Err(Errno::EINTR) {}
    channel.jail.exited();
    let status = child.wait().ok();
    let last_lines = output.recv_timeout(LAST_OUTPUT).unwrap_or_default();
    // The channel closes once the handler has had them.
    let _ = output.recv_timeout(LAST_OUTPUT);
    let said = |text: &str| last_lines.iter().rfind(|line| line.contains(text));
    let by_status = match (status.and_then(|status| status.signal()), status.and_then(|status| status.code())) {
        (Some(signal), _) => Ending::Killed { signal },
        (_, Some(0) | None) if !channel.is_open() => Ending::ShutDown,
        (_, Some(status)) => Ending::Exited { status },
        (_, None) => Ending::StatusLost,
    };
    let cause = match (exit_report::read(channel.region.control()), said("error while loading shared libraries")) {
        // Stable Rust has no hook for a failed allocation. It prints this, and aborts.
        (Some(Ending::Killed { signal: SIGABRT }), _) if said("memory allocation of ").is_some() => Ending::OutOfMemory,
        (Some(reported), _) => reported,
        (None, Some(line)) => Ending::Setup(format!("{line}; a jail has no LD_LIBRARY_PATH, so link with an rpath")),
        (None, None) => by_status,
    };
    channel.end(cause);
    // While it lived, the jail could clear a sleeper's wait word, or undo a wake-up.
    channel.wake_everyone(true);
}
