//! Mixed calls from many threads and tasks, while the jail is stopped, continued and killed.
//!
//! Every call has a number, and a ledger on each side panics if one runs twice. A call whose error says that it did
//! not run is made again under the same number, which puts that claim to the test.

mod job;
mod life;
mod work;

use std::fmt;
use std::future::{poll_fn, Future};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{mpsc, Arc, Mutex, RwLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure, Result};
use enclave_calls::{CallError, Failure};
use fastrand::Rng;
use job::{Job, Shape};
use life::Life;
use work::Ledger;

use crate::PATIENCE;

/// The allocator's share of a rise in memory, in KiB.
const MEMORY_SLACK: u64 = 64 * 1024;

/// Makes calls of every kind to a jail that is stopped, continued and killed, and checks that none runs twice,
/// that every result is right, and that memory stays flat.
#[derive(Clone, Copy, Debug, clap::Parser)]
#[command(bin_name = "cargo xtask soak")]
pub struct Plan {
    /// How many calls have to succeed.
    #[arg(long, default_value_t = 100_000_000, value_parser = clap::value_parser!(u64).range(1..=10_000_000_000))]
    pub calls: u64,
    /// Fixes each caller's choices. The order in which threads run still varies.
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Threads that make blocking calls. As many tasks make awaited ones.
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u64).range(1..=1024))]
    pub callers: u64,
    /// About how many times the jail is killed.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    pub kills: u64,
}

/// What happened. A job is one call, one chain of nested calls, or one batch.
#[derive(Debug, Default)]
pub struct Tally {
    /// ECALLs with the right result.
    pub succeeded: AtomicU64,
    /// Those of them that were in a batch.
    pub batched: AtomicU64,
    /// Jobs that said that they had not run, and were made again.
    pub repeated: AtomicU64,
    /// Jobs that timed out after they had started, or whose future was dropped.
    pub cancelled: AtomicU64,
    /// Jobs that met a killed jail.
    pub lost: AtomicU64,
    /// Times that the jail was stopped and continued.
    pub pauses: AtomicU64,
    /// Times that it was killed.
    pub kills: AtomicU64,
}

struct Soak {
    plan: Plan,
    tally: Arc<Tally>,
    next_id: AtomicU64,
    ledger: Arc<Ledger>,
    life: RwLock<Arc<Life>>,
    /// Held by the one caller that signals the jail: the count of successes at which to kill it.
    next_kill: Mutex<u64>,
    events: mpsc::Sender<Event>,
}

enum Event {
    Killed { line: String, memory: [u64; 2] },
    Finished(Result<()>),
}

impl Plan {
    /// Failed jobs use numbers up too.
    fn ids(self) -> u64 {
        2 * self.calls + (1 << 26)
    }
}

/// Runs `plan`, with a line to `progress` for each jail.
pub fn run(plan: Plan, mut progress: impl FnMut(&str)) -> Result<Arc<Tally>> {
    let (mut random, ledger, (events, inbox)) =
        (Rng::with_seed(plan.seed), Arc::new(Ledger::new(plan.ids())), mpsc::channel());
    let life = RwLock::new(Arc::new(Life::start(&mut random, plan.ids(), &ledger)?));
    let (tally, next_kill) = (Arc::<Tally>::default(), Mutex::new(plan.calls / (plan.kills + 1)));
    let soak = Arc::new(Soak { plan, tally: tally.clone(), next_id: 0.into(), ledger, life, next_kill, events });
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    for _ in 0..plan.callers {
        let ((blocking, first), (awaiting, second)) = ((soak.clone(), random.fork()), (soak.clone(), random.fork()));
        std::thread::spawn(move || blocking.events.send(Event::Finished(blocking.call_blocking(first))).is_ok());
        runtime
            .spawn(async move { awaiting.events.send(Event::Finished(awaiting.call_awaiting(second).await)).is_ok() });
    }
    let (mut running, mut samples, mut seen) = (2 * plan.callers, Vec::new(), 0);
    let start = Instant::now();
    while running > 0 {
        match inbox.recv_timeout(PATIENCE) {
            Ok(Event::Finished(outcome)) => running -= outcome.map(|()| 1)?,
            Ok(Event::Killed { line, memory }) => {
                progress(&format!("{:>7.1?}  {line}", start.elapsed()));
                samples.push(memory);
            }
            Err(_) if std::mem::replace(&mut seen, tally.succeeded.load(Relaxed)) != seen => {}
            Err(_) => bail!("{running} callers hang\n{}", soak.current().proxy.stats()),
        }
    }
    let last = soak.current();
    samples.push(last.memory()?);
    ensure!(last.proxy.shutdown(PATIENCE), "the last jail did not shut down in order\n{}", last.proxy.stats());
    ensure!(last.proxy.ending() == Some(enclave_calls::Ending::ShutDown), "it ended by {:?}", last.proxy.ending());
    let (early, late) = samples.split_at(samples.len().div_ceil(2));
    for (side, name) in ["host", "jail"].into_iter().enumerate() {
        let [early, late] = [early, late].map(|half| half.iter().map(|sample| sample[side]).max().unwrap_or(0));
        ensure!(late <= early + MEMORY_SLACK, "the {name}'s memory grew from {early} KiB to {late} KiB");
    }
    Ok(tally)
}

