//! How serving threads find and claim calls: workers by polling, and fallback threads when they are woken.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::{Flag, Header, Kind, Link, Role, Side, Watch, window};
use crate::boundary::layout::{Slot, ThreadActivity};
use crate::boundary::{Queue, Word, clamp, prepare_to_read};
use crate::sync::pause;

/// Slots that a worker looks at in one poll, besides the one that it last served.
const SWEEP: usize = 8;
/// Polls that a worker gives to one slot alone, when that has had two calls in a row.
const LINGER: u32 = if cfg!(loom) { 1 } else { 16 };

/// The callee's end of a call whose caller has entered to run it. `index` comes from the caller.
pub fn entered<'a>(queue: &'a Queue<'a>, index: usize) -> Option<Link<'a>> {
    queue.slots().get(index)?;
    let index = clamp(index, queue.slots().len() - 1);
    let header = Header(queue.slots()[index].header.load(Acquire));
    let link = Link::new(queue, index, Role::Callee, header);
    link.set(Flag::Direct, true);
    matches!(header.kind(), Kind::Offer | Kind::Call).then_some(link)
}

/// Takes the call in slot `index`, if there is one and no other thread gets it first. Returns both.
#[inline(always)]
fn claim(queue: &Queue<'_>, index: usize, wanted: impl Fn(Kind) -> bool) -> Option<(usize, Header)> {
    let slot = &queue.slots()[index];
    if !wanted(Header(slot.header.load(Relaxed)).kind()) {
        return None;
    }
    // The ticket comes first. If it then advances from this value, the header read after it is still open.
    // Acquire pairs with the Release of the last claim or withdrawal, and with the one in `Link::announce`.
    let ticket = slot.claim.ticket.load(Acquire);
    let header = Header(slot.header.load(Acquire));
    window::prefetch(queue, index, header.size(), prepare_to_read);
    let next = ticket.wrapping_add(1);
    let is_open = wanted(header.kind()) && header.is_tagged(next);
    (is_open && slot.claim.ticket.replace_if(ticket, next, AcqRel)).then_some((index, header))
}

/// The callee's end of a call that `thread` has claimed.
#[inline(always)]
fn claimed<'a>(queue: &'a Queue<'a>, (index, header): (usize, Header), thread: usize) -> Link<'a> {
    queue.slots()[index].claim.thread.store(thread as u64, Relaxed);
    Link::new(queue, index, Role::Callee, header)
}

fn is_posted(kind: Kind) -> bool {
    matches!(kind, Kind::Offer | Kind::Handoff)
}

/// Whether a posted call has no thread yet.
pub fn has_unclaimed(queue: &Queue<'_>) -> bool {
    let is_unclaimed = |slot: &Slot| {
        let header = Header(slot.header.load(Relaxed));
        is_posted(header.kind()) && header.is_tagged(slot.claim.ticket.load(Relaxed).wrapping_add(1))
    };
    queue.used_slots().iter().any(is_unclaimed)
}

/// Gets a fallback thread to look at the slots, after a call has been posted.
pub fn wake_fallback(side: &impl Side, queue: &Queue<'_>) {
    if !take_one(&queue.head.returning) {
        side.wake(queue.head.fallback.add());
    }
}

/// Wakes a caller after its call's last message. A woken caller often runs at once, and calls again before its waker
/// is back in its loop. So a fallback thread counts as returning meanwhile, and that caller wakes no other.
#[inline(always)]
pub(super) fn wake_caller(side: &impl Side, link: &Link<'_>) {
    if link.is(Flag::ByWorker) || link.is(Flag::Direct) {
        return link.wake_peer(side);
    }
    let returning = &link.queue.head.returning;
    returning.fetch_add(1, Relaxed);
    link.wake_peer(side);
    link.set(Flag::OwesWakeUp, !take_one(returning));
}

/// Takes one from the count of returning threads, if it is not zero.
fn take_one(returning: &Word) -> bool {
    // The caller's Release pairs with the returning thread's Acquire, which then sees the posted call. A peer that
    // keeps changing the word gains nothing but a lost wake-up of its own, so the attempts are bounded.
    let take = |_| match returning.load(Acquire) {
        0 => Some(false),
        count => returning.replace_if(count, count - 1, AcqRel).then_some(true),
    };
    (0..1 << 16).find_map(take).unwrap_or(false)
}

