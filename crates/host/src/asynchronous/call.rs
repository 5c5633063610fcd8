//! An ECALL that is awaited. It takes the same steps as a blocking one, but never enters the enclave, never runs
//! a handler, and leaves its thread to other tasks while it waits.

use std::future::{poll_fn, Future};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use enclave_calls_core::error::{CallError, Failure, Fallible};
use enclave_calls_core::protocol::{bell, Exchange, Flag, Flow, Lease, Link, Side, Watch};
use enclave_calls_core::wire::Message;

use super::handler::IN_HANDLER_OF;
use super::SmallInbox;
use crate::calls::{timed_out, Pickup, Plan, Trip};
use crate::shared::Shared;
use crate::Enclave;

/// How long a task whose call a worker has claimed looks for the reply between other tasks, before it parks.
const YIELDING: Duration = Duration::from_micros(60);

/// A posted call. Dropping it gives the call up.
struct Flight<'a> {
    shared: &'a Shared,
    link: Link<'a>,
    posted: Option<(Lease, Exchange)>,
}

impl Drop for Flight<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((lease, exchange)) = self.posted.take() {
            self.shared.give_up(lease, &self.link, exchange);
        }
    }
}

pub fn call<'a, I>(
    enclave: &'a Enclave<I>,
    method: u16,
    request: &'a Message<'a>,
    inbox: &'a mut SmallInbox,
) -> impl Future<Output = Fallible> + Send + 'a {
    let call = async move {
        request.check().map_err(Failure::before_running)?;
        let (shared, deadline) = (enclave.shared()?, enclave.options.deadline());
        let shared: &Shared = &shared;
        // A small call is over within one poll. This makes a task that loops on them yield now and then.
        tokio::task::coop::consume_budget().await;
        shared.check().map_err(CallError::never_ran)?;
        let _nested = shared.always_detached.then(|| Nested::enter(shared)).transpose()?;
        let lease = match shared.slots.try_acquire() {
            Some(lease) => lease,
            None if enclave.options.refuse_when_busy => return Err(Failure::Busy.before_running()),
            None => before(deadline, wait_for_slot(shared)).await.map_err(CallError::never_ran)?,
        };
        let (lease, link) = shared.board(lease)?;
        link.set(Flag::Detached, true);
        // A task does not poll for as long as a worker takes to wake.
        let plan = Plan { is_waking: false, ..shared.plan(&link, method, request.len(), true) };
        let (mut trip, exchange) = shared.post(plan, &link, method, request);
        let mut flight = Flight { shared, link, posted: Some((lease, exchange)) };
        loop {
            let watch = match flight.advance(&mut trip, request, inbox) {
                Ok(Flow::Stalled(watch)) => watch,
                over => {
                    let (lease, _) = flight.posted.take().expect("the call is in flight");
                    shared.arrive(trip, lease, &flight.link, |_| ());
                    return over.map(drop);
                }
            };
            if let Err(error) = before(deadline, wait(shared, &mut flight.link, watch)).await {
                let (lease, exchange) = flight.posted.take().expect("the call is in flight");
                return Err(shared.interrupted(error, lease, &flight.link, exchange));
            }
        }
    };
    #[cfg(feature = "tracing")]
    let call = tracing::Instrument::instrument(
        call,
        enclave.shared().map_or_else(|_| tracing::Span::none(), |shared| shared.router.span(method)),
    );
    call
}

impl<'a> Flight<'a> {
    /// Takes the steps that need no more than a few microseconds of polling.
    #[inline]
    fn advance(&mut self, trip: &mut Trip<'_>, request: &Message<'_>, inbox: &mut SmallInbox) -> Fallible<Flow<'a>> {
        let (shared, link) = (self.shared, &self.link);
        let (_, exchange) = self.posted.as_mut().expect("the call is in flight");
        if trip.pickup != Pickup::Settled {
            let Flow::Stalled(watch) = exchange.send(shared, link, request, inbox)? else { return Ok(Flow::Done) };
            if trip.pickup == Pickup::Relief || shared.is_passed_over(trip, link, watch) {
                shared.call_relief(trip);
            }
        }
        exchange.step(shared, link, request, inbox)
    }
}

async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = Fallible<T>>) -> Fallible<T> {
    match deadline {
        Some(deadline) if deadline <= Instant::now() => Err(timed_out()),
        Some(deadline) => {
            Box::pin(tokio::time::timeout(deadline - Instant::now(), work)).await.unwrap_or_else(|_| Err(timed_out()))
        }
        None => work.await,
    }
}

async fn wait_for_slot(shared: &Shared) -> Fallible<Lease> {
    let mut place = shared.slots.join_line();
    poll_fn(|context| match place.poll(context.waker()) {
        Some(lease) => Poll::Ready(Ok(lease)),
        None => shared.admit().map_or_else(|closed| Poll::Ready(Err(closed)), |()| Poll::Pending),
    })
    .await
}

/// Waits for the watched word to change. It always yields, so a long transfer shares its thread.
pub async fn wait(shared: &Shared, link: &mut Link<'_>, watch: Watch<'_>) -> Fallible {
    if link.is(Flag::Eager) || watch.changed() {
        let start = Instant::now();
        loop {
            tokio::task::yield_now().await;
            if watch.changed() {
                return shared.check();
            } else if start.elapsed() > YIELDING || shared.workers.cores == 1 {
                break;
            }
        }
    }
    let parked = poll_fn(move |context| {
        shared.keeper.park(link, context.waker());
        if bell::arm(link.bell(), bell::AWAITED, watch) {
            return shared.check().map_or_else(|ended| Poll::Ready(Err(ended)), |()| Poll::Pending);
        }
        link.bell().store(bell::AWAKE, Relaxed);
        Poll::Ready(Ok(()))
    });
    parked.await
}

/// An ECALL from an `async` OCALL handler. The enclave thread that made the OCALL waits for it, so it needs
/// another; if every thread came to wait like this, none would ever be free.
struct Nested<'a>(Option<&'a Shared>);

impl<'a> Nested<'a> {
    fn enter(shared: &'a Shared) -> Fallible<Self> {
        if IN_HANDLER_OF.try_with(|owner| *owner) != Ok(shared.identity()) {
            return Ok(Self(None));
        }
        let (nested, waiting) = (Self(Some(shared)), shared.awaited_nested.fetch_add(1, Relaxed) + 1);
        let threads = shared.region.control().settings.threads.load(Relaxed) as usize;
        if waiting >= threads.min(shared.geometry.0[0]) {
            return Err(Failure::Busy.before_running());
        }
        Ok(nested)
    }
}

impl Drop for Nested<'_> {
    fn drop(&mut self) {
        if let Some(shared) = self.0 {
            shared.awaited_nested.fetch_sub(1, Relaxed);
        }
    }
}
