//! Hands out ECALL slots. While some are free, a thread reuses its last one; when none is, callers wait in order.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use enclave_calls_core::error::{Failure, Fallible};
use enclave_calls_core::protocol::{Lease, Leases, Queue};

use crate::lock;
use crate::shared::Shared;

thread_local!(static LAST_SLOT: Cell<usize> = const { Cell::new(0) });

pub struct Slots {
    pub leases: Leases,
    /// The length of `line.waiting`, for the fast path.
    waiting: AtomicUsize,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Line {
    arrivals: u64,
    waiting: BTreeMap<u64, Waker>,
    granted: BTreeMap<u64, Lease>,
}

impl Slots {
    pub fn new(queue: &Queue<'_>) -> Self {
        Self { leases: Leases::new(queue), waiting: AtomicUsize::new(0), line: Mutex::default() }
    }

    /// A slot, unless none is free or others are waiting.
    #[inline(always)]
    pub fn try_acquire(&self) -> Option<Lease> {
        if self.waiting.load(Relaxed) != 0 {
            return None;
        }
        self.leases.take(LAST_SLOT.get()).or_else(|| self.move_on())
    }

    #[cold]
    fn move_on(&self) -> Option<Lease> {
        self.leases.take_any().inspect(|lease| LAST_SLOT.set(lease.index()))
    }

    #[inline(always)]
    pub fn release(&self, lease: Lease) {
        self.leases.give_back(lease);
        // With the store in `Place::poll`: either the waiter sees the free slot, or this thread sees the waiter.
        if self.waiting.load(SeqCst) != 0 {
            self.grant();
        }
    }

    #[cold]
    fn grant(&self) {
        loop {
            let mut line = lock(&self.line);
            let Some(first) = line.waiting.first_entry() else { return };
            let Some(lease) = self.leases.take_any() else { return };
            let (arrival, waker) = first.remove_entry();
            line.granted.insert(arrival, lease);
            self.waiting.store(line.waiting.len(), SeqCst);
            drop(line);
            waker.wake();
        }
    }

    /// Wakes the waiters, to see that the enclave is closed.
    pub fn wake_all(&self) {
        let wakers: Vec<_> = lock(&self.line).waiting.values().cloned().collect();
        wakers.into_iter().for_each(Waker::wake);
    }

    pub fn join_line(&self) -> Place<'_> {
        Place { slots: self, arrival: None }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }
}

/// A place in the line. Dropping it passes on whatever it was granted.
pub struct Place<'a> {
    slots: &'a Slots,
    arrival: Option<u64>,
}

impl Place<'_> {
    /// The slot, or else `waker` is woken when there is one.
    pub fn poll(&mut self, waker: &Waker) -> Option<Lease> {
        let mut line = lock(&self.slots.line);
        if let Some(lease) = self.arrival.and_then(|arrival| line.granted.remove(&arrival)) {
            self.arrival = None;
            return Some(lease);
        }
        let is_new = self.arrival.is_none();
        line.arrivals += 1;
        let arrival = *self.arrival.get_or_insert(line.arrivals);
        line.waiting.insert(arrival, waker.clone());
        self.slots.waiting.store(line.waiting.len(), SeqCst);
        // Behind other waiters, a slot that is free now is being granted by the thread that freed it.
        if is_new && line.waiting.len() == 1 {
            drop(line);
            std::sync::atomic::fence(SeqCst);
            self.slots.grant();
        }
        None
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Some(arrival) = self.arrival else { return };
        let mut line = lock(&self.slots.line);
        let (waker, granted) = (line.waiting.remove(&arrival), line.granted.remove(&arrival));
        self.slots.waiting.store(line.waiting.len(), SeqCst);
        drop((line, waker));
        if let Some(lease) = granted {
            self.slots.release(lease);
        }
    }
}

impl Shared {
    /// Blocks until a slot is free.
    #[cold]
    pub fn wait_for_slot(&self, deadline: Option<Instant>) -> Fallible<Lease> {
        struct Unpark(Thread);
        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut place = self.slots.join_line();
        loop {
            if let Some(lease) = place.poll(&waker) {
                return Ok(lease);
            }
            self.admit()?;
            match deadline.map(|deadline| deadline.checked_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Some(left)) => thread::park_timeout(left),
                Some(None) => return Err(Failure::TimedOut.before_running()),
            }
        }
    }
}
