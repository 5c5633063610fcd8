//! One jail, from its launch to the signal that ends it.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use enclave_calls::Backend;
use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::moves::{Host, Target, Worker};

pub struct Life(pub Target);

impl Life {
    /// With fewer slots than callers at times, so that they queue.
    pub fn start(host: &Host, random: &mut Rng) -> Result<Self> {
        Target::launch(Backend::jail(Worker::new).slots([8, 128][random.usize(..2)]), host, random).map(Self)
    }

    pub fn pause(&self, time: Duration) -> Result<()> {
        kill(self.id()?, Signal::SIGSTOP)?;
        std::thread::sleep(time);
        Ok(kill(self.id()?, Signal::SIGCONT)?)
    }

    pub fn kill(&self) -> Result<()> {
        self.0.is_killed.store(true, SeqCst);
        kill(self.id()?, Signal::SIGKILL)?;
        let cause = crate::eventually("the host sees that the jail has ended", || self.0.proxy.ending());
        ensure!(self.0.explains(&cause), "a jail ended by itself: {cause}");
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
        let id =
            self.0.proxy.jail_id().with_context(|| format!("a jail ended by itself: {:?}", self.0.proxy.ending()))?;
        Ok(Pid::from_raw(id as i32))
    }
}
