//! What the handles in one call need while they are written and read, and what frees their objects if it fails.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8};

use super::store::Shared;
use super::{Peer, Release};
use crate::error::{Failure, Fallible};
use crate::interface::split_number;
use crate::protocol::frame::{self, Activity};
use crate::rare::Rare;
use crate::sync::Mutex;
use crate::wire::{Message, WireError};

/// What is being done to a message. The numbers are owners of frames, which no side has as its address.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Step {
    Writing = 3,
    Reading = 4,
}

/// One end's part in a call whose types have handles in them.
pub struct Crossing {
    /// The other end.
    pub peer: Arc<dyn Peer>,
    /// Whether this is the end that makes the call.
    pub is_caller: bool,
    receipt: Arc<Receipt>,
    /// Why a handle was refused. serde's errors can carry only text.
    failure: Mutex<Option<Failure>>,
}

/// The objects of a call. A caller's is dropped when the call is over, and then frees those that no handle owns.
pub struct Receipt {
    /// `None` for a callee.
    peer: Option<Arc<dyn Peer>>,
    /// The caller's number for the call.
    call: u64,
    /// This side's objects in it, by address. A value may be written more than once.
    sent: Mutex<BTreeMap<usize, u64>>,
    /// A [`Fate`].
    fate: AtomicU8,
    has_result: AtomicBool,
}

/// What is known of a call, in the order that it can be learned.
enum Fate {
    Unsent,
    MayHaveRun,
    NeverRan,
}

impl Receipt {
    /// Notes how the call has ended, for its caller or for whoever took it over when that gave up.
    pub fn note(&self, outcome: &Fallible) {
        let never_ran = outcome.as_ref().is_err_and(|error| !error.may_have_run());
        self.fate.fetch_max(if never_ran { Fate::NeverRan } else { Fate::MayHaveRun } as u8, Relaxed);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let Some(peer) = &self.peer else { return };
        if *self.fate.get_mut() != Fate::MayHaveRun as u8 {
            self.sent.lock().values().for_each(|&object| peer.objects().remove(object, false));
        } else if !*self.has_result.get_mut() {
            peer.release(Release { object: 0, call: self.call });
        }
    }
}

/// Runs `body` if this thread is writing or reading a message that can have handles.
pub fn with_crossing<R>(mut body: impl FnMut(&Crossing, Step) -> R) -> Option<R> {
    frame::with_context(|owner, crossing| {
        body(crossing, if owner == Step::Writing as usize { Step::Writing } else { Step::Reading })
    })
}

impl Crossing {
    #[cold]
    fn new(peer: Arc<dyn Peer>, call: Option<u64>) -> Arc<Self> {
        let receipt = Arc::new(Receipt {
            peer: call.is_none().then(|| peer.share(true)),
            call: call.unwrap_or_else(|| peer.objects().next_number()),
            sent: Mutex::new(BTreeMap::new()),
            fate: (Fate::Unsent as u8).into(),
            has_result: false.into(),
        });
        Arc::new(Self { peer, is_caller: call.is_none(), receipt, failure: Mutex::new(None) })
    }

    /// The number that the peer gets for `object`.
    pub fn send(&self, object: &Shared) -> Result<u64, Failure> {
        let (mut sent, address) = (self.receipt.sent.lock(), Arc::as_ptr(object).cast::<()>() as usize);
        if let Some(&number) = sent.get(&address) {
            return Ok(number);
        }
        let number = self.peer.objects().insert(object, if self.is_caller { 0 } else { self.receipt.call })?;
        sent.insert(address, number);
        Ok(number)
    }

    /// Has the call fail with `failure`.
    pub fn fail(&self, failure: &Failure) {
        self.failure.lock().get_or_insert_with(|| failure.clone());
    }
}

/// A [`Crossing`], if the method's types have handles in them. Otherwise all of this is one test.
#[derive(Default)]
pub struct Carrier(Rare<Arc<Crossing>>);

impl Carrier {
    /// For a caller.
    #[inline(always)]
    pub fn outgoing(peer: &impl Peer, has_handles: bool) -> Self {
        Self(has_handles.then(|| Crossing::new(peer.share(false), None)).into())
    }

    /// For a callee. Returns what is left of `arguments`.
    #[inline(always)]
    pub fn incoming<'a>(
        peer: &Arc<dyn Peer>,
        has_handles: bool,
        arguments: &'a mut [u8],
    ) -> Fallible<(Self, &'a mut [u8])> {
        if !has_handles {
            return Ok((Self::default(), arguments));
        }
        let (call, rest) = split_number(arguments)?;
        let (dropped, rest) = split_number(rest)?;
        peer.objects().announce(dropped);
        Ok((Self(Some(Crossing::new(peer.clone(), Some(call))).into()), rest))
    }

    /// Writes what [`Carrier::incoming`] reads.
    #[inline(always)]
    pub fn start(&self, request: &mut Message<'_>) {
        if let Some(crossing) = &*self.0 {
            request.write(&crossing.receipt.call.to_le_bytes());
            request.write(&crossing.peer.objects().dropped.load(Relaxed).to_le_bytes());
        }
    }

    /// Runs `body`, which writes a value to `message`.
    #[inline(always)]
    pub fn write<'a>(&self, message: &mut Message<'a>, body: impl FnOnce(&mut Message<'a>)) {
        self.within(Step::Writing, || body(message));
        if let Some(failure) = self.failure() {
            *message = Message::new(0);
            message.fail(failure.into());
        }
    }

    /// Runs `body`, which reads a value.
    #[inline(always)]
    pub fn read<T>(&self, body: impl FnOnce() -> Result<T, WireError>) -> Result<T, WireError> {
        let mut value = self.within(Step::Reading, body);
        if let Some(crossing) = &*self.0 {
            crossing.receipt.has_result.store(value.is_ok(), Relaxed);
            if let (Err(error), Some(failure)) = (&mut value, self.failure()) {
                *error = failure.into();
            }
        }
        value
    }

    /// What an abandoned call has to keep.
    #[inline(always)]
    pub fn receipt(&self) -> Option<&Arc<Receipt>> {
        self.0.as_ref().map(|crossing| &crossing.receipt)
    }

    /// Notes how the call has ended.
    #[inline(always)]
    pub fn after(&self, outcome: Fallible) -> Fallible {
        if let Some(receipt) = self.receipt() {
            receipt.note(&outcome);
        }
        outcome
    }

    #[inline(always)]
    fn failure(&self) -> Option<Failure> {
        self.0.as_ref().and_then(|crossing| crossing.failure.lock().clone())
    }

    #[inline(always)]
    fn within<R>(&self, step: Step, body: impl FnOnce() -> R) -> R {
        frame::within_any(step as usize, self.0.as_ref().map(|crossing| Activity::Context(&**crossing)), body)
    }
}
