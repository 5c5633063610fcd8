//! An awaited call shares its thread while it encodes a large argument.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use enclave_calls::Backend;
use serde::{Deserialize, Serialize, Serializer};

use crate::rig::{Place, poll_times, soon};

static WRITTEN: AtomicUsize = AtomicUsize::new(0);
static DROPPED_ON: Mutex<Option<ThreadId>> = Mutex::new(None);
/// Each is 64 KiB, so a task encodes eight by itself.
const PARTS: usize = 100;

/// It takes a millisecond to write, and counts that.
#[derive(Deserialize)]
#[serde(transparent)]
struct Part(String);

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        assert!(!self.0.is_empty(), "a part is empty");
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(1) {}
        WRITTEN.fetch_add(1, SeqCst);
        serializer.serialize_str(&self.0)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Whole {
    parts: Vec<Part>,
}

impl Drop for Whole {
    fn drop(&mut self) {
        *DROPPED_ON.lock().unwrap() = Some(thread::current().id());
    }
}

fn whole() -> Whole {
    Whole { parts: (0..PARTS).map(|_| Part("x".repeat(64 << 10))).collect() }
}

/// It cannot go to another thread.
#[derive(Serialize, Deserialize)]
struct Local(Whole, #[serde(skip)] std::marker::PhantomData<Rc<Cell<u8>>>);

#[derive(Serialize, Deserialize)]
struct Wrapped(Mutex<Whole>);

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Hidden(Mutex<Whole>);

#[enclave_calls::ecalls]
trait Counter {
    fn lent(&self, whole: &Whole) -> usize;
    fn owned(&self, whole: Whole) -> usize;
    fn wrapped(&self, whole: &Wrapped) -> usize;
    fn hidden(&self, whole: &Hidden) -> usize;
    fn local(&self, local: Local) -> usize;
}

impl Counter for () {
    fn lent(&self, whole: &Whole) -> usize {
        whole.parts.iter().filter(|part| part.0.len() == 64 << 10).count()
    }

    fn owned(&self, whole: Whole) -> usize {
        self.lent(&whole)
    }

    fn wrapped(&self, whole: &Wrapped) -> usize {
        self.lent(&whole.0.lock().unwrap())
    }

    fn hidden(&self, whole: &Hidden) -> usize {
        self.lent(&whole.0.lock().unwrap())
    }

    fn local(&self, local: Local) -> usize {
        self.lent(&local.0)
    }
}

fn on_one_thread(test: impl AsyncFnOnce(CounterAsyncProxy)) {
    let enclave = CounterProxy::launch(Backend::jail(|_| ())).unwrap().to_async();
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(test(enclave));
}

/// The output of `call`, and the most parts that one of its polls has written. `between` runs after each poll.
async fn poll_by_poll<F: std::future::Future>(call: F, between: impl Fn()) -> (F::Output, usize) {
    let (mut call, mut most) = (std::pin::pin!(call), 0);
    loop {
        let before = WRITTEN.load(SeqCst);
        let output = poll_times(call.as_mut(), 1).await;
        most = most.max(WRITTEN.load(SeqCst) - before);
        between();
        if let Some(output) = output {
            return (output, most);
        }
    }
}

on! { [jail Jail]
    fn no_poll_encodes_much_of_an_argument_whether_it_is_lent_or_owned(_place: &Place) {
        on_one_thread(async |enclave| {
            // The launch has dropped a sample.
            *DROPPED_ON.lock().unwrap() = None;
            let kept = whole();
            for (count, most) in [poll_by_poll(enclave.lent(&kept), || ()).await, poll_by_poll(enclave.owned(whole()), || ()).await] {
                assert!(count == Ok(PARTS) && most < 16, "{count:?}, and one poll wrote {most} parts");
            }
            soon("the owned one is dropped", || DROPPED_ON.lock().unwrap().is_some()).await;
            assert_ne!(*DROPPED_ON.lock().unwrap(), Some(thread::current().id()));
        });
    }

    fn an_argument_is_not_touched_once_its_future_is_dropped_or_forgotten(_place: &Place) {
        on_one_thread(async |enclave| {
            let kept = whole();
            for end in [drop, std::mem::forget] {
                let mut call = Box::pin(enclave.lent(&kept));
                assert!(poll_times(call.as_mut(), 5).await.is_none());
                end(call);
                let written = WRITTEN.load(SeqCst);
                tokio::time::sleep(Duration::from_millis(30)).await;
                assert_eq!(WRITTEN.load(SeqCst), written);
            }
            assert_eq!(enclave.lent(&kept).await, Ok(PARTS));
        });
    }

    fn no_lock_is_held_between_polls_and_an_argument_need_not_be_send(_place: &Place) {
        on_one_thread(async |enclave| {
            let (wrapped, hidden) = (Wrapped(whole().into()), Hidden(whole().into()));
            let are_free = || assert!(wrapped.0.try_lock().is_ok() && hidden.0.try_lock().is_ok());
            assert_eq!(poll_by_poll(enclave.wrapped(&wrapped), are_free).await.0, Ok(PARTS));
            assert_eq!(poll_by_poll(enclave.hidden(&hidden), are_free).await.0, Ok(PARTS));
            assert_eq!(enclave.local(Local(whole(), Default::default())).await, Ok(PARTS));
        });
    }

    fn a_panic_while_encoding_reaches_the_task(_place: &Place) {
        on_one_thread(async |enclave| {
            let mut whole = whole();
            whole.parts[PARTS / 2].0.clear();
            assert!(tokio::spawn(async move { enclave.owned(whole).await }).await.unwrap_err().is_panic());
        });
    }
}
