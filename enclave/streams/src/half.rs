//! Puts one direction of a flow in order.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;

use crate::{Loss, Segment};

/// What a held piece costs beside its bytes.
const PIECE_OVERHEAD: usize = 64;

/// One direction, for a caller that keeps its own table of flows.
///
/// Offsets count from the direction's first byte, and do not wrap as sequence numbers do.
#[derive(Default)]
pub struct Half {
    /// The sequence number of offset 0.
    pub origin: Option<u32>,
    delivered: u64,
    /// The sender is known to have got this far.
    sent: u64,
    /// The receiver has acknowledged this much, which may count a FIN.
    acknowledged: u64,
    has_fin: bool,
    /// A hole outlasted the memory for what follows it, so nothing more is passed on.
    is_broken: bool,
    /// Pieces beyond a hole, by offset. They do not overlap.
    pieces: BTreeMap<u64, Box<[u8]>>,
    /// The memory of the pieces.
    pub held: usize,
}

impl Half {
    /// The offset nearest to the known end that has this sequence number.
    fn offset(&self, sequence: u32) -> Option<i64> {
        let distance = sequence.wrapping_sub(self.origin?.wrapping_add(self.sent as u32)) as i32;
        Some(self.sent as i64 + i64::from(distance))
    }

    pub(crate) fn acknowledge(&mut self, sequence: u32) {
        self.acknowledged = self.acknowledged.max(self.offset(sequence).unwrap_or(0).max(0) as u64);
    }

    /// Notes that the sender has got to `sequence`, and `beyond` it.
    pub(crate) fn reach(&mut self, sequence: u32, beyond: i64) {
        self.sent = self.sent.max(self.offset(sequence).map_or(0, |offset| (offset + beyond).max(0) as u64));
    }

    /// Passes on what `segment` makes contiguous. Afterwards it holds at most `room` bytes.
    pub fn accept(&mut self, segment: &Segment, room: usize, mut emit: impl FnMut(&[u8])) {
        if segment.syn || segment.fin || segment.is_truncated || !segment.payload.is_empty() {
            self.origin.get_or_insert(segment.start());
        }
        let Some(start) = self.offset(segment.start()) else { return };
        let end = start + segment.payload.len() as i64;
        // A bare ACK that follows a FIN is numbered one past the data.
        let is_bare = segment.payload.is_empty() && !segment.fin;
        self.reach(segment.start(), end - start + i64::from(segment.is_truncated) - i64::from(is_bare));
        self.has_fin |= segment.fin;
        if self.is_broken || end <= self.delivered as i64 {
            return;
        }
        let repeated = (self.delivered as i64 - start).max(0);
        let (start, bytes) = ((start + repeated) as u64, &segment.payload[repeated as usize..]);
        if start == self.delivered && self.pieces.is_empty() && !bytes.is_empty() {
            self.delivered += bytes.len() as u64;
            return emit(bytes);
        }
        self.hold(start, bytes);
        while let Some(next) = self.pieces.first_entry().filter(|piece| *piece.key() == self.delivered) {
            let piece = next.remove();
            self.delivered += piece.len() as u64;
            self.held -= piece.len() + PIECE_OVERHEAD;
            emit(&piece);
        }
        if self.held > room {
            (self.is_broken, self.pieces, self.held) = (true, BTreeMap::new(), 0);
        }
    }

    /// Keeps those of `bytes` that no piece has yet.
    fn hold(&mut self, start: u64, bytes: &[u8]) {
        let (mut at, end) = (start, start + bytes.len() as u64);
        while at < end {
            let covered = self.pieces.range(..=at).next_back().map_or(0, |(from, piece)| from + piece.len() as u64);
            if covered > at {
                at = covered;
                continue;
            }
            let stop = self.pieces.range(at..end).next().map_or(end, |(&from, _)| from);
            self.pieces.insert(at, bytes[(at - start) as usize..(stop - start) as usize].into());
            self.held += (stop - at) as usize + PIECE_OVERHEAD;
            at = stop;
        }
    }

    /// Whether nothing more of it will be passed on.
    pub(crate) fn is_finished(&self) -> bool {
        self.has_fin && (self.is_broken || self.loss().is_none())
    }

    pub(crate) fn loss(&self) -> Option<Loss> {
        (self.sent > self.delivered || self.acknowledged > self.delivered + 1).then_some(Loss::Gap(self.delivered))
    }

    /// The sequence number of its first byte, and how many bytes are known.
    pub(crate) fn span(&self) -> (u32, u64) {
        (self.origin.unwrap_or_default(), self.sent)
    }
}
