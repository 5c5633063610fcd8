//! One jail, from its launch to the signal that ends it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use enclave_calls::{Backend, Ending, Route};
use fastrand::Rng;
use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;

use super::work::{Clerk, Ledger, WorkProxy, Worker};
use crate::PATIENCE;

pub struct Life {
    pub proxy: WorkProxy,
    pub route: Route,
    killed: AtomicBool,
}

impl Life {
    /// With fewer slots than callers at times, so that they queue.
    pub fn start(random: &mut Rng, ids: u64, ledger: &Arc<Ledger>) -> Result<Self> {
        let route = [Route::Auto, Route::Switchless, Route::Ordinary][random.usize(..3)];
        let backend = Backend::jail(Worker::new).route(route).slots([8, 128][random.usize(..2)]);
        let proxy = WorkProxy::launch_with(backend.launch_timeout(PATIENCE), |proxy| Clerk(proxy, ledger.clone()))?;
        proxy.open_ledger(ids)?;
        Ok(Self { proxy, route, killed: AtomicBool::new(false) })
    }

    /// Whether this run's own signal is what ended the jail.
    pub fn explains(&self, cause: &Ending) -> bool {
        self.killed.load(SeqCst) && *cause == Ending::Killed { signal: Signal::SIGKILL as i32 }
    }

    pub fn pause(&self, time: Duration) -> Result<()> {
        kill(self.id()?, Signal::SIGSTOP)?;
        std::thread::sleep(time);
        Ok(kill(self.id()?, Signal::SIGCONT)?)
    }

    pub fn kill(&self) -> Result<()> {
        self.killed.store(true, SeqCst);
        kill(self.id()?, Signal::SIGKILL)?;
        let cause = crate::eventually("the host sees that the jail has ended", || self.proxy.ending());
        ensure!(self.explains(&cause), "a jail ended by itself: {cause}");
        Ok(())
    }

    /// KiB of private memory that the host and the jail hold.
    pub fn memory(&self) -> Result<[u64; 2]> {
        let resident = |id: Pid| -> Result<u64> {
            let status = std::fs::read_to_string(format!("/proc/{id}/status"))?;
            let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
            Ok(line.context("the process has ended")?.trim_end_matches("kB").trim().parse()?)
        };
        Ok([resident(Pid::this())?, resident(self.id()?)?])
    }

    fn id(&self) -> Result<Pid> {
        let id = self.proxy.jail_id().with_context(|| format!("a jail ended by itself: {:?}", self.proxy.ending()))?;
        Ok(Pid::from_raw(id as i32))
    }
}
