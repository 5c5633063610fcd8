//! The host's end of a jail: it starts the process, and learns how it ended.

mod child;
mod faults;
mod filter;
mod recipe;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::{mpsc, Arc, Mutex};

use enclave_calls_core::error::Ending;
use nix::errno::Errno;
use nix::sys::signal::{kill, Signal};
use nix::sys::wait::{waitid, Id, WaitPidFlag};
use nix::unistd::Pid;
pub use recipe::Recipe;

use crate::inside::Staffing;
use crate::lock;
use crate::sgx::{Image, Sgx};
use crate::shared::Shared;

/// The jail's `argv[0]`, which is what tells the executable to become one.
const MARKER: &str = "enclave-calls-jail";

/// What runs in a jail.
pub enum Occupant {
    Native(Recipe),
    /// An image, and whether to start it in debug mode.
    Sgx(Image, bool),
}

/// All that a jail is told, on its command line.
struct Orders {
    occupant: Occupant,
    staffing: Staffing,
    memory_limit: usize,
    parent: Pid,
}

impl Orders {
    fn to_arguments(&self) -> Vec<OsString> {
        let Staffing { threads, workers, workers_are_explicit, stack_size } = self.staffing;
        let (occupant, paths) = match &self.occupant {
            Occupant::Native(Recipe(offsets)) => (*offsets, vec![]),
            Occupant::Sgx(Image { path, mode }, debug) => (
                [usize::from(*mode == Sgx::Hardware), usize::from(*debug)],
                vec![path.into(), crate::sgx::sdk().into()],
            ),
        };
        let general = [threads.unwrap_or(0), workers, workers_are_explicit.into(), stack_size, self.memory_limit];
        let numbers = general.into_iter().chain([self.parent.as_raw() as usize]).chain(occupant);
        numbers.map(|number| number.to_string().into()).chain(paths).collect()
    }

    /// The orders, and for SGX the SDK's folder.
    fn from_arguments(mut arguments: impl Iterator<Item = OsString>) -> Option<(Self, Option<OsString>)> {
        let numbers: Option<Vec<usize>> = arguments.by_ref().take(8).map(|text| text.to_str()?.parse().ok()).collect();
        let [threads, workers, explicit, stack_size, memory_limit, parent, first, second] = numbers?.try_into().ok()?;
        let mode = if first == 1 { Sgx::Hardware } else { Sgx::Simulation };
        let sgx = |path: OsString| Occupant::Sgx(Image { path: path.into(), mode }, second == 1);
        let occupant = arguments.next().map_or(Occupant::Native(Recipe([first, second])), sgx);
        let threads = (threads != 0).then_some(threads);
        let staffing = Staffing { threads, workers, workers_are_explicit: explicit == 1, stack_size };
        Some((Self { occupant, staffing, memory_limit, parent: Pid::from_raw(parent as i32) }, arguments.next()))
    }
}

/// The jail's process, until it is reaped and its id may be reused.
#[derive(Default)]
pub struct Jail(Mutex<Option<Pid>>);

impl Jail {
    pub fn start(
        shared: &Arc<Shared>,
        occupant: Occupant,
        staffing: Staffing,
        memory_limit: usize,
        memory: OwnedFd,
    ) -> Result<(), String> {
        child::check_executable()?;
        let orders = Orders { occupant, staffing, memory_limit, parent: Pid::this() };
        // This name leads to the running file, even if it has been replaced or deleted since.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(MARKER).args(orders.to_arguments()).env_clear();
        // In a group of its own it misses Ctrl-C, so the host can shut it down in order.
        command.stdin(memory).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let (report, spawned) = mpsc::channel();
        // The kernel kills the jail when the thread that spawned it ends, so that has to be the one that outlives it.
        let monitor = move |shared: &Arc<Shared>| match { command }.spawn() {
            Ok(child) => {
                let id = Pid::from_raw(child.id() as i32);
                *lock(&shared.jail.0) = Some(*shared.workers.placement.jail.get_or_init(|| id));
                let _ = report.send(Ok(()));
                shared.jail.watch(shared, id, child);
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let started =
            shared.spawn("enclave-monitor", monitor).and_then(|()| spawned.recv().map_err(std::io::Error::other)?);
        started.map_err(|error| format!("cannot start the jail from /proc/self/exe: {error}"))
    }

    fn watch(&self, shared: &Shared, id: Pid, mut child: Child) {
        while waitid(Id::Pid(id), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) == Err(Errno::EINTR) {}
        *lock(&self.0) = None;
        let status = child.wait().ok();
        let by_status = match (status.and_then(|status| status.signal()), status.and_then(|status| status.code())) {
            (Some(signal), _) => Ending::Killed { signal },
            (_, Some(0) | None) if shared.admit().is_err() => Ending::ShutDown,
            (_, Some(127)) => Ending::Setup(
                "the jail cannot load this program's shared libraries, as it has no LD_LIBRARY_PATH; link with an rpath".into(),
            ),
            (_, status) => Ending::Exited { status: status.unwrap_or(-1) },
        };
        shared.end_with(shared.region.control().read_epitaph().unwrap_or(by_status));
        shared.wake_everyone();
    }

    pub fn kill(&self) {
        if let Some(id) = *lock(&self.0) {
            let _ = kill(id, Signal::SIGKILL);
        }
    }

    pub fn id(&self) -> Option<u32> {
        lock(&self.0).map(|id| id.as_raw() as u32)
    }
}
