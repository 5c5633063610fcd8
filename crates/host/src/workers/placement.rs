//! Where the library's own threads run.
//!
//! The kernel likes to wake a thread on its waker's core. Two threads that then poll for each other there make no
//! progress until it notices, so an enclave thread that is about to poll is kept off its caller's core. Threads that
//! run OCALL handlers are not, because the threads that a handler spawns would inherit that.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use enclave_calls_core::boundary::layout::{MAX_THREADS, MAX_WORKERS};
use enclave_calls_policy::placement::Affinity;
use nix::sched::{sched_getaffinity, sched_getcpu, sched_setaffinity, CpuSet};
use nix::unistd::Pid;

use crate::channel::Channel;
use crate::os::process;

const NO_CORE: usize = usize::MAX;
const THIS_THREAD: Pid = Pid::from_raw(0);

pub struct Placement {
    channel: Arc<Channel>,
    affinity: Affinity,
    /// The cores that the launching thread may use.
    cores: Vec<usize>,
    /// The process that holds the enclave.
    process: Pid,
    /// A thread of that process that is never moved, so that its cores are the user's choice, as by `taskset -a`.
    pub reference: OnceLock<Pid>,
    /// For each enclave thread, the core that it is kept off.
    avoided: Box<[AtomicUsize]>,
    pinned_callers: AtomicUsize,
}

impl Placement {
    pub fn new(channel: Arc<Channel>, affinity: Affinity, process: Pid) -> Self {
        let allowed = sched_getaffinity(THIS_THREAD).unwrap_or_default();
        let only = sched_getcpu().ok().filter(|_| affinity == Affinity::Sharing);
        let is_used = |&core: &usize| allowed.is_set(core) == Ok(true) && only.is_none_or(|only| only == core);
        let cores = (0..CpuSet::count()).filter(is_used).collect();
        let avoided = (0..MAX_WORKERS + MAX_THREADS).map(|_| AtomicUsize::new(NO_CORE)).collect();
        let reference = if process == Pid::this() { OnceLock::new() } else { process.into() };
        Self { channel, affinity, cores, process, reference, avoided, pinned_callers: AtomicUsize::new(0) }
    }

    /// Keeps enclave thread `thread` off the calling thread's core.
    pub fn keep_away(&self, thread: usize) {
        if self.affinity == Affinity::Floating && self.cores.len() > 1 {
            self.avoid(thread, sched_getcpu().unwrap_or(NO_CORE));
        }
    }

    /// Lets it run anywhere again.
    pub fn free(&self, thread: usize) {
        self.avoid(thread, NO_CORE);
    }

    fn avoid(&self, thread: usize, core: usize) {
        let has_changed = |avoided: &AtomicUsize| avoided.load(Relaxed) != core && avoided.swap(core, Relaxed) != core;
        let allowed = || self.reference.get().and_then(|&reference| sched_getaffinity(reference).ok());
        let (mut next, mut applied) = (self.avoided.get(thread).is_some_and(has_changed).then(allowed).flatten(), None);
        // The user may change the cores between the read and the write, which would then undo that.
        while let Some(all) = next.filter(|_| next != applied) {
            let mut others = all;
            let _ = others.unset(core);
            self.confine(thread, if others == CpuSet::new() { &all } else { &others });
            (applied, next) = (next, allowed());
        }
    }

    /// The cores that an explicit affinity gives thread `number` of either side.
    fn explicit_cores(&self, number: usize) -> Option<CpuSet> {
        self.affinity.of_thread(&self.cores, Some(number).filter(|&number| number < MAX_WORKERS)).map(set_of)
    }

    pub fn pin_enclave_threads(&self) {
        for number in 0..MAX_WORKERS + MAX_THREADS {
            self.explicit_cores(number).inspect(|cores| self.confine(number, cores));
        }
    }

    /// For the host's own thread `number` to call.
    pub fn pin_host_thread(&self, number: usize) {
        self.explicit_cores(number).inspect(|cores| _ = sched_setaffinity(THIS_THREAD, cores));
    }

    pub fn pin_caller(&self) -> std::io::Result<()> {
        let cores = self.affinity.of_caller(&self.cores, self.pinned_callers.fetch_add(1, Relaxed));
        Ok(cores.map_or(Ok(()), |cores| sched_setaffinity(THIS_THREAD, &set_of(cores)))?)
    }

    /// A failure costs only speed. A jail wrote the thread's id, so that is checked to be one of its own.
    fn confine(&self, thread: usize, cores: &CpuSet) {
        let id = Pid::from_raw(self.channel.ecalls().thread(thread).id.load(Relaxed) as i32);
        if id != THIS_THREAD && process::has_thread(self.process, id) {
            let _ = sched_setaffinity(id, cores);
        }
    }
}

fn set_of(cores: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core).expect("the core came from a set"));
    set
}