/// A fallback thread's turn: serves waiting calls until there are none, or `serve` returns false.
pub fn serve_waiting(side: &impl Side, queue: &Queue<'_>, thread: usize, mut serve: impl FnMut(&Link<'_>) -> bool) {
    queue.thread(thread).set(ThreadActivity::Busy);
    let mut owes_wake_up = false;
    loop {
        let used = queue.used_slots().len();
        let first = if used > 1 { clamp(queue.head.next_slot.load(Relaxed) as usize, used) } else { 0 };
        let Some(call) = (first..used).chain(0..first).find_map(|index| claim(queue, index, is_posted)) else { return };
        let link = claimed(queue, call, thread);
        if used > 1 {
            queue.head.next_slot.store(link.index as u64 + 1, Relaxed);
            // This thread may have been meant for another call: the caller of an offer may not have woken anyone, and
            // nor has one that relied on this thread's return.
            if (owes_wake_up || link.last().kind() == Kind::Offer) && has_unclaimed(queue) {
                side.wake(queue.head.fallback.add());
            }
        }
        if !serve(&link) {
            return;
        }
        owes_wake_up = link.is(Flag::OwesWakeUp);
        if queue.head.make_room.load(Relaxed) != 0 {
            // Calls may still be waiting. The event brings this thread back, behind the one that wants room.
            queue.head.fallback.add();
            return;
        }
    }
}

/// The slots that one worker polls. Workers deal them out among themselves, so that a slot's line moves only between
/// the cores of its caller and one worker.
#[derive(Clone, Copy, Default)]
struct Share {
    /// The polling workers and the number of used slots, which all else follows from.
    basis: (u64, usize),
    first: usize,
    step: usize,
    count: usize,
}

impl Share {
    /// `own` is the worker's bit, which is set in `polling`.
    #[cold]
    fn new(own: u64, basis @ (polling, used): (u64, usize)) -> Self {
        let (first, step) = ((polling & (own - 1)).count_ones() as usize, polling.count_ones() as usize);
        Self { basis, first: clamp(first, used - 1), step, count: used.saturating_sub(first).div_ceil(step) }
    }

    #[inline(always)]
    fn after(&self, slot: usize) -> usize {
        let used = self.basis.1;
        clamp(if slot + self.step < used { slot + self.step } else { self.first }, used - 1)
    }
}

fn bit_of(worker: usize) -> u64 {
    1 << (worker % 64)
}

/// A worker's turn: polls for calls until `idle`, which hears how many polls in a row found none, or `serve`
/// returns false.
#[inline]
pub fn poll_for_calls(
    queue: &Queue<'_>,
    thread: usize,
    mut serve: impl FnMut(&Link<'_>) -> bool,
    mut idle: impl FnMut(u32) -> bool,
) {
    let (state, own, is_offer) = (queue.thread(thread), bit_of(thread), |kind| kind == Kind::Offer);
    let (mut latest, mut cursor, mut misses, mut expected) = (0, 0, 0u32, None::<(Watch<'_>, u32)>);
    let mut share = Share::default();
    queue.head.polling.fetch_or(own, Relaxed);
    state.set(ThreadActivity::Spinning);
    while queue.head.make_room.load(Relaxed) == 0 {
        let basis = (queue.head.polling.load(Relaxed), queue.used_slots().len());
        if basis.0 & own == 0 {
            break;
        } else if basis != share.basis {
            share = Share::new(own, basis);
            (latest, cursor, expected) = (share.first, share.first, None);
        }
        let elsewhere = (1..share.count.min(SWEEP + 1)).find_map(|_| {
            cursor = share.after(cursor);
            (cursor != latest).then(|| claim(queue, cursor, is_offer))?
        });
        if let (None, Some((watch, delay))) = (elsewhere, expected.take()) {
            watch.poll(delay, LINGER);
        }
        let Some(call) = elsewhere.or_else(|| (share.count != 0).then(|| claim(queue, latest, is_offer))?) else {
            misses = misses.saturating_add(1);
            if !idle(misses) {
                break;
            }
            pause();
            continue;
        };
        let link = claimed(queue, call, thread);
        link.set(Flag::ByWorker, true);
        state.set(ThreadActivity::Busy);
        if !serve(&link) {
            break;
        }
        expected = (link.index == latest).then(|| (link.watch(), link.poll_delay()));
        (latest, misses) = (link.index, 0);
        state.set(ThreadActivity::Spinning);
    }
    queue.head.polling.fetch_and(!own, Relaxed);
}

/// Runs `job` on a worker, whose slots the others poll meanwhile.
pub fn without_polling(queue: &Queue<'_>, thread: usize, job: impl FnOnce()) {
    queue.head.polling.fetch_and(!bit_of(thread), Relaxed);
    queue.thread(thread).set(ThreadActivity::Busy);
    job();
    queue.thread(thread).set(ThreadActivity::Spinning);
    queue.head.polling.fetch_or(bit_of(thread), Relaxed);
}
