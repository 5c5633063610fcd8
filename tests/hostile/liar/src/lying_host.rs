//! A scripted host against the trusted side. All of it runs on one thread: the host moves whenever the enclave
//! comes out to sleep, wake or yield, and may enter again from there.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use enclave_calls::Ending;
use enclave_calls_core::boundary::layout::{Direction, MAX_WORKERS, Phase};
use enclave_calls_core::interface::reserved;
use enclave_calls_core::protocol::{Kind, exit_report};
use enclave_calls_core::trusted::{Platform, ServiceFactory, Trusted, entry};
use hostile_enclave::{Honest, TargetProxy};

use crate::arena::{Arena, View};
use crate::{Liar, SlotId, payload, places};

/// The slot of a call that a test makes by hand.
pub const FIRST: SlotId = (Direction::Ecall, 0);
/// An enclave that comes out this often after the host has ended it is stuck.
const MOST_EXITS_AFTER_THE_END: u32 = 10_000;

type Reaction = Rc<dyn Fn(&LyingHost)>;

thread_local!(static CURRENT: RefCell<Option<(Rc<LyingHost>, Reaction)>> = const { RefCell::new(None) });

thread_local! {
    /// What an enclave from [`in_process`] hears when it asks whether another of its threads has crashed.
    pub static HAS_CRASHED: Cell<bool> = const { Cell::new(false) };
}

/// A host, and its way into one enclave.
pub struct LyingHost {
    liar: RefCell<Liar>,
    transition: Box<dyn Fn(u64)>,
    /// How many entries are on the stack.
    pub depth: Cell<u32>,
    /// How many entries have left a reply in a slot.
    pub replies: Cell<u32>,
    late_exits: Cell<u32>,
}

/// The one real OCALL of an enclave that a [`LyingHost`] has entered.
pub fn exit(_operation: u64, _word: usize) {
    if let Some((host, react)) = CURRENT.with_borrow(Clone::clone) {
        react(&host);
    }
}

/// The way into a new enclave in this process. A panic in it unwinds to the test.
pub fn in_process(arena: &Arc<Arena>) -> Box<dyn Fn(u64)> {
    let region = arena.region(View::Honest).expect("the arena is a region");
    let platform = Platform { exit, has_crashed: Some(|| HAS_CRASHED.get()), paused_limit: 8 << 20, contain: None };
    let trusted = Trusted::new(region, platform, ServiceFactory::new::<TargetProxy, _>(Honest));
    Box::new(move |operation| trusted.enter(operation))
}

/// Plays `script` against a new enclave in this process.
pub fn play(script: &[u8]) -> Rc<LyingHost> {
    let arena = Arena::reused();
    let host = LyingHost::new(&arena, in_process(&arena), script);
    host.play();
    host
}

impl LyingHost {
    /// `transition` enters an enclave that has opened the honest view of `arena`.
    pub fn new(arena: &Arc<Arena>, transition: Box<dyn Fn(u64)>, script: &[u8]) -> Rc<Self> {
        let liar =
            Liar::new(arena.region(View::Lying).expect("the arena is a region"), Direction::Ecall, script).into();
        Rc::new(Self { liar, transition, depth: 0.into(), replies: 0.into(), late_exits: 0.into() })
    }

    /// Its hands on the shared memory.
    pub fn liar(&self) -> RefMut<'_, Liar> {
        self.liar.borrow_mut()
    }

    /// Why the enclave says that it has ended.
    pub fn exit_report(&self) -> Option<Ending> {
        exit_report::read(self.liar().region().control())
    }

    /// Runs `body`, with `react` as what the host does at each exit.
    pub fn reacting<R>(self: &Rc<Self>, react: impl Fn(&Self) + 'static, body: impl FnOnce() -> R) -> R {
        let outer = CURRENT.replace(Some((self.clone(), Rc::new(react))));
        let result = body();
        CURRENT.set(outer);
        result
    }

    /// Makes the one real ECALL.
    pub fn enter(&self, operation: u64, argument: u64) {
        let headers = || places().map(|place| self.liar().header(place)).collect::<Vec<_>>();
        let before = headers();
        self.depth.set(self.depth.get() + 1);
        (self.transition)(operation | argument << 8);
        self.depth.set(self.depth.get() - 1);
        let replied = headers().into_iter().zip(before).any(|(now, before)| now != before && now.kind() == Kind::Reply);
        self.replies.set(self.replies.get() + u32::from(replied));
    }

    /// Makes an ordinary call in [`FIRST`].
    pub fn call(&self, method: u16, arguments: Vec<u8>) {
        self.liar().start(FIRST, Kind::Call, method, arguments);
        self.liar().stream(FIRST);
        self.enter(entry::SERVE, 0);
    }

    /// Has the enclave make its state.
    pub fn greet(&self) {
        self.call(reserved::HELLO, payload::greeting());
        self.call(reserved::CONSTRUCT, Vec::new());
    }

    /// Tells the enclave that nobody will answer any more.
    pub fn hang_up(&self) {
        self.liar().region().control().settings.phase.store(Phase::Ended as u64, SeqCst);
        self.late_exits.set(self.late_exits.get() + 1);
        assert!(self.late_exits.get() < MOST_EXITS_AFTER_THE_END, "the enclave does not leave");
    }

    /// Plays the script to its end.
    pub fn play(self: &Rc<Self>) {
        if !self.liar().script.once_in(32) {
            self.greet();
        }
        self.reacting(Self::step, || {
            while !self.liar().script.is_over() {
                self.step();
            }
        });
    }

    fn step(&self) {
        if self.liar().script.is_over() {
            return self.hang_up();
        }
        let mut liar = self.liar();
        let enters = if self.depth.get() == 0 { !liar.script.once_in(4) } else { liar.script.once_in(6) };
        // The bound is for this thread's stack: the library's own is lower.
        if !enters || self.depth.get() > 48 {
            return liar.step();
        }
        let choice = liar.script.below(32);
        let (operation, argument) = match choice {
            16..=30 if self.depth.get() > 0 => (entry::RESUME, liar.nest().1 as u64),
            31 if liar.lies => (liar.script.below(8) as u64, liar.script.word(0)),
            _ => {
                let index = liar.call() as u64;
                (0..liar.script.pick(&[0, 0, 0, 1, 2])).for_each(|_| liar.step());
                let ways = [
                    (entry::SERVE, index),
                    (entry::SERVE_WAITING, MAX_WORKERS as u64),
                    (entry::WORK, entry::FOR_CALLS),
                ];
                ways[choice % 3]
            }
        };
        drop(liar);
        self.enter(operation, argument);
    }
}
