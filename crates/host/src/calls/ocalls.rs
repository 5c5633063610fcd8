//! Runs OCALL handlers: on the thread that waits for the ECALL, or else on one of the host's own.

use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Arc;

use enclave_calls_core::boundary::Region;
use enclave_calls_core::error::{CallError, Failure};
use enclave_calls_core::interface::{no_such_method, Call};
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{self, Link, Role};
use enclave_calls_core::wire::Message;

use crate::inside::pool::Crew;
use crate::routing::Outcome;
use crate::shared::Shared;

/// An ordinary ECALL that has made this many OCALLs is likely to make more.
const CHATTY_TURNS: u32 = 3;

type Dispatch = dyn Fn(Call<'_>) -> Result<(), CallError> + Send + Sync;

/// An OCALL handler, whatever its type.
pub enum Served {
    /// Plain methods.
    Blocking(Box<Dispatch>),
    /// `async` methods.
    #[cfg(feature = "tokio")]
    Awaited(crate::asynchronous::Spawner),
}

impl Shared {
    #[inline]
    pub fn handle_ocall(&self, link: &Link<'_>, call: Call<'_>) -> Result<(), CallError> {
        let Some(Served::Blocking(dispatch)) = self.handler.get() else { return Err(no_such_method()) };
        if usize::from(call.method) >= self.router.method_count(Direction::Ocall) {
            return Err(no_such_method());
        }
        let mode = link.mode.get();
        let is_jailed = self.inside.get().is_none();
        let mut choice = self.router.choose(Direction::Ocall, link, call.method, call.arguments.len(), is_jailed);
        let on_own_slot = link.role() == Role::Caller && !mode.direct;
        let switchless =
            mode.by_worker || (on_own_slot && link.eager.get() && link.last().has(protocol::Header::EAGER));
        if on_own_slot {
            choice.decides = choice.fixed || !link.last().has(protocol::Header::BY_WORKER);
            let wanted = choice.switchless && (choice.fixed || link.turns.get() > CHATTY_TURNS);
            self.set_eagerness(link, &choice, wanted);
        } else if choice.switchless && !switchless {
            self.wake_host_worker(choice.fixed);
        }
        let mut replied = false;
        let reply = &mut |result: &Message<'_>| (call.reply)(result).inspect(|()| replied = true);
        let call = Call { reply, arguments: call.arguments, ..call };
        let outcome = catch_unwind(AssertUnwindSafe(|| dispatch(call)));
        let route = match (switchless, choice.switchless) {
            (true, _) => Outcome::Switchless,
            (false, true) => Outcome::FellBack,
            (false, false) => Outcome::Ordinary,
        };
        if let Some(sample) =
            self.router.record_ocall(&self.region, &choice, route).filter(|_| link.turns.get() > CHATTY_TURNS)
        {
            self.workers.tune_hush(&self.region, &sample);
        }
        if route == Outcome::FellBack && !on_own_slot {
            self.workers.note_cold_call(Direction::Ocall);
        }
        outcome.unwrap_or_else(|_| if replied { Ok(()) } else { Err(Failure::HandlerPanicked.after_starting()) })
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
