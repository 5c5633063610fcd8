//! The open flows, and when each begins and ends.

use alloc::collections::VecDeque;
use core::net::SocketAddr;
use core::num::NonZeroUsize;

use lru::LruCache;

use crate::half::Half;
use crate::{Limits, Loss, Segment, Sink};

/// Data can be on its way when a reset is sent, so a flow stays open for this many seconds after one.
const RESET_LINGER: u64 = 2;
const MOST_REMEMBERED: usize = 16_384;

/// A flow's two ends, the lesser first. Arrays here are in that order.
type Key = [SocketAddr; 2];

/// Reassembles TCP flows, each with the state `F` of a [`Sink`].
pub struct Streams<F> {
    limits: Limits,
    open: LruCache<Key, Flow<F>>,
    /// What closed flows carried, so that a late retransmission does not look like a new flow.
    closed: LruCache<Key, [(u32, u64); 2]>,
    resets: VecDeque<(u64, Key)>,
    held: usize,
}

struct Flow<F> {
    state: F,
    halves: [Half; 2],
    /// Which half is the sink's side 0.
    opener: usize,
    reset_at: Option<u64>,
}

impl<F> Streams<F> {
    /// No flows yet.
    pub fn new(limits: Limits) -> Self {
        let remembered = NonZeroUsize::new(limits.flows.min(MOST_REMEMBERED)).unwrap_or(NonZeroUsize::MIN);
        Self {
            limits,
            open: LruCache::unbounded(),
            closed: LruCache::new(remembered),
            resets: VecDeque::new(),
            held: 0,
        }
    }

    /// Takes a segment that was seen at `now`, in seconds on any clock. The time only ends flows that were reset.
    pub fn push(&mut self, segment: &Segment, now: u64, sink: &mut impl Sink<Flow = F>) {
        self.expire(now, sink);
        let from = usize::from(segment.source > segment.destination);
        let key = if from == 0 { [segment.source, segment.destination] } else { [segment.destination, segment.source] };
        if segment.syn && self.open.peek(&key).is_some_and(|flow| flow.is_replaced_by(segment, from)) {
            self.close(&key, None, sink);
        }
        let flow = match self.open.get_mut(&key) {
            Some(flow) => flow,
            None => {
                if self.begin(key, from, segment, sink) {
                    self.push(segment, now, sink);
                }
                return;
            }
        };
        if let Some(acknowledged) = segment.acknowledged {
            if segment.syn {
                flow.halves[1 - from].origin.get_or_insert(acknowledged);
            }
            flow.halves[1 - from].acknowledge(acknowledged);
        }
        if segment.rst {
            // Its number shows how far its sender had got, as a bare ACK's does.
            flow.halves[from].reach(segment.start(), -1);
            if flow.reset_at.is_none() {
                flow.reset_at = Some(now);
                self.resets.push_back((now, key));
            }
            return;
        }
        let half = &mut flow.halves[from];
        let others = self.held - half.held;
        let room = self.limits.held_per_side.min(self.limits.held.saturating_sub(others));
        half.accept(segment, room, |bytes| sink.data(&mut flow.state, from ^ flow.opener, bytes));
        self.held = others + half.held;
        if flow.halves.iter().all(Half::is_finished) {
            self.close(&key, None, sink);
        }
    }

    /// Closes every flow, the longest idle first.
    pub fn finish(&mut self, sink: &mut impl Sink<Flow = F>) {
        while let Some((&key, _)) = self.open.peek_lru() {
            self.close(&key, None, sink);
        }
    }

    /// Opens a flow, if `segment` is a new SYN or has new data.
    fn begin(&mut self, key: Key, from: usize, segment: &Segment, sink: &mut impl Sink<Flow = F>) -> bool {
        let is_repeat = self.closed.peek(&key).is_some_and(|spans| {
            let (origin, length) = spans[from];
            let offset = u64::from(segment.start().wrapping_sub(origin));
            !segment.syn && offset + segment.payload.len() as u64 <= length
        });
        if segment.rst || is_repeat || !(segment.syn || segment.is_truncated) && segment.payload.is_empty() {
            return false;
        }
        if let Some((&idlest, flow)) = self.open.peek_lru().filter(|_| self.open.len() >= self.limits.flows) {
            self.close(&idlest, flow.reset_at.is_none().then_some(Loss::Evicted), sink);
        }
        let opener = from ^ usize::from(segment.syn && segment.acknowledged.is_some());
        let state = sink.open([key[opener], key[1 - opener]]);
        self.open.put(key, Flow { state, halves: Default::default(), opener, reset_at: None });
        true
    }

    fn expire(&mut self, now: u64, sink: &mut impl Sink<Flow = F>) {
        while let Some(&(at, key)) = self.resets.front() {
            if now.abs_diff(at) <= RESET_LINGER && self.resets.len() <= MOST_REMEMBERED {
                break;
            }
            self.resets.pop_front();
            if self.open.peek(&key).is_some_and(|flow| flow.reset_at == Some(at)) {
                self.close(&key, None, sink);
            }
        }
    }

    fn close(&mut self, key: &Key, cause: Option<Loss>, sink: &mut impl Sink<Flow = F>) {
        let Some(Flow { state, halves, opener, .. }) = self.open.pop(key) else { return };
        self.held -= halves[0].held + halves[1].held;
        self.closed.put(*key, halves.each_ref().map(Half::span));
        sink.close(state, [opener, 1 - opener].map(|half| halves[half].loss().or(cause)));
    }
}

impl<F> Flow<F> {
    /// Whether `syn` starts another connection between the same ends.
    fn is_replaced_by(&self, syn: &Segment, from: usize) -> bool {
        self.halves[from].origin.is_some_and(|origin| origin != syn.start())
    }
}
