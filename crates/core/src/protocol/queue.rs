//! The slots of one direction, and how serving threads find and claim their calls.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::layout::{Post, QueueHead, Slot, WINDOW_WORDS};
use super::{bell, window, Flag, Header, Kind, Link, Role, Side, Watch};
use crate::boundary::{clamp, prepare_to_read, Word};
use crate::sync::{pause, AtomicU64};

/// Slots that a worker looks at in one poll, besides the one that it last served.
const SWEEP: usize = 8;
/// Polls that a worker gives to one slot alone, when that has had two calls in a row.
const LINGER: u32 = if cfg!(loom) { 1 } else { 16 };

/// The slots of one direction.
pub struct Queue<'a> {
    /// The words about its threads.
    pub head: &'a QueueHead,
    slots: &'a [Slot],
    windows: &'a [Word],
    /// Where relief threads look first, so that no waiting call is passed over for ever.
    next_relieved: AtomicU64,
}

impl<'a> Queue<'a> {
    pub(crate) fn new(head: &'a QueueHead, slots: &'a [Slot], windows: &'a [Word]) -> Self {
        Self { head, slots, windows, next_relieved: AtomicU64::new(0) }
    }

    /// The slots.
    #[inline]
    pub fn slots(&self) -> &'a [Slot] {
        self.slots
    }

    /// The window of slot `index`.
    #[inline(always)]
    pub(super) fn window(&self, index: usize) -> &'a [Word] {
        &self.windows[index * WINDOW_WORDS..][..WINDOW_WORDS]
    }

    /// The callee's end of a call that its caller has carried over. `index` comes from the caller.
    pub fn carried(&self, index: usize) -> Option<Link<'_>> {
        self.slots.get(index)?;
        let index = clamp(index, self.slots.len() - 1);
        let header = Header(self.slots[index].header.load(Acquire));
        let link = Link::new(self, index, Role::Callee, header);
        link.set(Flag::Direct, true);
        matches!(header.kind(), Kind::Offer | Kind::Call).then_some(link)
    }

    /// Takes the call in slot `index`, if there is one and no other thread gets it first. Returns both.
    #[inline(always)]
    fn take(&self, index: usize, wanted: impl Fn(Kind) -> bool) -> Option<(usize, Header)> {
        let slot = &self.slots[index];
        if !wanted(Header(slot.header.load(Relaxed)).kind()) {
            return None;
        }
        // The ticket comes first. If it then advances from this value, the header read after it is still open.
        // Acquire pairs with the Release of the last claim or withdrawal, and with the one in `Link::announce`.
        let ticket = slot.claim.ticket.load(Acquire);
        let header = Header(slot.header.load(Acquire));
        window::prefetch(self, index, header.size(), prepare_to_read);
        let next = ticket.wrapping_add(1);
        let is_open = wanted(header.kind()) && header.is_tagged(next);
        (is_open && slot.claim.ticket.compare_exchange(ticket, next, AcqRel, Relaxed).is_ok())
            .then_some((index, header))
    }

    /// The callee's end of a call that `thread` has taken.
    #[inline(always)]
    fn claimed(&self, (index, header): (usize, Header), thread: usize) -> Link<'_> {
        self.slots[index].claim.thread.store(thread as u64, Relaxed);
        Link::new(self, index, Role::Callee, header)
    }

    /// The post of thread number `thread`, which comes from the host.
    pub fn post(&self, thread: usize) -> &'a Post {
        let posts = &self.head.posts.0;
        &posts[clamp(thread, posts.len() - 1)]
    }

    /// Gets a relief thread to look at the slots, after a call has been posted.
    pub fn call_relief(&self, side: &impl Side) {
        if !bell::take_returning(&self.head.returning) {
            bell::announce(side, &self.head.relief);
        }
    }

    /// A relief thread's turn: serves waiting calls until there are none, or `serve` returns false.
    pub fn relieve(&self, side: &impl Side, thread: usize, mut serve: impl FnMut(&Link<'_>) -> bool) {
        let is_posted = |kind| matches!(kind, Kind::Offer | Kind::Handoff);
        loop {
            let (reach, first) = (self.reach(), self.next_relieved.load(Relaxed) as usize);
            let mut order = (first.min(reach)..reach).chain(0..first.min(reach));
            let Some(call) = order.find_map(|index| self.take(index, is_posted)) else { return };
            let link = self.claimed(call, thread);
            if reach > 1 {
                self.next_relieved.store(link.index as u64 + 1, Relaxed);
                // The caller of an offer may not have asked for relief, so this thread can be another call's.
                let is_unclaimed = |slot: &Slot| {
                    let header = Header(slot.header.load(Relaxed));
                    is_posted(header.kind()) && header.is_tagged(slot.claim.ticket.load(Relaxed).wrapping_add(1))
                };
                if link.last().kind() == Kind::Offer && self.slots[..reach].iter().any(is_unclaimed) {
                    bell::announce(side, &self.head.relief);
                }
            }
            if !serve(&link) {
                return;
            }
            if self.head.make_room.load(Relaxed) != 0 {
                // Calls may still be waiting. The event brings this thread back, behind the one that wants room.
                self.head.relief.fetch_add(1, Relaxed);
                return;
            }
        }
    }

    /// A worker's turn: polls for calls until `idle`, which hears how many polls in a row found none, or `serve`
    /// returns false.
    #[inline]
    pub fn work(&self, thread: usize, mut serve: impl FnMut(&Link<'_>) -> bool, mut idle: impl FnMut(u32) -> bool) {
        let (state, is_offer) = (&self.post(thread).state, |kind| kind == Kind::Offer);
        let (mut latest, mut cursor, mut misses, mut expected) = (0, 0, 0u32, None::<(Watch<'_>, u32)>);
        self.head.polling.fetch_add(1, Relaxed);
        state.store(Post::SPINNING, Relaxed);
        while self.head.make_room.load(Relaxed) == 0 {
            let reach = self.reach();
            let elsewhere = (0..SWEEP.min(reach - 1)).find_map(|_| {
                cursor = if cursor + 1 < reach { cursor + 1 } else { 0 };
                (cursor != latest).then(|| self.take(cursor, is_offer))?
            });
            if let (None, Some((watch, hush))) = (elsewhere, expected.take()) {
                watch.poll(hush, LINGER);
            }
            let Some(call) = elsewhere.or_else(|| self.take(latest, is_offer)) else {
                misses = misses.saturating_add(1);
                if !idle(misses) {
                    break;
                }
                pause();
                continue;
            };
            let link = self.claimed(call, thread);
            link.set(Flag::ByWorker, true);
            state.store(Post::BUSY, Relaxed);
            if !serve(&link) {
                break;
            }
            expected = (link.index == latest).then(|| (link.watch(), link.hush()));
            (latest, misses) = (link.index, 0);
            state.store(Post::SPINNING, Relaxed);
        }
        self.head.polling.fetch_sub(1, Relaxed);
    }

    /// Runs `job` on a worker, which does not count as polling meanwhile.
    pub fn aside(&self, thread: usize, job: impl FnOnce()) {
        self.head.polling.fetch_sub(1, Relaxed);
        self.post(thread).state.store(Post::BUSY, Relaxed);
        job();
        self.post(thread).state.store(Post::SPINNING, Relaxed);
        self.head.polling.fetch_add(1, Relaxed);
    }

    /// Whether a worker says that it is polling.
    #[inline]
    pub fn is_polled(&self) -> bool {
        self.head.polling.load(Relaxed) != 0
    }

    #[inline]
    fn reach(&self) -> usize {
        clamp(self.head.reach.load(Relaxed) as usize, self.slots.len()).max(1)
    }
}
