//! A message on its way out: encoded bytes, with large flat values borrowed instead of copied.

use alloc::vec::Vec;

use serde::Serialize;

use super::encode::Encoder;
use super::{bulk, WireError, OK_TAG};
use crate::boundary::{self, Outbox, Word};
use crate::error::Failure;

const NEAR_BYTES: usize = Outbox::CAPACITY;
const MOST_LOANS: usize = 4;
/// Shorter slices are cheaper to copy than to track.
const SHORTEST_LOAN: usize = 96;

/// Encoded values. Writing cannot fail: the first problem is kept for [`Message::check`], and the size goes on
/// being counted so that the error can name it.
pub struct Message<'a> {
    /// The copied bytes while they fit.
    near: Outbox,
    /// The copied bytes once they do not.
    far: Vec<u8>,
    copied: usize,
    /// Each borrowed slice, after that many copied bytes.
    loans: [Option<(&'a [u8], usize)>; MOST_LOANS],
    lent: usize,
    limit: usize,
    problem: Option<WireError>,
}

impl<'a> Message<'a> {
    /// An empty message that may grow to `limit` bytes, or to what it holds in place if that is more.
    #[inline(always)]
    pub fn new(limit: usize) -> Self {
        let loans = [None; MOST_LOANS];
        Self { near: Outbox::default(), far: Vec::new(), copied: 0, loans, lent: 0, limit, problem: None }
    }

    /// A message of bytes that are already encoded.
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        let mut message = Self::new(usize::MAX);
        message.lend(bytes);
        message
    }

    /// Appends `value`, borrowing its content if it is a string or a vector of numbers.
    #[inline(always)]
    pub fn put<T: Serialize + ?Sized>(&mut self, value: &'a T) {
        match bulk::content(value) {
            Some((count, bytes)) => {
                self.put_count(count);
                self.lend(bytes);
            }
            None => self.put_copy(value),
        }
    }

    /// Appends `value`, and keeps no borrow of it.
    #[inline(always)]
    pub fn put_copy<T: Serialize + ?Sized>(&mut self, value: &T) {
        if let Err(problem) = value.serialize(Encoder::new(self)) {
            self.fail(problem);
        }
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
        if end <= NEAR_BYTES {
            self.near.push(bytes);
        } else if self.far.capacity() - self.far.len() >= bytes.len() {
            self.far.extend_from_slice(bytes);
        } else {
            self.grow_and_write(bytes);
        }
        self.copied = end;
    }

    #[cold]
    fn grow_and_write(&mut self, bytes: &[u8]) {
        let size = self.len() + bytes.len();
        if size > self.limit || self.problem.is_some() {
            return self.far = Vec::new();
        }
        let near = if self.copied <= NEAR_BYTES { self.near.bytes() } else { &[] };
        let more = (near.len() + bytes.len() + 1024).max(self.far.len().min(self.limit - size));
        if boundary::reserve(&mut self.far, more).is_err() {
            return self.fail(Failure::NoMemory { size: size as u64 }.into());
        }
        self.far.extend_from_slice(near);
        self.far.extend_from_slice(bytes);
    }

    /// Appends bytes as they are, by reference if that pays.
    #[inline]
    pub fn lend(&mut self, bytes: &'a [u8]) {
        match self.loans.iter_mut().find(|loan| loan.is_none()) {
            Some(free) if bytes.len() >= SHORTEST_LOAN => {
                *free = Some((bytes, self.copied));
                self.lent += bytes.len();
            }
            _ => self.write(bytes),
        }
    }

    /// Where the next copied byte goes, for [`Message::patch`].
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.copied
    }

    /// Overwrites bytes that were written at `position`.
    #[inline(always)]
    pub fn patch(&mut self, position: usize, bytes: &[u8]) {
        let copied = if self.copied <= NEAR_BYTES { self.near.bytes_mut() } else { &mut self.far[..] };
        if let Some(target) = copied.get_mut(position..position + bytes.len()) {
            target.copy_from_slice(bytes);
        }
    }

    /// Makes [`Message::check`] fail.
    #[cold]
    pub fn fail(&mut self, problem: WireError) {
        self.problem.get_or_insert(problem);
    }

    /// Bytes in all.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.copied + self.lent
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Says whether the message is whole and within its limit. Only then may it be read.
    #[inline(always)]
    pub fn check(&self) -> Result<(), Failure> {
        if self.problem.is_none() && (self.len() <= NEAR_BYTES || self.len() <= self.limit) {
            return Ok(());
        }
        Err(self.failure())
    }

    #[cold]
    fn failure(&self) -> Failure {
        let too_large = Failure::TooLarge { size: self.len() as u64, limit: self.limit as u64 };
        self.problem.as_ref().map_or(too_large, |problem| (*problem.0).clone())
    }

    /// Copies out bytes `start..end`, where `start` is a multiple of 8 and `end` is one or is the length.
    #[inline(always)]
    pub fn copy_to(&self, target: &[Word], start: usize, end: usize) {
        match self.short().filter(|_| start == 0 && end == self.copied) {
            Some(words) => boundary::write_words(target, words),
            None => self.copy_parts_to(target, start, end),
        }
    }

    #[inline(never)]
    fn copy_parts_to(&self, target: &[Word], start: usize, end: usize) {
        boundary::write_parts(target, self.parts(start, end));
    }

    /// The whole message, padded to words, if it is held in place.
    #[inline(always)]
    fn short(&self) -> Option<&[u8]> {
        (self.lent == 0 && self.copied <= NEAR_BYTES).then(|| self.near.padded())
    }

    /// Appends the bytes from `start` on to `target`.
    #[inline(always)]
    pub fn append_to(&self, target: &mut Vec<u8>, start: usize) -> Result<(), Failure> {
        match self.lent {
            0 => append(target, &self.copied_bytes()[start..]),
            _ => self.append_parts_to(target, start),
        }
    }

    #[inline(never)]
    fn append_parts_to(&self, target: &mut Vec<u8>, start: usize) -> Result<(), Failure> {
        target.try_reserve(self.len() - start).map_err(|_| Failure::NoMemory { size: self.len() as u64 })?;
        self.parts(start, self.len()).for_each(|part| target.extend_from_slice(part));
        Ok(())
    }

    #[inline(always)]
    fn copied_bytes(&self) -> &[u8] {
        if self.copied <= NEAR_BYTES {
            self.near.bytes()
        } else {
            &self.far
        }
    }

    /// Bytes `start..end` as runs: copied, lent, copied and so on.
    #[inline]
    fn parts(&self, start: usize, end: usize) -> impl Iterator<Item = &[u8]> {
        let copied = self.copied_bytes();
        let (mut run, mut taken, mut offset) = (0, 0, 0);
        core::iter::from_fn(move || {
            (offset < end).then(|| {
                let loan = self.loans.get(run / 2).copied().flatten();
                let part = match loan {
                    Some((lent, _)) if run % 2 == 1 => lent,
                    _ => {
                        let until = loan.map_or(copied.len(), |(_, after)| after);
                        &copied[core::mem::replace(&mut taken, until)..until]
                    }
                };
                let within = |position: usize| position.saturating_sub(offset).min(part.len());
                let wanted = &part[within(start)..within(end)];
                (run, offset) = (run + 1, offset + part.len());
                wanted
            })
        })
    }
}

