//! Hands out ECALL slots. While some are free, a thread reuses its last one; when none is, callers wait in order.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Waker;

use enclave_calls_core::boundary::Queue;
use enclave_calls_core::protocol::{Lease, Leases};
use enclave_calls_core::sync::{AtomicU64, Mutex, fence};

thread_local!(static LAST_SLOT: Cell<usize> = const { Cell::new(0) });

pub struct Line {
    pub leases: Leases,
    /// The length of `places.waiting`, for the fast path.
    waiting: AtomicU64,
    places: Mutex<Places>,
}

/// A place in the line. Lower ones are served first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Default)]
struct Places {
    last: Ticket,
    waiting: BTreeMap<Ticket, Waker>,
    granted: BTreeMap<Ticket, Lease>,
}

impl Line {
    pub(super) fn new(queue: &Queue<'_>) -> Self {
        Self { leases: Leases::new(queue), waiting: AtomicU64::new(0), places: Mutex::new(Places::default()) }
    }

    /// A slot, unless none is free or others are waiting.
    #[inline(always)]
    pub fn try_acquire(&self) -> Option<Lease> {
        #[cold]
        fn another(leases: &Leases) -> Option<Lease> {
            leases.take_any().inspect(|lease| LAST_SLOT.set(lease.index()))
        }
        (self.waiting() == 0).then(|| self.leases.take(LAST_SLOT.get()).or_else(|| another(&self.leases)))?
    }

    /// Has this thread try slot `index` first.
    pub fn prefer(&self, index: usize) {
        LAST_SLOT.set(index);
    }

    #[inline(always)]
    pub fn release(&self, lease: Lease) {
        self.leases.give_back(lease);
        // With the fence in `join`: either the waiter sees the free slot, or this thread sees the waiter.
        if self.waiting.load(SeqCst) != 0 {
            self.grant();
        }
    }

    #[inline(always)]
    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed) as usize
    }

    pub fn is_granted(&self, ticket: Ticket) -> bool {
        self.places.lock().granted.contains_key(&ticket)
    }

    pub(super) fn join(&self, waker: Waker) -> Ticket {
        let mut places = self.places.lock();
        places.last.0 += 1;
        let ticket = places.last;
        places.waiting.insert(ticket, waker);
        let is_first = self.waiting.fetch_add(1, SeqCst) == 0;
        drop(places);
        // Behind other waiters, a slot that is free now is being granted by the thread that freed it.
        if is_first {
            fence(SeqCst);
            self.grant();
        }
        ticket
    }

    pub(super) fn leave(&self, ticket: Ticket) -> Option<Lease> {
        let mut places = self.places.lock();
        if places.waiting.remove(&ticket).is_some() {
            self.waiting.fetch_sub(1, SeqCst);
        }
        places.granted.remove(&ticket)
    }

    /// Wakes the waiters, to see that the channel is no longer open.
    pub(super) fn wake_all(&self) {
        let wakers: Vec<_> = self.places.lock().waiting.values().cloned().collect();
        wakers.into_iter().for_each(Waker::wake);
    }

    #[cold]
    fn grant(&self) {
        loop {
            let mut places = self.places.lock();
            let Some(first) = places.waiting.first_entry() else { return };
            let Some(lease) = self.leases.take_any() else { return };
            let (ticket, waker) = first.remove_entry();
            places.granted.insert(ticket, lease);
            self.waiting.fetch_sub(1, SeqCst);
            drop(places);
            waker.wake();
        }
    }
}
