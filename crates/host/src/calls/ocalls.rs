//! Runs OCALL handlers: on the thread that waits for the ECALL, or else on one of the host's own.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Arc;

use enclave_calls_core::boundary::Region;
use enclave_calls_core::error::{Failure, Fallible};
use enclave_calls_core::interface::{no_such_method, Call};
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{self, Flag, Kind, Link, Role};

use crate::inside::pool::Crew;
use crate::routing::{Outcome, Sample};
use crate::shared::Shared;

/// An ordinary ECALL that has made this many OCALLs is likely to make more.
const CHATTY_TURNS: u32 = 3;

type Dispatch = dyn Fn(Call<'_>) -> Fallible + Send + Sync;

/// An OCALL handler, whatever its type.
pub enum Served {
    /// Plain methods.
    Blocking(Box<Dispatch>),
    /// `async` methods.
    #[cfg(feature = "tokio")]
    Awaited(crate::asynchronous::Spawner),
}

impl Shared {
    #[inline(always)]
    pub fn handle_ocall(&self, link: &Link<'_>, call: Call<'_>) -> Fallible {
        let Some(Served::Blocking(dispatch)) = self.handler.get() else { return Err(no_such_method()) };
        if usize::from(call.method) >= self.router.method_count(Direction::Ocall) {
            return Err(no_such_method());
        }
        let choice = self.router.choose(Direction::Ocall, call.method, call.arguments.len(), self.is_jailed);
        let (header, on_own_slot) = (link.last(), link.role() == Role::Caller && !link.is(Flag::Direct));
        let switchless = link.is(Flag::ByWorker) || (on_own_slot && link.is(Flag::Eager) && header.has(Flag::Eager));
        if on_own_slot {
            let wanted = choice.is_switchless() && (choice.is_fixed() || link.turns.get() > CHATTY_TURNS);
            self.set_eagerness(link, choice, wanted);
        } else if choice.is_switchless() && !switchless {
            self.wake_host_worker(choice.is_fixed());
        }
        let meter = self.router.meter(choice, link);
        let outcome = catch_unwind(AssertUnwindSafe(|| dispatch(call)));
        let route = Outcome::of(switchless, choice.is_switchless());
        meter.count(route);
        if let Some(sample) = meter.is_timed().then(|| meter.read(route, link.turns.get().into())).flatten() {
            let was_routed = !on_own_slot || choice.is_fixed() || !header.has(Flag::ByWorker);
            self.router.observe(&self.region, &meter, &Sample { was_routed, ..sample });
            if link.turns.get() > CHATTY_TURNS {
                self.workers.hushes.tune(&self.region, link, Direction::Ocall, &sample);
            }
        }
        if route == Outcome::FellBack && !on_own_slot {
            self.workers.note_cold_call(Direction::Ocall);
        }
        // Its result's destructor can panic too, when the reply is out.
        let has_replied = || link.last() != header && link.last().kind() == Kind::Reply && link.is(Flag::Detached);
        outcome.unwrap_or_else(|_| if has_replied() { Ok(()) } else { Err(Failure::HandlerPanicked.after_starting()) })
    }
}

/// The host's own threads, for OCALLs that no waiting caller serves.
pub struct HostCrew(pub Arc<Shared>);

impl HostCrew {
    fn serve(&self, link: &Link<'_>) -> bool {
        #[cfg(feature = "tokio")]
        if let Some(Served::Awaited(spawner)) = self.0.handler.get() {
            return spawner.serve(&self.0, link).is_ok() && !self.is_over();
        }
        let served = protocol::serve(&*self.0, link);
        self.0.note_window(link);
        served.is_ok() && !self.is_over()
    }
}

impl Crew for HostCrew {
    const DIRECTION: Direction = Direction::Ocall;

    fn region(&self) -> &Region {
        &self.0.region
    }

    fn is_over(&self) -> bool {
        self.0.ending.get().is_some()
    }

    fn work(&self, thread: usize, _: u64) {
        let retries = self.0.workers.worker_retries;
        let queue = self.0.region.queue(Direction::Ocall);
        queue.work(thread, |link| self.serve(link), |misses| misses < retries && !self.is_over());
    }

    fn relieve(&self, thread: usize) {
        self.0.region.queue(Direction::Ocall).relieve(&*self.0, thread, |link| self.serve(link));
    }
}
