//! The slots of one direction, and how serving threads find and claim their calls.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::layout::{Post, QueueHead, Slot, WINDOW_WORDS};
use super::link::GREEDY_POLLS;
use super::{bell, Header, Kind, Link, Mode, Role, Side};
use crate::boundary::{clamp, prepare_to_read, prepare_to_write, Word};
use crate::sync::{pause, AtomicU64};

/// Slots that a worker looks at in one poll, besides the one that it last served.
const SWEEP: usize = 8;

/// Which calls a thread takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// A worker's: switchless ones.
    Offers,
    /// A relief thread's: ordinary ones too.
    All,
}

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

    /// One end of slot `index`, where `last` is the latest header.
    #[inline(always)]
    pub fn link(&self, index: usize, role: Role, last: Header) -> Link<'a> {
        Link::new(
            self.head,
            &self.slots[index],
            &self.windows[index * WINDOW_WORDS..][..WINDOW_WORDS],
            index,
            role,
            last,
        )
    }

    /// The callee's end of a call that its caller has carried over. `index` comes from the caller.
    pub fn carried(&self, index: usize) -> Option<Link<'a>> {
        self.slots.get(index)?;
        let index = clamp(index, self.slots.len() - 1);
        let header = Header(self.slots[index].header.load(Acquire));
        let link = self.link(index, Role::Callee, header);
        link.mode.set(Mode { direct: true, ..link.mode.get() });
        matches!(header.kind(), Kind::Offer | Kind::Call).then_some(link)
    }

    /// Takes the call in slot `index`, if there is one and no other thread gets it first.
    #[inline(always)]
    pub fn claim(&self, index: usize, claim: Claim, thread: usize) -> Option<Link<'a>> {
        let slot = &self.slots[index];
        let wanted = |header: Header| match header.kind() {
            Kind::Offer => true,
            Kind::Handoff => claim == Claim::All,
            _ => false,
        };
        if !wanted(Header(slot.header.load(Relaxed))) {
            return None;
        }
        // The ticket comes first. If it then advances from this value, the header read after it is still open.
        // Acquire pairs with the Release of the last claim or withdrawal, and with the one in `Link::start`.
        let ticket = slot.claim.ticket.load(Acquire);
        let header = Header(slot.header.load(Acquire));
        let next = ticket.wrapping_add(1);
        if !wanted(header) || !header.is_tagged(next) {
            return None;
        }
        let link = self.link(index, Role::Callee, header);
        link.prefetch(header.size(), prepare_to_read);
        slot.claim.ticket.compare_exchange(ticket, next, AcqRel, Relaxed).ok()?;
        slot.claim.thread.store(thread as u64, Relaxed);
        link.mode.set(Mode { by_worker: claim == Claim::Offers, ..link.mode.get() });
        Some(link)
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
    pub fn relieve(&self, side: &impl Side, thread: usize, mut serve: impl FnMut(&Link<'a>) -> bool) {
        loop {
            let (reach, first) = (self.reach(), self.next_relieved.load(Relaxed) as usize);
            let mut order = (first.min(reach)..reach).chain(0..first.min(reach));
            let Some(link) = order.find_map(|index| self.claim(index, Claim::All, thread)) else { return };
            if reach > 1 {
                self.next_relieved.store(link.index as u64 + 1, Relaxed);
                // The caller of an offer may not have asked for relief, so this thread can be another call's.
                let is_unclaimed = |slot: &Slot| {
                    let header = Header(slot.header.load(Relaxed));
                    matches!(header.kind(), Kind::Offer | Kind::Handoff)
                        && header.is_tagged(slot.claim.ticket.load(Relaxed).wrapping_add(1))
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
    pub fn work(&self, thread: usize, mut serve: impl FnMut(&Link<'a>) -> bool, mut idle: impl FnMut(u32) -> bool) {
        let state = &self.post(thread).state;
        let (mut latest, mut cursor, mut misses, mut was_short) = (0, 0, 0u32, false);
        self.head.polling.fetch_add(1, Relaxed);
        state.store(Post::SPINNING, Relaxed);
        while self.head.make_room.load(Relaxed) == 0 {
            // See `Link::poll`. Other slots can be served meanwhile.
            let hush = if was_short { self.head.hush() } else { 0 };
            let is_hushed = misses < hush;
            if hush > 0 && !is_hushed && misses < GREEDY_POLLS {
                prepare_to_write(&self.slots[latest].header);
            }
            let (reach, mut found) = (self.reach(), None);
            for _ in 0..SWEEP.min(reach - 1) {
                cursor = if cursor + 1 < reach { cursor + 1 } else { 0 };
                found = (cursor != latest).then(|| self.claim(cursor, Claim::Offers, thread)).flatten();
                if found.is_some() {
                    break;
                }
            }
            let Some(link) = found.or_else(|| (!is_hushed).then(|| self.claim(latest, Claim::Offers, thread))?) else {
                misses = misses.saturating_add(1);
                if !idle(misses) {
                    break;
                }
                pause();
                continue;
            };
            (latest, misses) = (link.index, 0);
            state.store(Post::BUSY, Relaxed);
            if !serve(&link) {
                break;
            }
            was_short = !link.windowed.get();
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
