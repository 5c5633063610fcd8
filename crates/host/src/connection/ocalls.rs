//! Runs an OCALL handler with plain methods, and accounts for the call.

use std::panic::{AssertUnwindSafe, catch_unwind};

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::error::{Failure, Fallible};
use enclave_calls_core::interface::{Call, no_such_method};
use enclave_calls_core::protocol::{Flag, Link, Role};
use enclave_calls_policy::Sample;
use enclave_calls_policy::constants::FEW_OCALLS;
use enclave_calls_policy::stats::Outcome;

use super::{Connection, Served};

#[inline(always)]
pub(super) fn run_handler(connection: &Connection, link: &Link<'_>, call: Call<'_>) -> Fallible {
    let Connection { channel, router, workers, occupancy, entry, handler } = connection;
    let Some(Served { blocking, .. }) = handler.get() else { return Err(no_such_method()) };
    if usize::from(call.method) >= router.methods.ocalls().len() {
        return Err(no_such_method());
    }
    let choice = router.choose(Direction::Ocall, call.method, call.arguments.len(), entry.is_none());
    let (header, on_own_slot) = (link.last(), link.role() == Role::Caller && !link.is(Flag::Direct));
    let switchless = link.is(Flag::ByWorker) || (on_own_slot && link.is(Flag::Eager) && header.has(Flag::Eager));
    // A short OCALL that came through the queue has cost two wake-ups, and no trial is needed to beat that.
    let wants_worker =
        choice.is_switchless() || (link.role() == Role::Callee && choice.is_short() && !choice.is_fixed());
    if on_own_slot {
        // A thread that shares this core cannot answer a poll.
        let by_worker = header.has(Flag::ByWorker);
        let polls = choice.polls_after_ocall(link.turns.get(), by_worker) && (by_worker || !workers.local.have(link));
        if !link.set(Flag::Eager, polls) && polls {
            workers.keep_callee_away(link);
        }
    } else if wants_worker && !switchless {
        workers.wake_host_worker(link, choice.is_fixed());
    }
    let meter = router.tallies.start(link, choice);
    occupancy.count_handler(link, 1);
    let outcome = catch_unwind(AssertUnwindSafe(|| blocking.dispatch(call)));
    occupancy.count_handler(link, -1);
    let route = Outcome::of(switchless, wants_worker);
    meter.count(route);
    if let Some(sample) = meter.start.and_then(|_| meter.read(route, link.turns.get().into())) {
        let was_routed = !on_own_slot || choice.is_fixed() || !header.has(Flag::ByWorker);
        router.observe(choice.lane, &meter, &Sample { was_routed, ..sample });
        if link.turns.get() > FEW_OCALLS {
            workers.delays.tune(&channel.region, link, true, &sample);
        }
    }
    if route == Outcome::FellBack && !on_own_slot {
        workers.note_miss(Direction::Ocall);
    }
    // Its result's destructor can panic too, when the reply is out.
    outcome.unwrap_or_else(
        |_| if link.is(Flag::Replied) { Ok(()) } else { Err(Failure::HandlerPanicked.after_starting()) },
    )
}
