//! Single-use values that are made ahead of time.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;

use crossbeam_queue::ArrayQueue;
use zeroize::Zeroize;

use super::Tasks;

/// Keeps up to a fixed number of values ready, such as ephemeral key pairs. Idle workers top it up, one value to
/// a task. Each value is handed out once; those that never are get wiped.
pub struct Stock<T: Zeroize + Send + 'static>(Arc<Shelf<T>>);

crate::debug_by_name!(Stock<T> where T: Zeroize + Send + 'static);

struct Shelf<T: Zeroize> {
    tasks: Tasks,
    make: Box<dyn Fn() -> T + Send + Sync>,
    values: ArrayQueue<Sealed<T>>,
    /// Whether a task to make the next value is pending. There is at most one.
    filling: AtomicBool,
}

/// A value in an allocation of its own, so that queueing it leaves no copies. The vector wipes it.
struct Sealed<T: Zeroize>(Vec<T>);

impl<T: Zeroize> Drop for Sealed<T> {
    /// Wipes the value if it is still there, and the bytes where it lay in any case.
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl Tasks {
    /// A stock of up to `capacity` values from `make`, which starts to fill at once.
    pub fn stock<T>(&self, capacity: usize, make: impl Fn() -> T + Send + Sync + 'static) -> Stock<T>
    where
        T: Zeroize + Send + 'static,
    {
        let (values, filling) = (ArrayQueue::new(capacity.max(1)), AtomicBool::new(capacity == 0));
        let shelf = Arc::new(Shelf { tasks: self.clone(), make: Box::new(make), values, filling });
        shelf.top_up();
        Stock(shelf)
    }
}

impl<T: Zeroize + Send + 'static> Stock<T> {
    /// A value that nobody else gets. If none is ready, this thread makes one.
    pub fn take(&self) -> T {
        let ready = self.0.values.pop().and_then(|mut sealed| sealed.0.pop());
        self.0.top_up();
        ready.unwrap_or_else(&self.0.make)
    }

    /// How many values are ready.
    pub fn ready(&self) -> usize {
        self.0.values.len()
    }
}

impl<T: Zeroize + Send + 'static> Shelf<T> {
    fn top_up(self: &Arc<Self>) {
        if self.values.is_full() || self.filling.swap(true, SeqCst) {
            return;
        }
        let shelf = Arc::downgrade(self);
        let job = Box::new(move || {
            let Some(shelf) = shelf.upgrade() else { return };
            drop(shelf.values.push(Sealed(alloc::vec![(shelf.make)()])));
            shelf.filling.store(false, SeqCst);
            shelf.top_up();
        });
        if self.tasks.add(Some(job), Vec::new(), false).is_err() {
            self.filling.store(false, SeqCst);
        }
    }
}
