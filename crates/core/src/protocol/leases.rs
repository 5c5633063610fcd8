//! Which caller has which slot. This is private to the calling side, and no two callers write the same line.

use alloc::boxed::Box;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use crossbeam_utils::CachePadded;

use super::{Header, Link, Role};
use crate::boundary::Queue;
use crate::sync::{AtomicU64, fence};

#[derive(Default)]
struct Record {
    taken: AtomicU64,
    // Only the holder uses these two.
    last: AtomicU64,
    ticket: AtomicU64,
}

/// The caller's records for the slots of one queue.
pub struct Leases(Box<[CachePadded<Record>]>);

/// The right to call through one slot. It has to be given back.
#[must_use]
pub struct Lease {
    index: usize,
}

impl Lease {
    /// The slot's place in its queue.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }
}

impl Leases {
    /// All of `queue`'s slots, free.
    pub fn new(queue: &Queue<'_>) -> Self {
        Self(queue.slots().iter().map(|_| CachePadded::default()).collect())
    }

    /// Takes slot `index` if it is free.
    #[inline(always)]
    pub fn take(&self, index: usize) -> Option<Lease> {
        let taken = &self.0.get(index)?.taken;
        // Acquires from `give_back`. SeqCst orders it before the holder's check for a shutdown.
        (taken.load(Relaxed) == 0 && taken.swap(1, SeqCst) == 0).then_some(Lease { index })
    }

    /// Takes the lowest free slot, which keeps the range that workers poll short.
    pub fn take_any(&self) -> Option<Lease> {
        (0..self.0.len()).find_map(|index| self.take(index))
    }

    /// Frees a slot. Whatever the caller reads next is ordered after this.
    #[inline(always)]
    pub fn give_back(&self, lease: Lease) {
        self.0[lease.index].taken.swap(0, SeqCst);
    }

    /// How many slots are taken.
    pub fn in_use(&self) -> usize {
        fence(SeqCst);
        self.0.iter().filter(|record| record.taken.load(SeqCst) != 0).count()
    }

    /// The caller's end of a leased slot. [`Leases::close`] gives the lease back.
    #[inline(always)]
    pub(super) fn open<'a>(&self, queue: &'a Queue<'a>, Lease { index }: Lease) -> Link<'a> {
        if queue.head.reach.load(Relaxed) <= index as u64 {
            queue.head.reach.fetch_max(index as u64 + 1, Relaxed);
        }
        Link::new(queue, index, Role::Caller, Header(self.0[index].last.load(Relaxed)))
    }

    /// Remembers where the conversation on `link` has got to, for the next [`Leases::open`].
    #[inline(always)]
    pub(super) fn close(&self, link: &Link<'_>) -> Lease {
        self.0[link.index].last.store(link.last().0, Relaxed);
        Lease { index: link.index }
    }

    /// The ticket for the slot's next call. It counts the calls that were posted there.
    #[inline(always)]
    pub(super) fn next_ticket(&self, link: &Link<'_>) -> u64 {
        let record = &self.0[link.index].ticket;
        let ticket = record.load(Relaxed) + 1;
        record.store(ticket, Relaxed);
        ticket
    }

    /// The ticket of the slot's latest call.
    #[inline(always)]
    pub fn ticket(&self, link: &Link<'_>) -> u64 {
        self.0[link.index].ticket.load(Relaxed)
    }
}
