//! Random programs on enclaves with few threads and slots. Every call has to end, and to run at most once.
//!
//! `PROGRAMS=1000..2000 cargo test -p hostile --test programs` plays other seeds. A seed fixes each caller's choices,
//! but not the order in which threads run.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Result, ensure};
use enclave_calls::{Backend, Ending};
use fastrand::Rng;
use hostile::moves::{Host, Ledger, Mix, Player, Tally, Target, Worker};
use hostile::{PATIENCE, eventually};
use tokio::runtime::Builder;
use tokio::task::JoinSet;

const MIX: Mix = Mix { small: 30, forgets_one_in: 10 };
const MOVES: usize = 25;
const IDS: u64 = 1 << 20;

struct Program {
    player: Player,
    targets: Vec<Target>,
    /// Not on the only thread that can run an `async` handler, where that is refused.
    tasks_may_block: bool,
}

impl Program {
    fn target(&self, random: &mut Rng) -> &Target {
        &self.targets[random.usize(..self.targets.len())]
    }

    fn run_thread(&self, mut random: Rng) -> Result<()> {
        (0..MOVES).try_for_each(|_| self.player.block(self.target(&mut random), &mut random))
    }

    async fn run_task(self: Arc<Self>, mut random: Rng) -> Result<()> {
        for _ in 0..MOVES {
            let target = self.target(&mut random);
            if self.tasks_may_block && random.u8(..8) == 0 {
                self.player.block(target, &mut random)?;
            } else {
                self.player.wait(target, &mut random).await?;
            }
        }
        Ok(())
    }
}

fn launch(host: &Host, random: &mut Rng) -> Result<Target> {
    let backend = if random.bool() { Backend::jail(Worker::new) } else { Backend::in_process(Worker::new) };
    let (threads, slots) = (random.usize(1..=4), random.usize(1..=6));
    print!("{threads} threads, {slots} slots; ");
    Target::launch(backend.threads(threads).slots(slots), host, random)
}

fn play(mut random: Rng, tally: Arc<Tally>) -> Result<()> {
    let workers = random.usize(..=2);
    let mut builder = if workers == 0 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.worker_threads(workers.max(1)).enable_time().build()?;
    let host = Host { runtime: runtime.handle().clone(), ledger: Arc::new(Ledger::new(IDS)), ids: IDS };
    let targets = (0..random.usize(1..=2)).map(|_| launch(&host, &mut random)).collect::<Result<Vec<_>>>()?;
    if let [first, second] = &targets[..] {
        first.other.get_or_init(|| second.proxy.clone());
        second.other.get_or_init(|| first.proxy.clone());
    }
    println!("{workers} workers; {:?}", Vec::from_iter(targets.iter().map(|target| (target.route, target.is_async))));
    let tasks_may_block = workers > 0 || targets.iter().all(|target| !target.is_async);
    let program = Arc::new(Program { player: Player::new(MIX, IDS, tally), targets, tasks_may_block });
    runtime.block_on(async {
        let mut callers = JoinSet::new();
        for _ in 0..random.usize(..=4) {
            let (program, random) = (program.clone(), random.fork());
            callers.spawn_blocking(move || program.run_thread(random));
        }
        for _ in 0..random.usize(1..=8) {
            callers.spawn(program.clone().run_task(random.fork()));
        }
        callers.join_all().await.into_iter().collect::<Result<()>>()?;
        tokio::task::spawn_blocking(move || wind_up(&program.targets)).await?
    })?;
    ensure!(!host.ledger.has_repeat(), "an OCALL ran twice");
    Ok(())
}

/// Calls that nobody waits for have to end too, and to leave nothing behind.
fn wind_up(targets: &[Target]) -> Result<()> {
    let is_idle = |target: &Target| target.proxy.stats().in_flight + target.proxy.stats().waiting == 0;
    eventually("every slot is free", || targets.iter().all(is_idle).then_some(()));
    for Target { proxy, .. } in targets {
        ensure!(proxy.shutdown(PATIENCE) && proxy.ending() == Some(Ending::ShutDown), "{proxy:?}");
    }
    Ok(())
}

#[test]
fn every_call_of_a_random_program_ends_and_runs_at_most_once() {
    let (seeds, tally) = (std::env::var("PROGRAMS").unwrap_or("0..100".into()), Arc::<Tally>::default());
    let (first, end) = seeds.split_once("..").expect("PROGRAMS is a range, such as 0..100");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let ((report, outcome), tally) = (mpsc::channel(), tally.clone());
        print!("program {seed}: ");
        thread::spawn(move || report.send(play(Rng::with_seed(seed), tally)));
        let outcome = outcome.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("program {seed} does not end"));
        outcome.unwrap_or_else(|error| panic!("program {seed}: {error}"));
    }
    let Tally { batched, repeated, cancelled, unpolled, forgotten, refused, .. } = &*tally;
    let moves = [batched, repeated, cancelled, unpolled, forgotten, refused];
    assert!(moves.iter().all(|count| count.load(Relaxed) > 0), "a move was never made: {tally}");
}
