//! One side's objects, by the numbers that the other side has for them.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam_utils::CachePadded;

use super::Release;
use crate::error::Failure;
use crate::sync::Mutex;

/// Calls on different objects seldom meet at a lock.
const SHARDS: usize = if cfg!(loom) { 2 } else { 64 };

/// So many objects may wait for their release, or the limit if that is more. Any further ones count against the limit.
const MOST_PENDING: u64 = 1 << 16;

/// An object of any type.
pub type Shared = Arc<dyn Any + Send + Sync>;

/// Each object has the number of the peer's call whose reply it was in, or else zero.
type Shard = Mutex<BTreeMap<u64, (Shared, u64)>>;

/// A call can overtake the release of a handle that was dropped before it, so it says how many have been dropped.
#[derive(Default)]
struct Counts {
    objects: u64,
    /// The handles that the peer says it has dropped.
    announced: u64,
    /// Those whose release has arrived.
    released: u64,
}

/// No number is ever used twice, so a stale handle finds nothing.
pub struct Objects {
    shards: [CachePadded<Shard>; SHARDS],
    last_number: AtomicU64,
    counts: Mutex<Counts>,
    limit: u64,
    /// Counts the handles to the peer's objects that this side has dropped.
    pub(crate) dropped: AtomicU64,
    is_closed: AtomicBool,
}

impl Objects {
    /// Room for `limit` objects.
    pub fn new(limit: usize) -> Self {
        let shards = core::array::from_fn(|_| Mutex::new(BTreeMap::new()).into());
        let (counts, limit) = (Mutex::new(Counts::default()), limit as u64);
        Self { shards, last_number: 0.into(), counts, limit, dropped: 0.into(), is_closed: false.into() }
    }

    pub(super) fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    #[inline(always)]
    fn shard(&self, number: u64) -> &Shard {
        &self.shards[number as usize % SHARDS]
    }

    /// Notes that the peer has dropped so many handles in all.
    pub(super) fn announce(&self, dropped: u64) {
        let mut counts = self.counts.lock();
        counts.announced = counts.announced.max(dropped);
    }

    /// After [`Objects::close`] nothing is kept. The call is left to fail, with the cause of the enclave's end.
    pub(super) fn insert(&self, object: &Shared, call: u64) -> Result<u64, Failure> {
        let number = self.next_number();
        let mut shard = self.shard(number).lock();
        if !self.is_closed.load(SeqCst) {
            let mut counts = self.counts.lock();
            let pending = counts.announced.saturating_sub(counts.released).min(self.limit.max(MOST_PENDING));
            if counts.objects >= self.limit + pending {
                return Err(Failure::TooManyObjects { limit: self.limit });
            }
            counts.objects += 1;
            shard.insert(number, (object.clone(), call));
        }
        Ok(number)
    }

    /// The object with this number, which comes from the peer, if it is a `T`.
    #[inline]
    pub fn get<T: Any + Send + Sync>(&self, number: u64) -> Result<Arc<T>, Failure> {
        let object = self.shard(number).lock().get(&number).map(|(object, _)| object.clone());
        let object = object.and_then(|object| object.downcast().ok()).ok_or(Failure::BadHandle)?;
        // The processor must not run ahead with an object of another type.
        crate::boundary::speculation_fence();
        Ok(object)
    }

    /// Drops objects, as the peer asks. One that is in a call lives until that returns.
    pub fn release(&self, Release { object, call }: Release) {
        self.remove(object, object != 0);
        if call != 0 {
            self.release_all(|of_call| of_call == call);
        }
    }

    pub(super) fn remove(&self, number: u64, by_peer: bool) {
        // A destructor may make calls, so it runs outside the locks.
        let removed = self.shard(number).lock().remove(&number);
        let mut counts = self.counts.lock();
        counts.objects -= u64::from(removed.is_some());
        counts.released += u64::from(by_peer);
    }

    /// Drops them all, and takes no more.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.release_all(|_| true);
    }

    fn release_all(&self, is_of: impl Fn(u64) -> bool) {
        for shard in &self.shards {
            let numbers = Vec::from_iter(shard.lock().iter().filter(|(_, (_, call))| is_of(*call)).map(|(&at, _)| at));
            numbers.into_iter().for_each(|number| self.remove(number, false));
        }
    }
}
