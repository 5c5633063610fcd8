//! The least that this machine needs to reach another process and hear back, with no library and no hardening.
//! The turn counter is odd while the peer has the turn.

#![allow(unsafe_code)]

mod peer;

use std::hint::spin_loop;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use nix::libc::{FUTEX_WAIT, FUTEX_WAKE};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use peer::{Peer, REST, futex};
use workloads::stamp_of;

use crate::harness::Contender;

/// Returns the turn counter once its lowest bit is `parity`.
trait Wait: Fn(&AtomicU64, u64) -> u64 + Copy + 'static {}
impl<F: Fn(&AtomicU64, u64) -> u64 + Copy + 'static> Wait for F {}

fn polling(look: impl Fn(&AtomicU64) -> u64 + Copy + 'static, between: impl Fn() + Copy + 'static) -> impl Wait {
    move |turn: &AtomicU64, parity| loop {
        match look(turn) {
            seen if seen & 1 == parity => return seen,
            _ => between(),
        }
    }
}

fn load(turn: &AtomicU64) -> u64 {
    turn.load(Acquire)
}

/// A round trip in which the peer answers with `answer`, and `ask` returns the answer that it expects.
fn round_trip(
    name: &str,
    payload: usize,
    (wait, wake): (impl Wait, impl Fn(&AtomicU64) + Copy + 'static),
    apart: bool,
    mut ask: impl FnMut(&Peer, u64) -> u64 + 'static,
    mut answer: impl FnMut(&Peer) -> u64,
) -> Contender<'static> {
    let peer = Rc::new(Peer::start(payload, |peer| {
        loop {
            let (head, turn) = (peer.head(), wait(&peer.head().turn, 1));
            if turn == REST {
                return;
            }
            head.value.store(answer(peer), Relaxed);
            head.turn.store(turn + 1, Release);
            wake(&head.turn);
        }
    }));
    let switch = peer.clone();
    let call = move |number: u64| {
        let (head, expected) = (peer.head(), ask(&peer, number));
        head.turn.store(2 * number + 1, Release);
        wake(&head.turn);
        wait(&head.turn, 0);
        assert_eq!(head.value.load(Relaxed), expected);
    };
    Contender::each(name, call).around(move |on| switch.switch(on, apart)).floor()
}

fn increment(
    name: &str,
    wait: impl Wait,
    wake: impl Fn(&AtomicU64) + Copy + 'static,
    apart: bool,
) -> Contender<'static> {
    let ask = |peer: &Peer, number| {
        peer.head().value.store(number, Relaxed);
        number + 1
    };
    round_trip(name, 0, (wait, wake), apart, ask, |peer| peer.head().value.load(Relaxed) + 1)
}

fn has_two_cores() -> bool {
    std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1)
}

/// A request and its reply in one cache line, by three ways of polling. There are none on one core.
pub fn cache_line() -> Vec<Contender<'static>> {
    // This value is never there, so the swap fails, but it takes the line for writing.
    let swap = |turn: &AtomicU64| turn.compare_exchange(REST - 1, 0, Acquire, Acquire).unwrap_or_else(|seen| seen);
    let floors = || {
        vec![
            increment("floor: one cache line, load", polling(load, || ()), |_| (), true),
            increment("floor: one cache line, load and PAUSE", polling(load, spin_loop), |_| (), true),
            increment("floor: one cache line, compare-and-swap", polling(swap, spin_loop), |_| (), true),
        ]
    };
    has_two_cores().then(floors).unwrap_or_default()
}

/// The round trip that shows how far apart the cores are.
pub fn probe() -> Option<Contender<'static>> {
    has_two_cores().then(|| increment("probe", polling(load, spin_loop), |_| (), true))
}

/// A futex round trip. The peer may run wherever the calling thread may.
pub fn futex_round_trip() -> Contender<'static> {
    let wait = |turn: &AtomicU64, parity| loop {
        match load(turn) {
            seen if seen & 1 == parity => return seen,
            seen => futex(turn.as_ptr().cast(), FUTEX_WAIT, seen as u32),
        }
    };
    increment("floor: futex round trip", wait, |turn| futex(turn.as_ptr().cast(), FUTEX_WAKE, 1), false)
}

/// Gives a payload different ends for each call, and returns its stamp.
pub fn restamp(bytes: &mut [u8], number: u64) -> u64 {
    if let Some(last) = bytes.len().checked_sub(1) {
        (bytes[0], bytes[last]) = (number as u8, (number >> 8) as u8);
    }
    stamp_of(bytes)
}

/// A copy of `size` bytes into shared memory, a signal, a copy out and an acknowledgement. None on one core.
pub fn copy(size: usize) -> Option<Contender<'static>> {
    let (mut source, mut target) = (vec![7; size], vec![1; size]);
    let ask = move |peer: &Peer, number| {
        let stamp = restamp(&mut source, number);
        // SAFETY: the payload has `size` bytes, and it is this process's turn.
        unsafe { peer.payload().copy_from_nonoverlapping(source.as_ptr(), size) };
        stamp
    };
    let answer = |peer: &Peer| {
        // SAFETY: as above.
        unsafe { peer.payload().copy_to_nonoverlapping(target.as_mut_ptr(), size) };
        stamp_of(std::hint::black_box(&target))
    };
    let waiting = (polling(load, spin_loop), |_: &AtomicU64| ());
    has_two_cores().then(|| round_trip("floor: copy in, signal, copy out", size, waiting, true, ask, answer))
}

/// One core, for both sides of a contender.
#[derive(Clone, Copy)]
pub struct OneCore {
    one: CpuSet,
    all: CpuSet,
}

impl OneCore {
    /// The calling thread's.
    pub fn this() -> Self {
        let mut one = CpuSet::new();
        sched_getcpu().and_then(|core| one.set(core)).expect("its own core");
        Self { one, all: sched_getaffinity(Pid::from_raw(0)).expect("this thread exists") }
    }

    /// Moves the calling thread there, or lets it go again.
    pub fn pin(self, on: bool) {
        sched_setaffinity(Pid::from_raw(0), if on { &self.one } else { &self.all }).expect("cores that it had");
    }

    /// Runs `body` with this thread, and every thread and process that it starts, there.
    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        self.pin(true);
        let result = body();
        self.pin(false);
        result
    }
}
