//! Small calls under conditions that work against a worker.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use enclave_calls::{Backend, Route};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::host::{self, launch};
use super::wide::{NumberedProxy, Wide};
use crate::harness::{Bench, Contender, Pace};

const PACE: Pace = Pace { rounds: 20, ..Pace::BRISK };

pub fn run(bench: &mut Bench) -> Result<()> {
    let (first, second) = (&launch(bench.backend, Route::Auto)?, &launch(bench.backend, Route::Auto)?);
    let (ordinary, wide) = (&launch(bench.backend, Route::Ordinary)?, NumberedProxy::launch(Backend::jail(|_| Wide))?);
    let in_turn = |number| assert_eq!(wide.any(number), Ok(number + number % 200));
    let contenders = vec![host::add("one method", first), Contender::each("each of 200 in turn, in a jail", in_turn)];
    bench.compare("small calls to many methods", Pace::SLOW, contenders);

    for length in [1, 10, 100, 1_000] {
        let burst = |name, enclave| {
            let enclave: &workloads::WorkloadsProxy = enclave;
            let batch = move |calls: u64| {
                std::thread::sleep(Duration::from_millis(2));
                let start = Instant::now();
                (0..length).for_each(|number| assert_eq!(enclave.add(number, 7), Ok(number + 7)));
                start.elapsed().mul_f64(calls as f64 / length as f64)
            };
            Contender::batch(name, batch).counting("add", || enclave.stats())
        };
        bench.compare(
            &format!("bursts of {length} after idleness"),
            PACE,
            vec![burst("default", first), burst("ordinary", ordinary)],
        );
    }

    let mut neighbour = Command::new("sh").args(["-c", "while :; do :; done"]).spawn()?;
    let id = Pid::from_raw(neighbour.id() as i32);
    let switch =
        move |on| kill(id, if on { Signal::SIGCONT } else { Signal::SIGSTOP }).expect("the neighbour is not reaped");
    switch(false);
    let contenders = vec![
        host::add("default", first).around(switch),
        host::add("ordinary", ordinary).around(switch),
        host::add("default, with no neighbour", second),
    ];
    bench.compare("small calls beside a busy process", Pace::SLOW, contenders);
    neighbour.kill()?;
    neighbour.wait()?;
    Ok(())
}
