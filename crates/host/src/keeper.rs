//! One thread for what no caller waits around for: it wakes futures, sees abandoned calls out, and gives idle
//! windows and large buffers back to the kernel. With none of that to do, it sleeps.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::Mutex;
use std::task::Waker;
use std::time::{Duration, Instant};

use enclave_calls_core::boundary::{Geometry, Inbox, Spare, Word};
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{bell, Exchange, Flag, Flow, Lease, Link, Role};
use enclave_calls_core::wire::Message;

use crate::lock;
use crate::os::futex;
use crate::shared::Shared;

/// A window that goes unused for between one and two of these is given back.
const TRIM_PERIOD: Duration = Duration::from_millis(200);
const RELEASED: u8 = 0;
const UNUSED_LATELY: u8 = 1;
const USED: u8 = 2;

pub struct Keeper {
    /// Futures that wait at the host's bell of a slot.
    parked: Mutex<Vec<(Role, usize, Waker)>>,
    /// Calls whose callers have left, but whose slots the enclave still uses.
    orphans: Mutex<Vec<(Lease, Exchange)>>,
    /// For each of the host's roles, the state of each window.
    windows: [Box<[AtomicU8]>; 2],
    /// Tasks that wait for the enclave's end.
    #[cfg(feature = "tokio")]
    pub ended: tokio::sync::Notify,
    /// Bounds the `async` handlers that run at once. One can still be ending when its slot is used again.
    #[cfg(feature = "tokio")]
    pub handler_permits: std::sync::Arc<tokio::sync::Semaphore>,
}

impl Keeper {
    pub fn new(geometry: Geometry) -> Self {
        let windows = geometry.0.map(|count| (0..count).map(|_| AtomicU8::new(RELEASED)).collect());
        Self {
            parked: Mutex::default(),
            orphans: Mutex::default(),
            windows,
            #[cfg(feature = "tokio")]
            ended: Default::default(),
            #[cfg(feature = "tokio")]
            handler_permits: tokio::sync::Semaphore::new(4 * geometry.0[1]).into(),
        }
    }

    /// Wakes `waker` when the bell of `link` has been rung.
    #[cfg(feature = "tokio")]
    pub fn park(&self, link: &Link<'_>, waker: &Waker) {
        let mut parked = lock(&self.parked);
        parked.retain(|(role, index, _)| (*role, *index) != (link.role(), link.index));
        parked.push((link.role(), link.index, waker.clone()));
    }

    pub fn wake_all(&self) {
        #[cfg(feature = "tokio")]
        self.ended.notify_waiters();
        let parked = std::mem::take(&mut *lock(&self.parked));
        parked.into_iter().for_each(|(_, _, waker)| waker.wake());
    }
}

/// The queue in which the host has `role`.
fn direction_of(role: Role) -> Direction {
    match role {
        Role::Caller => Direction::Ecall,
        Role::Callee => Direction::Ocall,
    }
}

impl Shared {
    /// Has the window of `link` given back once it falls idle.
    #[inline(always)]
    pub fn note_window(&self, link: &Link<'_>) {
        if link.is(Flag::Windowed) {
            let state = &self.keeper.windows[link.role() as usize][link.index];
            if state.load(Relaxed) != USED && state.swap(USED, Relaxed) == RELEASED {
                self.nudge_keeper();
            }
        }
    }

    /// Frees the slot once the enclave has replied.
    pub fn adopt(&self, lease: Lease, link: &Link<'_>, mut exchange: Exchange) {
        exchange.abandon(self, link);
        self.slots.leases.note(link);
        self.note_window(link);
        lock(&self.keeper.orphans).push((lease, exchange));
        self.nudge_keeper();
    }

    fn nudge_keeper(&self) {
        bell::announce(self, &self.region.control().completions);
    }

    /// The thread's body.
    pub fn keep(&self) {
        let control = self.region.control();
        let next_trim = std::cell::Cell::new(None::<Instant>);
        let mut rung = Vec::new();
        let handle = || {
            if let Some(cause) = control.read_epitaph() {
                self.end_with(cause);
            }
            self.wake_rung_futures(&mut rung);
            self.see_orphans_out();
            let now = Instant::now();
            let is_resident = || self.keeper.windows.iter().flatten().any(|state| state.load(Relaxed) != RELEASED);
            if next_trim.get().is_some_and(|due| due <= now) {
                self.trim_windows();
                Spare::keep_large(false);
                next_trim.set(None);
                if !is_resident() {
                    bell::announce(self, &self.ecalls().head.pauses);
                }
            }
            if next_trim.get().is_none() && is_resident() {
                Spare::keep_large(true);
                next_trim.set(Some(now + TRIM_PERIOD));
            }
            self.ending.get().is_none()
        };
        let sleep = |events: &Word, seen| {
            futex::wait(events, seen, next_trim.get().map(|due| due.saturating_duration_since(Instant::now())));
        };
        bell::serve_events(&control.completions, handle, sleep);
        Spare::keep_large(false);
    }

    /// `rung` is only kept for its memory.
    fn wake_rung_futures(&self, rung: &mut Vec<Waker>) {
        let is_rung = |(role, index, _): &mut (Role, usize, Waker)| {
            let slot = &self.region.queue(direction_of(*role)).slots()[*index];
            slot.waits.bells[*role as usize].load(Relaxed) != bell::AWAITED
        };
        rung.extend(lock(&self.keeper.parked).extract_if(.., is_rung).map(|(_, _, waker)| waker));
        rung.drain(..).for_each(Waker::wake);
    }

    fn see_orphans_out(&self) {
        let mut orphans = std::mem::take(&mut *lock(&self.keeper.orphans));
        let is_over = |(lease, exchange): &mut (Lease, Exchange)| {
            let link = self.slots.leases.link(self.ecalls(), lease);
            link.set(Flag::Detached, true);
            let step = exchange.step(self, &link, &Message::new(0), &mut Inbox::<0>::default());
            self.slots.leases.note(&link);
            self.note_window(&link);
            match step {
                Ok(Flow::Stalled(watch)) => {
                    if !bell::arm(link.bell(), bell::AWAITED, watch) {
                        self.nudge_keeper();
                    }
                    false
                }
                Ok(Flow::Done) | Err(_) => true,
            }
        };
        orphans.extract_if(.., is_over).for_each(|(lease, _)| self.slots.release(lease));
        lock(&self.keeper.orphans).append(&mut orphans);
    }

    fn trim_windows(&self) {
        for role in [Role::Caller, Role::Callee] {
            let direction = direction_of(role);
            for (index, state) in self.keeper.windows[role as usize].iter().enumerate() {
                if state.compare_exchange(USED, UNUSED_LATELY, Relaxed, Relaxed) != Err(UNUSED_LATELY) {
                    continue;
                }
                let release = || {
                    state.store(RELEASED, Relaxed);
                    self.mapping.release(self.geometry.window(direction, index));
                };
                let slot = &self.region.queue(direction).slots()[index];
                if role == Role::Callee && slot.hold() {
                    release();
                    slot.let_go();
                } else if let Some(lease) = (role == Role::Caller).then(|| self.slots.leases.take(index)).flatten() {
                    release();
                    self.slots.release(lease);
                }
            }
        }
    }
}
