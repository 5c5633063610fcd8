//! The `hyperthreading` mitigation, which is the host's to apply: no two of our threads run on sibling hyperthreads.

use std::collections::HashSet;

use anyhow::{Context, Result};
use backends::Kind;
use enclave_calls::{Affinity, Route};
use micro_enclave::MicroProxy;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::suites::micro_host::Fixture;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// An enclave whose threads are confined to one hyperthread of each core, with its workers pinned among those.
pub struct Isolated {
    /// Its proxy.
    pub enclave: MicroProxy,
    former: CpuSet,
}

/// The kernel's list of the hyperthreads that share a core with `cpu`.
pub fn siblings(cpu: usize) -> Result<String> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
}

impl Isolated {
    /// Threads and processes inherit the confinement from the thread that launches them.
    pub fn launch(
        fixture: &Fixture,
        kind: Kind,
        route: Route,
        siblings: impl Fn(usize) -> Result<String>,
    ) -> Result<Self> {
        let (former, mut chosen, mut cores) = (sched_getaffinity(THIS_THREAD)?, CpuSet::new(), HashSet::new());
        for cpu in (0..CpuSet::count()).filter(|&cpu| former.is_set(cpu) == Ok(true)) {
            if cores.insert(siblings(cpu)?) {
                chosen.set(cpu)?;
            }
        }
        sched_setaffinity(THIS_THREAD, &chosen)?;
        let enclave = fixture.launch(kind, |backend| backend.route(route).affinity(Affinity::Grouping));
        sched_setaffinity(THIS_THREAD, &former)?;
        Ok(Self { enclave: enclave?, former })
    }

    /// Pins the calling thread too, or lets it go again.
    pub fn join(&self, joined: bool) {
        if joined {
            self.enclave.pin_this_thread().expect("cores that it may use");
        } else {
            sched_setaffinity(THIS_THREAD, &self.former).expect("its former cores");
        }
    }
}
