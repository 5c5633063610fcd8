//! Where the library's own threads run.
//!
//! The kernel likes to wake a thread on its waker's core. Two threads that then poll for each other there make no
//! progress until it notices, so a thread that is about to poll is kept off its peer's core.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::OnceLock;

use enclave_calls_core::boundary::Region;
use enclave_calls_core::protocol::layout::{Direction, MAX_THREADS, MAX_WORKERS};
use nix::sched::{sched_getaffinity, sched_getcpu, sched_setaffinity, CpuSet};
use nix::unistd::Pid;

use crate::backend::Affinity;
use crate::os::process;

const NO_CORE: usize = usize::MAX;

pub struct Placement {
    affinity: Affinity,
    /// The cores that the launching thread may use.
    cores: Vec<usize>,
    /// The process that holds the enclave, if that is not this one.
    pub jail: OnceLock<Pid>,
    /// For each direction and thread, the core that it is kept off.
    avoided: [Box<[AtomicUsize]>; 2],
    pinned_callers: AtomicUsize,
}

impl Placement {
    pub fn new(affinity: Affinity) -> Self {
        let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
        let only = sched_getcpu().ok().filter(|_| affinity == Affinity::Sharing);
        let is_used = |&core: &usize| allowed.is_set(core) == Ok(true) && only.is_none_or(|only| only == core);
        let cores = (0..CpuSet::count()).filter(is_used).collect();
        let avoided = [(); 2].map(|()| (0..MAX_WORKERS + MAX_THREADS).map(|_| AtomicUsize::new(NO_CORE)).collect());
        Self { affinity, cores, jail: OnceLock::new(), avoided, pinned_callers: AtomicUsize::new(0) }
    }

    /// Keeps `thread` off the calling thread's core.
    pub fn steer(&self, region: &Region, direction: Direction, thread: usize) {
        if self.affinity == Affinity::Floating && self.cores.len() > 1 {
            self.avoid(region, direction, thread, sched_getcpu().unwrap_or(NO_CORE));
        }
    }

    /// Lets `thread` run anywhere again.
    pub fn free(&self, region: &Region, direction: Direction, thread: usize) {
        self.avoid(region, direction, thread, NO_CORE);
    }

    fn avoid(&self, region: &Region, direction: Direction, thread: usize, core: usize) {
        let avoided = self.avoided[direction as usize].get(thread);
        if avoided.is_some_and(|avoided| avoided.load(Relaxed) != core && avoided.swap(core, Relaxed) != core) {
            self.confine(region, direction, thread, self.cores.iter().filter(|&&other| other != core));
        }
    }

    /// Applies an explicit affinity to the first `count` workers, or to all threads if they share a core.
    pub fn pin_workers(&self, region: &Region, direction: Direction, count: usize) {
        for worker in 0..if self.affinity == Affinity::Sharing { MAX_WORKERS + MAX_THREADS } else { count } {
            match self.affinity {
                Affinity::Floating => {}
                Affinity::Grouping => {
                    self.confine(region, direction, worker, self.cores.iter().skip(self.cores.len() / 2))
                }
                Affinity::Pairing | Affinity::Sharing => {
                    self.confine(region, direction, worker, self.cores.iter().cycle().skip(worker).take(1))
                }
            }
        }
    }

    pub fn pin_caller(&self) -> std::io::Result<()> {
        let turn = self.pinned_callers.fetch_add(1, Relaxed);
        let cores = match self.affinity {
            Affinity::Floating => return Ok(()),
            Affinity::Grouping => set_of(self.cores.iter().take((self.cores.len() / 2).max(1))),
            Affinity::Pairing | Affinity::Sharing => {
                set_of(self.cores.iter().cycle().skip(turn % self.cores.len().max(1)).take(1))
            }
        };
        Ok(sched_setaffinity(Pid::from_raw(0), &cores)?)
    }

    /// A failure costs only speed. A jail wrote the thread's id, so that is checked to be one of its own.
    fn confine<'a>(
        &self,
        region: &Region,
        direction: Direction,
        thread: usize,
        cores: impl Iterator<Item = &'a usize>,
    ) {
        let id = Pid::from_raw(region.queue(direction).post(thread).thread_id.load(Relaxed) as i32);
        let owner = match (self.jail.get(), direction) {
            (Some(jail), Direction::Ecall) => *jail,
            // It could name any thread of the host here.
            (Some(_), Direction::Ocall) => return,
            (None, _) => Pid::this(),
        };
        if id.as_raw() != 0 && process::has_thread(owner, id) {
            let _ = sched_setaffinity(id, &set_of(cores));
        }
    }
}

fn set_of<'a>(cores: impl Iterator<Item = &'a usize>) -> CpuSet {
    let mut set = CpuSet::new();
    cores.for_each(|&core| set.set(core).expect("the core came from a set"));
    set
}
