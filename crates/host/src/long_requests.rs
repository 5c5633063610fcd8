//! Encodes the long request of an awaited call without stalling its task's thread.
//!
//! serde cannot pause, so a helper thread does the encoding. It borrows the arguments, and a future can be forgotten,
//! which ends its borrows and runs no destructor. So the helper works in turns, each of which lies within one poll.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::future::{Future, ready};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use enclave_calls_core::error::Failure;
use enclave_calls_core::wire::{Message, Traced};
use tokio::sync::Semaphore;

use crate::os::threads::named;
use crate::runtime::block_in_place;

/// The most bytes that a task encodes by itself.
const BRIEF: usize = 512 << 10;
const TURN: Duration = Duration::from_micros(500);

/// Many tasks can borrow one value. Past so many helpers, requests are encoded in one go.
static HELPERS: Semaphore = Semaphore::const_new(64);

/// The pace of a task's own try.
pub fn is_brief(len: usize) -> bool {
    len <= BRIEF
}

type Encoded<'a> = Pin<Box<dyn Future<Output = Message<'a>> + Send + 'a>>;

/// Does work on a `T` on another thread, if it may go there. Otherwise [`Here`] does.
pub struct Elsewhere<T>(PhantomData<T>);

impl<T> Elsewhere<T> {
    /// The only value.
    pub const NEW: Self = Self(PhantomData);
}

impl<T: Send> Elsewhere<T> {
    /// The request that `write` writes, whose values have these schemas.
    pub fn encode<'a>(
        self,
        limit: usize,
        schemas: &[Traced],
        write: impl FnOnce(&mut Message<'a>) + Send + 'a,
    ) -> Encoded<'a> {
        // Between two turns, another task of the thread could wait for a lock that the helper holds.
        let Some(permit) = HELPERS.try_acquire().ok().filter(|_| !schemas.iter().any(Traced::may_lock)) else {
            return Here::encode(self, limit, schemas, write);
        };
        Box::pin(async move { (in_turns(limit, write).await, permit).0 })
    }

    /// Drops `value`, which takes long if its request did.
    #[inline(always)]
    pub fn discard(self, value: T, is_long: bool)
    where
        T: 'static,
    {
        if let Some(Ok(runtime)) = is_long.then(tokio::runtime::Handle::try_current) {
            runtime.spawn_blocking(move || drop(value));
        }
    }
}

/// [`Elsewhere`], for any type.
pub trait Here<T>: Sized {
    /// Encodes in one go, while another thread takes the runtime's tasks over if there is one.
    fn encode<'a>(self, limit: usize, _: &[Traced], write: impl FnOnce(&mut Message<'a>)) -> Encoded<'a> {
        let mut request = Message::new(limit);
        let _ = block_in_place(false, || write(&mut request));
        Box::pin(ready(request))
    }

    /// Drops `value`.
    fn discard(self, _value: T, _: bool) {}
}

impl<T> Here<T> for Elsewhere<T> {}

/// A helper's link to the task that it works for.
struct Turns {
    go_on: Receiver<()>,
    paused: Sender<()>,
    /// When this turn began.
    start: Instant,
}

thread_local! {
    static TURNS: RefCell<Option<Turns>> = const { RefCell::new(None) };
}

/// A helper's pace.
fn take_turns(_: usize) -> bool {
    TURNS.with_borrow_mut(|turns| {
        let Turns { go_on, paused, start } = turns.as_mut().expect("only a helper has this pace");
        start.elapsed() < TURN || (paused.send(()).is_ok() && go_on.recv().map(|()| *start = Instant::now()).is_ok())
    })
}

/// Dropping it stops the helper, and waits for that.
struct Helper<T>(Option<(Sender<()>, JoinHandle<T>)>);

impl<T> Helper<T> {
    fn finish(&mut self) -> Option<std::thread::Result<T>> {
        self.0.take().map(|(go_on, thread)| (drop(go_on), thread.join()).1)
    }
}

impl<T> Drop for Helper<T> {
    fn drop(&mut self) {
        self.finish();
    }
}

async fn in_turns<'a>(limit: usize, write: impl FnOnce(&mut Message<'a>) + Send) -> Message<'a> {
    let ((go_on, told), (paused, pauses)) = (channel(), channel());
    let body = move || {
        let mut request = Message::new(limit);
        request.pace = Some(take_turns);
        TURNS.set(Some(Turns { go_on: told, paused, start: Instant::now() }));
        write(&mut request);
        TURNS.set(None);
        request
    };
    // SAFETY: this thread waits whenever the helper runs, in a poll or in `Helper::drop`, and the borrows are alive
    // then. If the future is forgotten, its end of `go_on` is too, and the helper stays paused for good.
    let Ok(thread) = (unsafe { named("enclave-encoder").spawn_unchecked(body) }) else {
        let mut refused = Message::new(limit);
        refused.fail(Failure::Busy.into());
        return refused;
    };
    let mut helper = Helper(Some((go_on, thread)));
    while pauses.recv().is_ok() {
        tokio::task::yield_now().await;
        helper.0.iter().for_each(|(go_on, _)| _ = go_on.send(()));
    }
    helper.finish().expect("it is finished once").unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
