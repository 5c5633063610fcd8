//! The cores that the workers of all enclaves in this process share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, RwLock, Weak};

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_policy::constants::LONGEST_PAUSE;
use enclave_calls_policy::placement::Affinity;
use enclave_calls_policy::workers::another_fits;

use crate::channel::Channel;

/// Each enclave, with how many workers it has for each direction.
static ENCLAVES: RwLock<Vec<(Weak<Channel>, [usize; 2])>> = RwLock::new(Vec::new());

/// The cores in the calling thread's affinity mask, or fewer if its cgroup has a quota.
pub fn count_cores(affinity: Affinity) -> usize {
    std::thread::available_parallelism().ok().filter(|_| affinity != Affinity::Sharing).map_or(1, usize::from)
}

pub struct Budget {
    affinity: Affinity,
    cores: AtomicUsize,
    next_count: AtomicU64,
    is_stale: AtomicBool,
}

impl Budget {
    pub fn new(affinity: Affinity, cores: usize) -> Self {
        Self { affinity, cores: cores.into(), next_count: 0.into(), is_stale: false.into() }
    }

    pub fn join(&self, channel: &Arc<Channel>, workers: [usize; 2], now: u64) {
        self.next_count.store(now + LONGEST_PAUSE, Relaxed);
        if let Ok(mut enclaves) = ENCLAVES.write() {
            enclaves.retain(|(channel, _)| channel.strong_count() > 0);
            enclaves.push((Arc::downgrade(channel), workers));
        }
    }

    pub fn cores(&self) -> usize {
        self.cores.load(Relaxed)
    }

    /// Whether one more worker fits. Enclave workers come first, because they also spare the host's: their callers
    /// serve the OCALLs. A caller never waits for the answer.
    pub fn has_room(&self, direction: Direction) -> bool {
        let awake = |(channel, counts): &(Weak<Channel>, [usize; 2])| {
            let channel = channel.upgrade().filter(|channel| channel.check().is_ok())?;
            let rivals = channel.region.control().queues.iter().zip(counts).take(direction as usize + 1);
            let workers = rivals.flat_map(|(queue, &count)| &queue.threads.0[..count]);
            Some(workers.filter(|worker| !worker.wait.is_asleep()).count())
        };
        ENCLAVES.try_read().is_ok_and(|enclaves| another_fits(enclaves.iter().filter_map(awake).sum(), self.cores()))
    }

    /// Has the reactor count the cores again, if that is due. A caller cannot, as it may be pinned to one of them.
    pub fn refresh(&self, channel: &Channel, now: u64) {
        if now >= self.next_count.load(Relaxed) {
            self.next_count.store(now + LONGEST_PAUSE, Relaxed);
            self.is_stale.store(true, Relaxed);
            channel.wake_reactor();
        }
    }

    /// For the reactor. Says whether the number of cores has changed.
    pub fn recount(&self) -> bool {
        self.is_stale.swap(false, Relaxed) && {
            let cores = count_cores(self.affinity);
            self.cores.swap(cores, Relaxed) != cores
        }
    }
}
