//! Where the library's own threads run.
//!
//! The kernel likes to wake a thread on its waker's core. Two threads that then poll for each other there make no
//! progress until it notices, so an enclave thread that is about to poll is kept off its callers' cores. A thread is
//! never restricted while it runs an OCALL handler, because the threads that a handler spawns would inherit that.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use crossbeam_utils::CachePadded;
use enclave_calls_core::boundary::layout::{FIRST_LOCAL_THREAD, MAX_LOCAL_THREADS, MAX_WORKERS};
use enclave_calls_policy::placement::{Affinity, note_caller, of_caller, of_thread};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use crate::channel::Channel;
use crate::lock;
use crate::os::cores::{self, THIS_THREAD, TOPOLOGY, members, set_of};
use crate::os::process;

pub struct Placement {
    channel: Arc<Channel>,
    affinity: Affinity,
    /// The cores that the launching thread may use.
    cores: Vec<usize>,
    /// The process that holds the enclave.
    process: Pid,
    /// Like a jail's main thread, it is never moved, so its cores are the user's choice, as by `taskset -a`.
    pub reactor: OnceLock<Pid>,
    /// How many those were at the last look.
    allowed: AtomicUsize,
    /// The host's first worker, and whether it is tied to a core until it wakes.
    host_worker: Mutex<Option<(Pid, bool)>>,
    /// For each worker and fallback thread, the cores of the callers that it is kept away from.
    callers: Box<[CachePadded<Mutex<Vec<usize>>>]>,
    pinned_callers: AtomicUsize,
}

impl Placement {
    pub fn new(channel: Arc<Channel>, affinity: Affinity, process: Pid) -> Self {
        let mut cores = Vec::from_iter(members(&sched_getaffinity(THIS_THREAD).unwrap_or_default()));
        match affinity {
            Affinity::Floating => {}
            Affinity::Sharing => cores = sched_getcpu().map_or(cores, |core| vec![core]),
            _ => TOPOLOGY.order(affinity, &mut cores),
        }
        let callers = (0..FIRST_LOCAL_THREAD).map(|_| Mutex::new(Vec::with_capacity(4)).into()).collect();
        let (reactor, host_worker) = Default::default();
        let (allowed, pinned_callers) = (cores.len().into(), 0.into());
        Self { channel, affinity, cores, process, reactor, host_worker, allowed, callers, pinned_callers }
    }

    /// Keeps enclave thread `thread` off the calling thread's core.
    pub fn keep_away(&self, thread: usize) {
        let callers = self.callers.get(thread).filter(|_| self.affinity == Affinity::Floating);
        let Some((mut callers, core)) = callers.and_then(|each| each.try_lock().ok()).zip(sched_getcpu().ok()) else {
            return;
        };
        if note_caller(&mut callers, core, self.allowed.load(Relaxed)) {
            self.place(thread, |allowed| set_of(TOPOLOGY.away_from(&callers, members(allowed))));
        }
    }

    /// Lets it run anywhere again.
    pub fn free(&self, thread: usize) {
        if let Some(mut callers) = self.callers[thread].try_lock().ok().filter(|callers| !callers.is_empty()) {
            callers.clear();
            self.place(thread, CpuSet::clone);
        }
    }

    /// Keeps it on `core`, if the user allows that core and has not given it others.
    pub fn keep_on(&self, thread: usize, core: usize) {
        if self.explicit_cores(thread).is_none() {
            self.place(thread, |allowed| only(core, allowed));
        }
    }

    /// Has the host's worker, if it `is_asleep`, wake on this thread's core. The kernel would pick the idle one of
    /// the enclave thread that waits for an OCALL, which is the very thread that the worker is to poll for.
    pub fn bring_host_worker(&self, is_asleep: impl FnOnce() -> bool) {
        let Ok(mut worker) = self.host_worker.try_lock() else { return };
        if let (Some((id, is_tied)), Ok(core)) = (worker.as_mut().filter(|_| is_asleep()), sched_getcpu()) {
            *is_tied = true;
            self.apply(self.reactor.get().copied(), *id, |allowed| only(core, allowed));
        }
    }

    /// For a host worker that has woken, before it runs a handler.
    pub fn free_host_worker(&self) {
        if let Some((id, is_tied @ true)) = &mut *lock(&self.host_worker) {
            *is_tied = false;
            self.apply(self.reactor.get().copied(), *id, CpuSet::clone);
        }
    }

    fn place(&self, thread: usize, choose: impl Fn(&CpuSet) -> CpuSet) {
        let reference = if self.process == Pid::this() { self.reactor.get().copied() } else { Some(self.process) };
        self.id_of(thread).inspect(|&id| self.apply(reference, id, choose));
    }

    /// A failure costs only speed.
    fn apply(&self, reference: Option<Pid>, id: Pid, choose: impl Fn(&CpuSet) -> CpuSet) {
        let mut applied = None;
        // The user may change the cores between the read and the write, which would then undo that.
        while let Some(allowed) = reference.and_then(|reference| sched_getaffinity(reference).ok()) {
            if applied.as_ref() == Some(&allowed) {
                return self.allowed.store(members(&allowed).count(), Relaxed);
            }
            _ = sched_setaffinity(id, &choose(applied.insert(allowed)));
        }
    }

    /// The cores that an explicit affinity gives thread `number` of either side.
    fn explicit_cores(&self, number: usize) -> Option<&[usize]> {
        of_thread(self.affinity, &self.cores, Some(number).filter(|&number| number < MAX_WORKERS))
    }

    pub fn pin_enclave_threads(&self) {
        for number in 0..FIRST_LOCAL_THREAD + MAX_LOCAL_THREADS {
            let pin = |cores| cores::confine(self.id_of(number)?, cores).ok();
            self.explicit_cores(number).and_then(pin);
        }
    }

    /// For the host's own thread `number` to call.
    pub fn pin_host_thread(&self, number: usize) {
        if number == 0 && self.affinity == Affinity::Floating {
            *lock(&self.host_worker) = Some((nix::unistd::gettid(), false));
        }
        self.explicit_cores(number).inspect(|cores| _ = cores::confine(THIS_THREAD, cores));
    }

    pub fn pin_caller(&self) -> std::io::Result<()> {
        let cores = of_caller(self.affinity, &self.cores, self.pinned_callers.fetch_add(1, Relaxed));
        Ok(cores.map_or(Ok(()), |cores| cores::confine(THIS_THREAD, cores))?)
    }

    /// A jail wrote the thread's id, so that is checked to be one of its own.
    pub fn id_of(&self, thread: usize) -> Option<Pid> {
        let id = Pid::from_raw(self.channel.ecalls().thread(thread).id.load(Relaxed) as i32);
        (id != THIS_THREAD && process::has_thread(self.process, id)).then_some(id)
    }
}

fn only(core: usize, allowed: &CpuSet) -> CpuSet {
    if allowed.is_set(core) == Ok(true) { set_of([core]) } else { *allowed }
}
