//! Other libraries' round trips, in alternation with ours. They run in a program of their own, `benches/peers`.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use enclave_calls::Route;
use micro_enclave::MicroProxy;

use super::host::size_name;
use super::micro_host::Fixture;
use crate::floors;
use crate::harness::{Bench, Contender, Pace};

/// Each peer's name in that program, and here.
const PEERS: [(&str, &str); 4] = [
    ("iceoryx2", "iceoryx2, polled"),
    ("ipc-queue", "Fortanix ipc-queue, polled"),
    ("socket-polled", "Unix socket, polled"),
    ("socket-blocking", "Unix socket, blocking on one core"),
];

/// The group of one size of request.
pub fn group(bytes: usize) -> String {
    format!("round trip with {}", size_name(bytes))
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let sizes: Vec<_> = [8, 1 << 10, 100_000].into_iter().filter(|&bytes| bench.wants(&group(bytes))).collect();
    if sizes.is_empty() {
        return Ok(());
    } else if bench.results.machine.cores < 2 {
        bench.skip("the peers", "they poll, which takes two cores");
        return Ok(());
    }
    let program = match build() {
        Ok(program) => program,
        Err(error) => {
            bench.skip("the peers", format_args!("{error:#}"));
            return Ok(());
        }
    };
    let fixture = Fixture::new(None)?;
    let launch = |route| fixture.launch(bench.backend, |backend| backend.route(route));
    let (default, switchless) = (launch(Route::Auto)?, launch(Route::Switchless)?);
    for bytes in sizes {
        let mut contenders =
            vec![ours("enclave-calls", &default, bytes), ours("enclave-calls, switchless", &switchless, bytes)];
        for (peer, name) in PEERS {
            let mut peer = Peer::start(&program, peer, bytes)?;
            contenders.push(Contender::batch(name, move |count| peer.time(count).expect("the peer answers")));
        }
        contenders.extend(if bytes == 8 { floors::cache_line() } else { Vec::new() });
        if let Some(rounds) = bench.compare(&group(bytes), Pace::BRISK, contenders).filter(|_| bytes == 8) {
            // Each target has to hold on both routes.
            for (id, peer) in [("iceoryx2_speedup", 2), ("ipc_queue_speedup", 3)] {
                bench.ratio(id, rounds.ratio(peer, 0).min(rounds.ratio(peer, 1)));
            }
        }
    }
    Ok(())
}

/// The peers' workload: the reply is one more than the sum of the request's words, of which the first changes.
fn ours<'a>(name: &str, enclave: &'a MicroProxy, bytes: usize) -> Contender<'a> {
    if bytes == 8 {
        let call = |number| assert_eq!(enclave.ping(number), Ok(number + 1));
        return Contender::each(name, call).counting("ping", || enclave.stats());
    }
    let words = 0..bytes as u64 / 8;
    let (rest, mut request): (u64, Vec<_>) = (words.clone().sum(), words.flat_map(u64::to_le_bytes).collect());
    let call = move |number: u64| {
        request[..8].copy_from_slice(&number.to_le_bytes());
        assert_eq!(enclave.sum(&request), Ok(number + rest + 1));
    };
    Contender::each(name, call).counting("sum", || enclave.stats())
}

fn build() -> Result<PathBuf> {
    let benches = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (mut cargo, target) = (Command::new(env!("CARGO")), benches.join("../target/peers"));
    cargo.args(["build", "--release", "--manifest-path"]).arg(benches.join("peers/Cargo.toml"));
    let status = cargo.arg("--target-dir").arg(&target).status().context("cannot run cargo")?;
    ensure!(status.success(), "benches/peers does not build; cargo has printed why");
    Ok(target.join("release/peers"))
}

/// One peer's client, which has its own server. It checks each reply.
struct Peer(Child);

impl Peer {
    fn start(program: &Path, name: &str, bytes: usize) -> Result<Self> {
        let mut command = Command::new(program);
        Ok(Self(command.args([name, &bytes.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
    }

    /// It writes one line for each that it reads, so a reader need not outlast the answer.
    fn time(&mut self, count: u64) -> Result<Duration> {
        self.0.stdin.as_ref().context("no pipe")?.write_all(format!("{count}\n").as_bytes())?;
        let line = BufReader::new(self.0.stdout.as_mut().context("no pipe")?).lines().next();
        Ok(Duration::from_nanos(line.context("it has ended")??.parse()?))
    }
}

impl Drop for Peer {
    /// Closing its input would not end it while a floor's forked process has a copy of the pipe.
    fn drop(&mut self) {
        let _ = self.0.stdin.take().map(|mut input| input.write_all(b"0\n"));
        let _ = self.0.wait();
    }
}
