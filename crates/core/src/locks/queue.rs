//! The threads that wait for one lock or condition, and how they sleep.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::protocol::frame::{self, Activity};
use crate::sync::{AtomicU64, Mutex};

/// How the threads in one enclave sleep. A thread finds it as the context of its entry, whose owner is one more than
/// that of the enclave's calls.
pub trait Parking: Send + Sync {
    /// Names a word to sleep on. Threads may share one.
    fn choose_word(&self) -> usize;

    /// Sleeps until `is_woken`, however often it is woken before. Returns false if the enclave has ended.
    fn park(&self, word: usize, is_woken: &dyn Fn() -> bool) -> bool;

    /// Wakes the threads that sleep on `word`.
    fn unpark(&self, word: usize);
}

/// For a thread that is in no enclave, such as a unit test's.
struct Outside(#[cfg(feature = "std")] std::thread::Thread);

impl Parking for Outside {
    fn choose_word(&self) -> usize {
        0
    }

    fn park(&self, _: usize, is_woken: &dyn Fn() -> bool) -> bool {
        while !is_woken() {
            #[cfg(feature = "std")]
            std::thread::park();
            crate::sync::pause();
        }
        true
    }

    fn unpark(&self, _: usize) {
        #[cfg(feature = "std")]
        self.0.unpark();
    }
}

fn parking() -> Arc<dyn Parking> {
    let mut innermost_call = None;
    let inside = frame::find_any(|owner, activity| match activity {
        Activity::Serving { .. } => {
            innermost_call.get_or_insert(owner);
            None
        }
        // The thread may have come out again, to run an OCALL handler.
        Activity::Context(value) => {
            let is_inside = innermost_call.map_or(true, |call| call + 1 == owner);
            value.downcast_ref::<Arc<dyn Parking>>().map(|parking| is_inside.then(|| parking.clone()))
        }
        _ => None,
    });
    // Leaving an enclave that has ended takes a panic, which would abort the host here.
    #[cfg(feature = "std")]
    let inside = inside.filter(|_| cfg!(panic = "unwind") && !std::thread::panicking());
    #[cfg(feature = "std")]
    let outside = || Outside(std::thread::current());
    #[cfg(not(feature = "std"))]
    let outside = || Outside();
    inside.flatten().unwrap_or_else(|| Arc::new(outside()))
}

pub struct Waiter {
    /// Whether it wants to read.
    pub is_shared: bool,
    is_woken: AtomicU64,
    parking: Arc<dyn Parking>,
    word: usize,
}

pub type Queue = Mutex<VecDeque<Arc<Waiter>>>;

impl Waiter {
    /// For the calling thread.
    pub fn new(is_shared: bool) -> Arc<Self> {
        let parking = parking();
        Arc::new(Self { is_shared, is_woken: AtomicU64::new(0), word: parking.choose_word(), parking })
    }

    /// Has to be called after it has left its queue, and outside that queue's lock.
    pub fn wake(&self) {
        // Release pairs with the Acquire in `sleep`.
        self.is_woken.store(1, Release);
        self.parking.unpark(self.word);
    }

    /// Sleeps in `queue` until it is woken. If the enclave ends first, the thread leaves that by a panic. A static lock
    /// can outlive an `in_process` enclave, so it first has `pass_on` wake another in its place.
    pub fn sleep(self: &Arc<Self>, queue: &Queue, pass_on: impl FnOnce()) {
        if self.parking.park(self.word, &|| self.is_woken.load(Acquire) != 0) {
            return;
        }
        queue.lock().retain(|waiter| !Arc::ptr_eq(waiter, self));
        pass_on();
        #[cfg(feature = "std")]
        std::panic::resume_unwind(alloc::boxed::Box::new("the enclave has ended"));
        #[cfg(not(feature = "std"))]
        panic!("the enclave has ended");
    }
}
