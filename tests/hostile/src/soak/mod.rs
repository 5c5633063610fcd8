//! Random moves from many threads and tasks, while the jail is stopped, continued and killed.

mod life;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, RwLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use life::Life;

use crate::PATIENCE;
use crate::moves::{Host, Ledger, Mix, Player, Tally};

/// The allocator's share of a rise in memory, in KiB.
const MEMORY_SLACK: u64 = 64 * 1024;
/// About so many futures are forgotten in a run of any length, so that what they leak stays within that.
const FORGOTTEN: u64 = 200;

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

struct Soak {
    plan: Plan,
    tally: Arc<Tally>,
    player: Player,
    host: Host,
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

    /// Most calls are made singly.
    fn mix(self) -> Mix {
        Mix { small: 95, forgets_one_in: (self.calls / 4).div_ceil(FORGOTTEN).max(1) as u32 }
    }
}

/// Runs `plan`, with a line to `progress` for each jail.
pub fn run(plan: Plan, mut progress: impl FnMut(&str)) -> Result<Arc<Tally>> {
    let (mut random, ids, (events, inbox)) = (Rng::with_seed(plan.seed), plan.ids(), mpsc::channel());
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    let host = Host { runtime: runtime.handle().clone(), ledger: Arc::new(Ledger::new(ids)), ids };
    let life = RwLock::new(Arc::new(Life::start(&host, &mut random)?));
    let (tally, next_kill) = (Arc::<Tally>::default(), Mutex::new(plan.calls / (plan.kills + 1)));
    let player = Player::new(plan.mix(), ids, tally.clone());
    let soak = Arc::new(Soak { plan, tally: tally.clone(), player, host, life, next_kill, events });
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
            Err(_) => bail!("{running} callers hang\n{}", soak.current().0.proxy.stats()),
        }
    }
    let last = soak.current();
    samples.push(last.memory()?);
    ensure!(last.0.proxy.shutdown(PATIENCE), "the last jail did not shut down in order\n{}", last.0.proxy.stats());
    ensure!(last.0.proxy.ending() == Some(enclave_calls::Ending::ShutDown), "it ended by {:?}", last.0.proxy.ending());
    ensure!(!soak.host.ledger.has_repeat(), "an OCALL ran twice");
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

    fn goes_on(&self) -> bool {
        self.tally.succeeded.load(Relaxed) < self.plan.calls
    }

    fn call_blocking(&self, mut random: Rng) -> Result<()> {
        while self.goes_on() {
            self.player.block(&self.current().0, &mut random)?;
            self.disturb(&mut random)?;
        }
        Ok(())
    }

    async fn call_awaiting(&self, mut random: Rng) -> Result<()> {
        while self.goes_on() {
            self.player.wait(&self.current().0, &mut random).await?;
        }
        Ok(())
    }

    fn disturb(&self, random: &mut Rng) -> Result<()> {
        let Ok(mut next_kill) = self.next_kill.try_lock() else { return Ok(()) };
        let succeeded = self.tally.succeeded.load(Relaxed);
        if succeeded >= *next_kill {
            let mut life = self.life.write().expect("no caller panics");
            let (memory, route, handler) =
                (life.memory()?, life.0.route, if life.0.is_async { "async" } else { "blocking" });
            life.kill()?;
            *life = Arc::new(Life::start(&self.host, random)?);
            let spacing = self.plan.calls / self.plan.kills;
            *next_kill = succeeded + random.u64(spacing / 2..=spacing * 3 / 2);
            self.tally.kills.fetch_add(1, Relaxed);
            let line = format!(
                "{succeeded:>11} calls  host {:>6} KiB  jail {:>6} KiB  {route:?}, {handler}",
                memory[0], memory[1]
            );
            let _ = self.events.send(Event::Killed { line, memory });
        } else if random.u16(..4000) == 0 {
            self.current().pause(Duration::from_micros(random.u64(..3000)))?;
            self.tally.pauses.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}
