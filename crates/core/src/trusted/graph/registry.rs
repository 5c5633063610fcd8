//! What an enclave keeps of its graphs between their turns, and for other threads to find.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use spin::mutex::SpinMutex;

use super::parallel::Jobs;
use super::{Buffers, Runtime, Unfinished};
use crate::boundary::layout::MAX_THREADS;
use crate::protocol::Side;
use crate::sync::Mutex;

/// What a paused graph is charged at least, for the buffers that it has grown.
const LEAST_CHARGE: usize = 16 << 10;

pub struct Graphs {
    buffers: CachePadded<SpinMutex<Buffers>>,
    lists: Mutex<Lists>,
    /// Whether `lists.shared` has an entry. Every fallback thread asks after every call.
    has_shared: AtomicBool,
    is_full: AtomicBool,
}

#[derive(Default)]
struct Lists {
    /// The graphs that other threads may help with. Some may have finished.
    shared: Vec<Weak<Jobs>>,
    /// Each paused graph by its name, with the bytes that it is charged.
    paused: BTreeMap<u64, (Unfinished, usize)>,
    paused_bytes: usize,
    last_name: u64,
}

impl Default for Graphs {
    fn default() -> Self {
        let (buffers, has_shared, is_full) = Default::default();
        Self { buffers, lists: Mutex::new(Lists::default()), has_shared, is_full }
    }
}

impl Graphs {
    /// Runs `body` with empty buffers: those of the last graph, unless another graph has them.
    #[inline(always)]
    pub(super) fn with_buffers<R>(&self, mut body: impl FnMut(&mut Buffers) -> R) -> R {
        let Some(mut kept) = self.buffers.try_lock() else { return body(&mut Buffers::default()) };
        let outcome = body(&mut kept);
        kept.clear();
        outcome
    }

    /// Lets other threads help with `jobs` for as long as they exist.
    pub(super) fn share(&self, jobs: &Arc<Jobs>) {
        let mut lists = self.lists.lock();
        lists.shared.retain(|jobs| jobs.strong_count() > 0);
        lists.shared.push(Arc::downgrade(jobs));
        self.has_shared.store(true, Relaxed);
    }

    /// Runs one node of a graph that wants help, and says whether there was one. The last free thread is left to
    /// calls, because nodes that wait for a call would otherwise wait for ever.
    pub fn help(&self, runtime: &Runtime) -> bool {
        if !self.has_shared.load(Relaxed) || runtime.region().control().demand.saturated.load(Relaxed) != 0 {
            return false;
        }
        let mut lists = self.lists.lock();
        lists.shared.retain(|jobs| jobs.strong_count() > 0);
        self.has_shared.store(!lists.shared.is_empty(), Relaxed);
        let graphs: Vec<_> = lists.shared.iter().filter_map(Weak::upgrade).collect();
        drop(lists);
        let wanting = graphs.into_iter().find(|jobs| jobs.admit_helper());
        wanting.is_some_and(|jobs| jobs.help(runtime))
    }

    /// Whether new graphs have to wait. Those that run can always pause, and there is at most one for each thread.
    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// Keeps `graph`, which holds `size` bytes, and returns its name.
    pub(super) fn pause(&self, runtime: &Runtime, graph: Unfinished, size: usize) -> u64 {
        let (mut lists, charge) = (self.lists.lock(), size.max(LEAST_CHARGE));
        let name = lists.last_name + 1;
        lists.paused.insert(name, (graph, charge));
        (lists.last_name, lists.paused_bytes) = (name, lists.paused_bytes + charge);
        self.note_room(runtime, &lists);
        name
    }

    pub(super) fn take_paused(&self, runtime: &Runtime, name: u64) -> Option<Unfinished> {
        let mut lists = self.lists.lock();
        let (graph, charge) = lists.paused.remove(&name)?;
        lists.paused_bytes -= charge;
        self.note_room(runtime, &lists);
        Some(graph)
    }

    /// With a paused graph for each thread, a new one would have to wait for a thread anyway, so holding it back
    /// cannot cause a deadlock.
    fn note_room(&self, runtime: &Runtime, lists: &Lists) {
        let threads = runtime.region().control().settings.threads.load(Relaxed) as usize;
        let has_one_per_thread = lists.paused.len() >= threads.min(MAX_THREADS);
        self.is_full.store(has_one_per_thread && lists.paused_bytes >= runtime.platform.paused_limit, Relaxed);
    }

    /// Drops the paused graphs.
    pub fn close(&self) {
        // A graph may hold the last reference to the user's state, whose destructor must not run under the lock.
        let paused = mem::take(&mut self.lists.lock().paused);
        drop(paused);
    }
}
