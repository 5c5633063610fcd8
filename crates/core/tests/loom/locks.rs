//! The enclave's locks exclude and lose no wake-up, whenever the host wakes their waiters.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use enclave_calls_core::boundary::EventCount;
use enclave_calls_core::locks::{Condvar, Parking, RawLock};
use enclave_calls_core::protocol::frame::{self, Activity};
use enclave_calls_core::sync::AtomicU64;
use loom::cell::Cell;

use crate::checker::{Futex, Outcomes, check, spawn};

/// All waiters share one word, so each wake-up is a false one for the others.
#[derive(Default)]
struct Words {
    events: EventCount,
    futex: Futex,
    has_ended: AtomicU64,
}

impl Parking for Words {
    fn choose_word(&self) -> usize {
        0
    }

    fn park(&self, _: usize, is_woken: &dyn Fn() -> bool) -> bool {
        let lives = || self.has_ended.load(Acquire) == 0;
        self.events.serve(|| !is_woken() && lives(), |word, seen| self.futex.sleep(word, seen));
        lives()
    }

    fn unpark(&self, _: usize) {
        self.futex.wake(self.events.add().address(), usize::MAX);
    }
}

#[derive(Default)]
struct World {
    words: Arc<Words>,
    lock: RawLock,
    changed: Condvar,
    /// loom fails the model if a write to it races with any other access.
    guarded: Cell<u32>,
}

// SAFETY: that the lock orders all accesses to `guarded` is what the models check.
#[allow(unsafe_code)]
unsafe impl Sync for World {}

impl World {
    /// Runs `body` in the enclave, with the lock held.
    fn holding<R>(&self, is_shared: bool, body: impl FnOnce() -> R) -> R {
        let parking: Arc<dyn Parking> = self.words.clone();
        frame::within(1, Activity::Context(&parking), || {
            self.lock.take(is_shared);
            let result = body();
            self.lock.give_back(is_shared);
            result
        })
    }

    fn write(&self) {
        self.holding(false, || self.guarded.set(self.guarded.get() + 1));
    }

    fn read(&self) -> u32 {
        self.holding(true, || self.guarded.get())
    }
}

#[test]
fn three_writers_exclude_each_other() {
    check(2, || {
        let world = Arc::new(World::default());
        let others = [(); 2].map(|()| spawn(&world, World::write));
        world.write();
        others.into_iter().for_each(|writer| writer.join().unwrap());
        assert_eq!(world.read(), 3);
    });
}

#[test]
fn readers_come_before_or_after_a_writer() {
    static SAW_IT: Outcomes = Outcomes::new();
    check(2, || {
        let world = Arc::new(World::default());
        let readers = [(); 2].map(|()| spawn(&world, World::read));
        world.write();
        readers.into_iter().for_each(|reader| _ = SAW_IT.note(reader.join().unwrap() == 1));
    });
    SAW_IT.assert_both();
}

#[test]
fn a_false_wake_up_does_not_end_a_wait() {
    static HAS_WAITED: Outcomes = Outcomes::new();
    check(2, || {
        let world = Arc::new(World::default());
        let waiter = spawn(&world, |world| {
            world.holding(false, || {
                // No loop: only the notification may end this wait.
                HAS_WAITED.note(world.guarded.get() == 0).then(|| world.changed.wait(&world.lock));
                world.guarded.get()
            })
        });
        let host = spawn(&world, |world| world.words.unpark(0));
        world.write();
        world.changed.notify_one();
        assert_eq!((waiter.join().unwrap(), host.join().unwrap()), (1, ()));
    });
    HAS_WAITED.assert_both();
}

#[test]
fn a_waiter_leaves_when_the_enclave_ends() {
    check(3, || {
        let world = Arc::new(World::default());
        world.lock.take(false);
        let waiter = spawn(&world, |world| catch_unwind(AssertUnwindSafe(|| world.write())).is_err());
        world.words.has_ended.store(1, Release);
        world.words.unpark(0);
        assert!(waiter.join().unwrap());
    });
}
