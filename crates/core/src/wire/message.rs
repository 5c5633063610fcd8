//! A message on its way out: encoded bytes, with large flat values borrowed instead of copied.

use core::mem::MaybeUninit;

use super::error::WireError;
use crate::boundary::{self, Outbox, PooledBuffer, Word};
use crate::error::Failure;
use crate::rare::Rare;

const NEAR_BYTES: usize = Outbox::CAPACITY;
const MOST_LOANS: usize = 4;
/// Shorter slices are cheaper to copy than to track.
const SHORTEST_LOAN: usize = 96;

/// Is asked now and then, with the bytes that a message is about to have copied, whether encoding goes on.
pub type Pace = fn(usize) -> bool;

/// Encoded values. Writing cannot fail: the first problem is kept for [`Message::check`], and the size goes on
/// being counted so that the error can name it.
pub struct Message<'a> {
    /// The copied bytes while they fit.
    near: Outbox,
    copied: usize,
    limit: usize,
    /// If set, it can stop the encoding.
    pub pace: Option<Pace>,
    long: Rare<Long<'a>>,
}

/// What only a long or a failed message has.
#[derive(Default)]
struct Long<'a> {
    /// The copied bytes once they do not fit in place.
    far: PooledBuffer,
    /// Each borrowed slice, after that many copied bytes.
    loans: [Option<(&'a [u8], usize)>; MOST_LOANS],
    lent: usize,
    problem: Option<WireError>,
    is_stopped: bool,
    /// The size that it is known to reach.
    expected: usize,
}

impl<'a> Message<'a> {
    /// An empty message that may grow to `limit` bytes, or to what it holds in place if that is more.
    #[inline(always)]
    pub fn new(limit: usize) -> Self {
        Self { near: Outbox::default(), copied: 0, limit, pace: None, long: Rare::default() }
    }

    /// An empty message that should come to `size` bytes, and so allocates once.
    pub(super) fn of_size(size: usize) -> Self {
        Self { long: Some(Long { expected: size, ..Long::default() }).into(), ..Self::new(size) }
    }

    /// A message of bytes that are already encoded.
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        let mut message = Self::new(usize::MAX);
        message.lend(bytes);
        message
    }

    /// Appends a length. One that does not fit belongs to a message over any limit.
    #[inline(always)]
    pub fn put_count(&mut self, count: usize) {
        self.write(&u32::try_from(count).unwrap_or(u32::MAX).to_le_bytes());
    }

    /// Appends bytes as they are.
    #[inline(always)]
    pub fn write(&mut self, bytes: &[u8]) {
        let end = self.copied + bytes.len();
        match &mut *self.long {
            _ if end <= NEAR_BYTES => self.near.push(bytes),
            Some(Long { far, .. }) if far.capacity() - far.len() >= bytes.len() => far.extend_from_slice(bytes),
            _ => self.grow_and_write(bytes),
        }
        self.copied = end;
    }

    #[cold]
    fn grow_and_write(&mut self, bytes: &[u8]) {
        let size = self.len() + bytes.len();
        let Long { far, problem, expected, .. } = self.long.get_or_insert_with(Long::default);
        if size > self.limit || problem.is_some() {
            return *far = PooledBuffer::default();
        }
        let near = if self.copied <= NEAR_BYTES { self.near.bytes() } else { &[] };
        let more = near.len() + bytes.len();
        if far.grow(more, (more + 1024).max(far.len().min(self.limit - size)).max(*expected)).is_err() {
            return (*far, *problem) = (PooledBuffer::default(), Some(Failure::NoMemory { size: size as u64 }.into()));
        }
        far.extend_from_slice(near);
        far.extend_from_slice(bytes);
    }

    /// As [`Message::write`], unless the pace says to stop. Says whether it goes on.
    pub(super) fn write_paced(&mut self, bytes: &[u8]) -> bool {
        if self.is_stopped() || self.pace.is_some_and(|goes_on| !goes_on(self.copied + bytes.len())) {
            self.long.get_or_insert_with(Long::default).is_stopped = true;
            return false;
        }
        self.write(bytes);
        true
    }

    /// Whether its pace has stopped it.
    #[inline(always)]
    pub fn is_stopped(&self) -> bool {
        self.long.as_ref().is_some_and(|long| long.is_stopped)
    }

    /// The room that [`Message::write`] would use before it has to allocate.
    #[inline(always)]
    pub(super) fn spare(&mut self) -> &mut [MaybeUninit<u8>] {
        match &mut *self.long {
            Some(long) if self.copied > NEAR_BYTES => long.far.spare_capacity_mut(),
            _ => self.near.spare(),
        }
    }

    /// # Safety
    /// The first `len` bytes of [`Message::spare`] have been written.
    #[allow(unsafe_code)]
    #[inline(always)]
    pub(super) unsafe fn advance(&mut self, len: usize) {
        // SAFETY: the caller vouches for the bytes, and this is the buffer that `spare` chose.
        unsafe {
            match &mut *self.long {
                Some(Long { far, .. }) if self.copied > NEAR_BYTES => {
                    let end = far.len() + len;
                    far.set_len(end);
                }
                _ => self.near.advance(len),
            }
        }
        self.copied += len;
    }

    /// Drops the bytes that were copied from `position` on, unless it has failed. Says whether it did.
    pub(super) fn rewind(&mut self, position: usize) -> bool {
        if self.is_stopped() || self.check().is_err() {
            return false;
        }
        match &mut *self.long {
            Some(long) if position > NEAR_BYTES => long.far.truncate(position),
            long => {
                long.iter_mut().for_each(|long| long.far = PooledBuffer::default());
                self.near.truncate(position);
            }
        }
        self.copied = position;
        true
    }

    /// Appends bytes as they are, by reference if that pays.
    #[inline(always)]
    pub fn lend(&mut self, bytes: &'a [u8]) {
        if bytes.len() >= SHORTEST_LOAN {
            let Long { loans, lent, .. } = self.long.get_or_insert_with(Long::default);
            if let Some(free) = loans.iter_mut().find(|loan| loan.is_none()) {
                return (*free, *lent) = (Some((bytes, self.copied)), *lent + bytes.len());
            }
        }
        self.write(bytes);
    }

    /// Appends a count of bytes, and borrows them.
    #[inline(always)]
    pub fn put_bytes(&mut self, bytes: &'a [u8]) {
        self.lend_counted(&[], (bytes.len(), bytes));
    }

    /// Appends `prefix`, a count and its elements, which it borrows.
    #[inline(always)]
    pub(super) fn lend_counted(&mut self, prefix: &[u8], (count, elements): (usize, &'a [u8])) {
        self.write(prefix);
        self.put_count(count);
        self.lend(elements);
    }

    /// The bytes that it does not borrow.
    #[inline(always)]
    pub(super) fn copied_bytes(&self) -> &[u8] {
        self.long.as_ref().filter(|_| self.copied > NEAR_BYTES).map_or(self.near.bytes(), |long| &long.far)
    }

    /// Overwrites bytes that were written at `position`.
    #[inline(always)]
    pub(super) fn patch(&mut self, position: usize, bytes: &[u8]) {
        let copied = match &mut *self.long {
            Some(long) if self.copied > NEAR_BYTES => &mut long.far,
            _ => self.near.bytes_mut(),
        };
        if let Some(target) = copied.get_mut(position..position + bytes.len()) {
            target.copy_from_slice(bytes);
        }
    }

    /// Where the next copied byte goes, for [`Message::patch`].
    #[inline(always)]
    pub(super) fn position(&self) -> usize {
        self.copied
    }

    /// Makes [`Message::check`] fail.
    #[cold]
    pub fn fail(&mut self, problem: WireError) {
        self.long.get_or_insert_with(Long::default).problem.get_or_insert(problem);
    }

    /// Bytes in all.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.copied + self.long.as_ref().map_or(0, |long| long.lent)
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Says whether the message is whole and within its limit. Only then may it be read.
    #[inline(always)]
    pub fn check(&self) -> Result<(), Failure> {
        match &*self.long {
            Some(long) if long.problem.is_some() || self.len() > self.limit.max(NEAR_BYTES) => Err(self.failure(long)),
            _ => Ok(()),
        }
    }

    #[cold]
    fn failure(&self, long: &Long<'_>) -> Failure {
        let too_large = Failure::TooLarge { size: self.len() as u64, limit: self.limit as u64 };
        long.problem.as_ref().map_or(too_large, |problem| (*problem.0).clone())
    }

    /// Copies out all of a message that fits in `target`, and so is held in place.
    #[inline(always)]
    pub fn copy_short_to<const WORDS: usize>(&self, target: &[Word; WORDS]) {
        debug_assert!(self.len() <= 8 * WORDS && 8 * WORDS < SHORTEST_LOAN);
        self.near.copy_to(target);
    }

    /// Copies out bytes `start..end`, where `start` is a multiple of 8 and `end` is one or is the length.
    #[inline]
    pub fn copy_to(&self, target: &[Word], start: usize, end: usize) {
        let mut writer = boundary::Writer::new(target);
        self.for_each_part(start, end, |part| writer.write(part));
        writer.finish();
    }

    /// Takes the bytes of a long message that borrows none, after which it must not be read.
    pub fn take_bytes(&mut self) -> Option<PooledBuffer> {
        let long = self.long.as_mut().filter(|long| long.lent == 0 && !long.far.is_empty())?;
        Some(core::mem::take(&mut long.far))
    }

    /// Appends the bytes from `start` on to `target`.
    #[inline(always)]
    pub fn append_to(&self, target: &mut PooledBuffer, start: usize) -> Result<(), Failure> {
        match *self.long {
            None => target.append(&self.near.bytes()[start..]),
            Some(_) => self.append_range_to(target, start, self.len()),
        }
    }

    /// Appends bytes `start..end` to `target`, and makes room there for all that follow.
    #[inline(never)]
    pub fn append_range_to(&self, target: &mut PooledBuffer, start: usize, end: usize) -> Result<(), Failure> {
        target.reserve(self.len() - start)?;
        self.for_each_part(start, end, |part| target.extend_from_slice(part));
        Ok(())
    }

    /// Shows `visit` bytes `start..end` as runs: copied, lent, copied and so on.
    #[inline]
    fn for_each_part(&self, start: usize, end: usize, mut visit: impl FnMut(&[u8])) {
        let (copied, mut taken, mut offset) = (self.copied_bytes(), 0, 0);
        let mut clip = |part: &[u8]| {
            let wanted = part.get(start.saturating_sub(offset)..end.saturating_sub(offset).min(part.len()));
            offset += part.len();
            wanted.into_iter().filter(|wanted| !wanted.is_empty()).for_each(&mut visit);
        };
        for (lent, after) in self.long.iter().flat_map(|long| long.loans.iter().map_while(|loan| *loan)) {
            clip(&copied[core::mem::replace(&mut taken, after)..after]);
            clip(lent);
        }
        clip(&copied[taken..]);
    }
}
