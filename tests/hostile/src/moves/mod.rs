//! What a program may do with a proxy, chosen at random. The soak run and the `programs` test both play these moves.
//!
//! Every call has a number, and a ledger on each side panics if one runs twice. A call whose error says that it did
//! not run is made again under the same number, which puts that claim to the test.

mod job;
mod tally;
mod target;
#[allow(missing_docs)]
mod work;

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use enclave_calls::{CallError, Failure};
use fastrand::Rng;
use job::{Job, Shape};
pub use tally::Tally;
pub use target::{Host, Target};
pub use work::{Ledger, WorkProxy, Worker};

/// How a run mixes its moves.
#[derive(Clone, Copy)]
pub struct Mix {
    /// So many jobs in a hundred are one small call.
    pub small: u8,
    /// One future in so many is forgotten, which leaks its memory.
    pub forgets_one_in: u32,
}

/// Makes moves, and checks their outcomes.
pub struct Player {
    mix: Mix,
    ids: u64,
    next_id: AtomicU64,
    tally: Arc<Tally>,
}

/// A job, and perhaps a time limit for it.
#[derive(Clone, Copy)]
struct Move(Job, Option<Duration>);

impl Player {
    /// Its calls have numbers below `ids`.
    pub fn new(mix: Mix, ids: u64, tally: Arc<Tally>) -> Self {
        Self { mix, ids, next_id: AtomicU64::new(0), tally }
    }

    /// One job through the blocking proxy.
    pub fn block(&self, target: &Target, random: &mut Rng) -> Result<()> {
        let first @ Move(job, _) = self.next(random)?;
        if self.settle(target, first, job.run(&first.proxy(target)))? {
            self.settle(target, Move(job, None), job.run(&target.proxy))?;
        }
        Ok(())
    }

    /// One job through the async proxy. Its future may be dropped, forgotten, or left alone during another job.
    pub async fn wait(&self, target: &Target, random: &mut Rng) -> Result<()> {
        let first @ Move(job, _) = self.next(random)?;
        let proxy = first.proxy(target).to_async();
        let mut future = Box::pin(job.run_async(&proxy));
        let (is_forgotten, fate) = (random.u32(..self.mix.forgets_one_in) == 0, random.u8(..10));
        let polls = if is_forgotten || fate < 2 { random.u32(1..4) } else { u32::MAX };
        let outcome = match poll_at_most(polls, future.as_mut()).await {
            Some(outcome) => outcome,
            None if is_forgotten || fate == 0 => {
                if is_forgotten { &self.tally.forgotten } else { &self.tally.cancelled }.fetch_add(1, Relaxed);
                is_forgotten.then(|| std::mem::forget(future));
                return Ok(());
            }
            None => {
                self.tally.unpolled.fetch_add(1, Relaxed);
                let other = Move(self.next(random)?.0, None);
                self.settle(target, other, other.0.run_async(&target.proxy.to_async()).await)?;
                future.await
            }
        };
        if self.settle(target, first, outcome)? {
            self.settle(target, Move(job, None), job.run_async(&target.proxy.to_async()).await)?;
        }
        Ok(())
    }

    fn next(&self, random: &mut Rng) -> Result<Move> {
        let shape = Shape::pick(random, self.mix.small);
        let id = self.next_id.fetch_add(shape.ids(), Relaxed);
        ensure!(id + shape.ids() <= self.ids, "most calls fail: {}", self.tally);
        Ok(Move(Job { id, shape }, (random.u8(..10) == 0).then(|| Duration::from_micros(1 << random.u32(..14)))))
    }

    /// Counts an outcome, and says whether the job has to be made again.
    fn settle(&self, target: &Target, Move(job, timeout): Move, outcome: Result<bool, CallError>) -> Result<bool> {
        let Tally { succeeded, batched, repeated, cancelled, refused, lost, .. } = &*self.tally;
        match outcome {
            Ok(true) => {
                succeeded.fetch_add(job.shape.calls(), Relaxed);
                batched.fetch_add(if let Shape::Batch(count) = job.shape { count } else { 0 }, Relaxed);
            }
            Ok(false) => bail!("{job:?} got a wrong result"),
            Err(CallError::Failed { reason: Failure::TimedOut, may_have_run }) if timeout.is_some() => {
                if may_have_run { cancelled } else { repeated }.fetch_add(1, Relaxed);
                return Ok(!may_have_run);
            }
            // Only a handler's call may be refused, and then the call around it has run.
            Err(CallError::Failed { reason: Failure::Busy, may_have_run: true }) => _ = refused.fetch_add(1, Relaxed),
            Err(CallError::Ended { cause, .. }) if target.explains(&cause) => _ = lost.fetch_add(1, Relaxed),
            Err(error) => bail!("{job:?} failed: {error}"),
        }
        Ok(false)
    }
}

impl Move {
    fn proxy(self, Target { proxy, .. }: &Target) -> WorkProxy {
        self.1.map_or(proxy.clone(), |timeout| proxy.with_timeout(timeout))
    }
}

async fn poll_at_most<T>(mut polls: u32, mut future: Pin<&mut impl Future<Output = T>>) -> Option<T> {
    let poll = |context: &mut std::task::Context<'_>| {
        polls -= 1;
        match future.as_mut().poll(context) {
            Poll::Pending if polls == 0 => Poll::Ready(None),
            polled => polled.map(Some),
        }
    };
    poll_fn(poll).await
}