impl Soak {
    fn current(&self) -> Arc<Life> {
        self.life.read().expect("no caller panics").clone()
    }

    /// The next job, and perhaps a time limit for it.
    fn next(&self, random: &mut Rng) -> Result<Option<(Job, Option<Duration>)>> {
        let shape = Shape::pick(random);
        let id = self.next_id.fetch_add(shape.ids(), Relaxed);
        ensure!(id + shape.ids() <= self.plan.ids(), "most calls fail: {}", self.tally);
        let timeout = (random.u8(..10) == 0).then(|| Duration::from_micros(1 << random.u32(..14)));
        Ok((self.tally.succeeded.load(Relaxed) < self.plan.calls).then_some((Job { id, shape }, timeout)))
    }

    fn call_blocking(&self, mut random: Rng) -> Result<()> {
        while let Some((job, timeout)) = self.next(&mut random)? {
            let life = self.current();
            let first = job.run(&timeout.map_or(life.proxy.clone(), |timeout| life.proxy.with_timeout(timeout)));
            if self.settle(&life, job, timeout, first)? {
                self.settle(&life, job, None, job.run(&life.proxy))?;
            }
            drop(life);
            self.disturb(&mut random)?;
        }
        Ok(())
    }

    async fn call_awaiting(&self, mut random: Rng) -> Result<()> {
        while let Some((job, timeout)) = self.next(&mut random)? {
            let life = self.current();
            let proxy = life.proxy.to_async();
            let limited = timeout.map_or(proxy.clone(), |timeout| proxy.with_timeout(timeout));
            let polls = if random.u8(..10) == 0 { random.u32(1..4) } else { u32::MAX };
            let Some(first) = dropped_after(polls, job.run_async(&limited)).await else {
                self.tally.cancelled.fetch_add(1, Relaxed);
                continue;
            };
            if self.settle(&life, job, timeout, first)? {
                self.settle(&life, job, None, job.run_async(&proxy).await)?;
            }
        }
        Ok(())
    }

    /// Counts an outcome, and says whether the job has to be made again.
    fn settle(
        &self,
        life: &Life,
        job: Job,
        timeout: Option<Duration>,
        outcome: Result<bool, CallError>,
    ) -> Result<bool> {
        let Tally { succeeded, batched, repeated, cancelled, lost, .. } = &*self.tally;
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
            Err(CallError::Ended { cause, .. }) if life.explains(&cause) => _ = lost.fetch_add(1, Relaxed),
            Err(error) => bail!("{job:?} failed: {error}"),
        }
        Ok(false)
    }

    fn disturb(&self, random: &mut Rng) -> Result<()> {
        let Ok(mut next_kill) = self.next_kill.try_lock() else { return Ok(()) };
        let succeeded = self.tally.succeeded.load(Relaxed);
        if succeeded >= *next_kill {
            let mut life = self.life.write().expect("no caller panics");
            let (memory, route) = (life.memory()?, life.route);
            life.kill()?;
            *life = Arc::new(Life::start(random, self.plan.ids(), &self.ledger)?);
            let spacing = self.plan.calls / self.plan.kills;
            *next_kill = succeeded + random.u64(spacing / 2..=spacing * 3 / 2);
            self.tally.kills.fetch_add(1, Relaxed);
            let line =
                format!("{succeeded:>11} calls  host {:>6} KiB  jail {:>6} KiB  {route:?}", memory[0], memory[1]);
            let _ = self.events.send(Event::Killed { line, memory });
        } else if random.u16(..200) == 0 {
            self.current().pause(Duration::from_micros(random.u64(..3000)))?;
            self.tally.pauses.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

/// Polls `future` at most so many times.
async fn dropped_after<T>(mut polls: u32, future: impl Future<Output = T>) -> Option<T> {
    let mut future = std::pin::pin!(future);
    let poll = |context: &mut std::task::Context<'_>| {
        polls -= 1;
        match future.as_mut().poll(context) {
            Poll::Pending if polls == 0 => Poll::Ready(None),
            polled => polled.map(Some),
        }
    };
    poll_fn(poll).await
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { succeeded, batched, repeated, cancelled, lost, pauses, kills } = self;
        write!(
            f,
            "{succeeded:?} calls had the right result, {batched:?} of them in batches, and none ran twice. Jobs: \
             {repeated:?} withdrawn and repeated, {cancelled:?} cancelled, {lost:?} lost with a jail. The jail was \
             stopped {pauses:?} times and killed {kills:?} times."
        )
    }
}
