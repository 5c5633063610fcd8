//! The untrusted code around an enclave, in the process that holds it: the host itself, or a jail.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};

use enclave_calls_core::boundary::Region;
use enclave_calls_core::boundary::layout::{Direction, FIRST_LOCAL_THREAD, MAX_THREADS, MAX_WORKERS, Phase};
use enclave_calls_core::error::{Ending, LaunchError};
use enclave_calls_core::protocol::exit_report;
use enclave_calls_core::protocol::frame::{self, Activity};
use enclave_calls_core::trusted::{entry, exit};
use enclave_calls_policy::settings::DEFAULT_THREADS;
use nix::unistd::Pid;

use super::driver::{Launch, Started, ThreadCounts};
use super::permits::Permits;
use crate::os::threads::{self, Threads, named};
use crate::os::{futex, heap, process};
use crate::pool::{self, Server};

/// The owner of the frames that [`on_exit`] looks for.
pub const ENTERING: usize = 0;

/// A backend's way into the enclave.
pub trait Transition: Send + Sync {
    /// Carries out an operation of [`entry`] on this thread.
    fn enter(&self, operation: u64) -> Result<(), Ending>;

    /// How many threads can be inside at once, if the enclave itself has a limit.
    fn capacity(&self) -> Option<usize> {
        None
    }
}

/// The host's part of the one real OCALL, on every backend.
pub fn on_exit(operation: u64, word: usize) {
    match operation & 0xff {
        exit::SLEEP => futex::wait(word, operation >> 32, None),
        exit::WAKE => futex::wake_one(word),
        exit::WAKE_ALL => futex::wake_all(word),
        _ => {
            frame::find(ENTERING, |activity| {
                let Activity::Entering(advance) = activity else { return None };
                advance();
                Some(())
            });
        }
    }
}

/// An enclave with its threads.
pub struct Container {
    /// A thread needs one to enter, unless it is in an OCALL.
    pub permits: Permits,
    transition: Box<dyn Transition>,
    region: Arc<Region>,
    threads: usize,
    counts: ThreadCounts,
    on_ending: Box<dyn Fn(Ending) + Send + Sync>,
}

impl Container {
    /// `on_ending` hears when the enclave has ended.
    pub fn new(
        transition: Box<dyn Transition>,
        region: Region,
        mut counts: ThreadCounts,
        on_ending: impl Fn(Ending) + Send + Sync + 'static,
    ) -> Result<Arc<Self>, String> {
        let capacity = transition.capacity();
        let threads = counts.threads.or(capacity.map(|most| most.min(MAX_THREADS))).unwrap_or(DEFAULT_THREADS);
        if let Some(capacity) = capacity.filter(|&capacity| threads > capacity) {
            return Err(format!("{threads} threads are configured, but the image has {capacity}; raise its `threads`"));
        }
        if !counts.workers_are_explicit {
            counts.workers = counts.workers.min(threads.div_ceil(2));
        } else if counts.workers > threads {
            return Err(format!("{} workers are configured, but the enclave has {threads} threads", counts.workers));
        }
        let (region, on_ending) = (Arc::new(region), Box::new(on_ending));
        region.control().settings.threads.store(threads as u64, Relaxed);
        region.control().settings.workers.store(counts.workers as u64, Relaxed);
        Ok(Arc::new(Self {
            permits: Permits::new(threads, region.clone()),
            transition,
            region,
            threads,
            counts,
            on_ending,
        }))
    }

    /// Starts an enclave that is in the host's own process.
    pub fn start_here(transition: impl Transition + 'static, launch: Launch<'_>) -> Result<Started, LaunchError> {
        let (region, channel) = (launch.channel.another_view()?, launch.channel.clone());
        let container = Self::new(Box::new(transition), region, launch.counts, move |cause| drop(channel.end(cause)))?;
        let (pool, monitored) = (container.start_threads(None)?, container.clone());
        launch.threads.spawn(named("enclave-monitor"), move || {
            monitored.finish(pool);
            (monitored.on_ending)(Ending::ShutDown);
        })?;
        Ok(Started { entry: Some(container), process: Pid::this() })
    }

    /// Starts the threads. `confine` runs once each has made its last set-up system call, and before any enters.
    pub fn start_threads(
        self: &Arc<Self>,
        confine: Option<&dyn Fn() -> Result<(), LaunchError>>,
    ) -> Result<Threads, LaunchError> {
        let (pool, may_serve, is_confined) = (Threads::default(), Arc::new(OnceLock::new()), confine.is_some());
        let (setting_up, all_set_up) = mpsc::channel::<()>();
        let kinds = [(0, self.counts.workers), (FIRST_LOCAL_THREAD, self.counts.local), (MAX_WORKERS, self.threads)];
        let started = kinds.into_iter().flat_map(|(first, count)| first..first + count).try_for_each(|number| {
            let (container, may_serve, setting_up) = (self.clone(), may_serve.clone(), setting_up.clone());
            pool.spawn(named("enclave-ecalls").stack_size(self.counts.stack_size), move || {
                pool::set_up(&*container, number);
                if is_confined {
                    heap::join_arena();
                    process::run_rayon_here();
                }
                if is_confined && number < MAX_WORKERS {
                    threads::wake_without_preempting();
                }
                drop(setting_up);
                if *may_serve.wait() {
                    pool::run(&*container, number, is_confined);
                }
            })
        });
        drop(setting_up);
        let _ = all_set_up.recv();
        let started = started.and_then(|()| confine.map_or(Ok(()), |confine| confine()));
        may_serve.get_or_init(|| started.is_ok());
        started.map(|()| pool)
    }

    /// Waits until the threads have left for good, and then has the enclave drop its state.
    pub fn finish(&self, pool: Threads) {
        pool.join();
        if !self.region.control().reached(Phase::Ended) {
            self.enter(entry::CLOSE);
        }
    }

    /// Enters, with a permit or from inside an OCALL.
    #[inline]
    pub fn enter(&self, operation: u64) {
        let fault = self.transition.enter(operation).err();
        if let Some(cause) = exit_report::read(self.region.control()).or(fault) {
            (self.on_ending)(cause);
        }
    }
}

impl Server for Container {
    const DIRECTION: Direction = Direction::Ecall;

    fn region(&self) -> &Region {
        &self.region
    }

    fn is_over(&self) -> bool {
        self.region.control().reached(Phase::Closing)
    }

    fn poll_for_calls(&self, thread: usize, for_calls: bool) {
        let _permit = self.permits.take_when_unwanted();
        self.enter(entry::WORK | (thread as u64 | if for_calls { entry::FOR_CALLS } else { 0 }) << 8);
    }

    fn serve_waiting(&self, thread: usize) {
        let _permit = self.permits.take();
        self.enter(entry::SERVE_WAITING | (thread as u64) << 8);
    }
}