/// Appends to a vector whose size the other side decides. A scalar or two is copied without a call.
#[inline(always)]
pub fn append(target: &mut Vec<u8>, bytes: &[u8]) -> Result<(), Failure> {
    #[cold]
    fn grow(target: &mut Vec<u8>, more: usize) -> Result<(), Failure> {
        target.try_reserve(more).map_err(|_| Failure::NoMemory { size: (target.len() + more) as u64 })
    }
    if target.capacity() - target.len() < bytes.len() {
        grow(target, bytes.len())?;
    }
    match bytes.len() {
        8 => target.extend_from_slice(&bytes[..8]),
        16 => target.extend_from_slice(&bytes[..16]),
        _ => target.extend_from_slice(bytes),
    }
    Ok(())
}

/// Appends an argument or a result. Inherent methods win over [`PutAny`], so generated code borrows the content
/// of a `Result` or an `Option` too, whatever alias names the type.
pub struct Put<'a, T: ?Sized>(pub &'a T);

impl<'a, T: Serialize, E: Serialize> Put<'a, Result<T, E>> {
    /// Appends the value.
    #[inline(always)]
    pub fn put(self, message: &mut Message<'a>) {
        let Ok(value) = self.0 else { return message.put_copy(self.0) };
        message.write(OK_TAG);
        message.put(value);
    }
}

impl<'a, T: Serialize> Put<'a, Option<T>> {
    /// Appends the value.
    #[inline(always)]
    pub fn put(self, message: &mut Message<'a>) {
        message.put_copy(&self.0.is_some());
        if let Some(value) = self.0 {
            message.put(value);
        }
    }
}

/// [`Put`] for all other types.
pub trait PutAny<'a, T: ?Sized> {
    /// Appends the value.
    fn put(self, message: &mut Message<'a>)
    where
        T: Serialize;
}

impl<'a, T: ?Sized> PutAny<'a, T> for Put<'a, T> {
    #[inline(always)]
    fn put(self, message: &mut Message<'a>)
    where
        T: Serialize,
    {
        message.put(self.0);
    }
}
