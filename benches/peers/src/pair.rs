//! A client and a server in two processes, and the loop that times them.

use std::io::{Read, Write, stdin};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use anyhow::{Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, alarm, fork};

/// A process that polls for a dead peer is ended after this many seconds.
const WATCHDOG: u32 = 60;

/// How the two wait for each other, which decides where they run best.
#[derive(Clone, Copy, PartialEq)]
pub enum Waiting {
    /// On a core each.
    Polling,
    /// On one core, since waking an idle core takes longer than a switch.
    Blocking,
}

/// Makes the server in a child process and then the client in this one. Each call of either is one round trip.
pub fn run<Server, Client>(
    words: usize,
    waiting: Waiting,
    server: impl FnOnce() -> Result<Server>,
    client: impl FnOnce() -> Result<Client>,
) -> Result<()>
where
    Server: FnMut() -> Result<()>,
    Client: FnMut(&[u64]) -> Result<u64>,
{
    let (mut to_server, to_client) = UnixStream::pair()?;
    // SAFETY: this process has one thread.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(to_server);
        let served = pin(usize::from(waiting == Waiting::Polling)).and_then(|()| serve(server()?, to_client));
        std::process::exit(served.inspect_err(|error| eprintln!("the server failed: {error:#}")).is_err().into());
    };
    drop(to_client);
    pin(0)?;
    to_server.read_exact(&mut [0])?;
    let timed = client().and_then(|client| time(client, words, to_server));
    waitpid(child, None)?;
    timed
}

fn pin(nth_core: usize) -> Result<()> {
    let (this, mut chosen) = (Pid::from_raw(0), CpuSet::new());
    let allowed = sched_getaffinity(this)?;
    let core = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).nth(nth_core);
    chosen.set(core.ok_or_else(|| anyhow::anyhow!("polling needs two cores"))?)?;
    Ok(sched_setaffinity(this, &chosen)?)
}

fn serve(mut server: impl FnMut() -> Result<()>, mut control: UnixStream) -> Result<()> {
    control.write_all(&[0])?;
    let mut count = [0; 8];
    while control.read_exact(&mut count).is_ok() {
        alarm::set(WATCHDOG);
        control.write_all(&[0])?;
        (0..u64::from_le_bytes(count)).try_for_each(|_| server())?;
        alarm::cancel();
    }
    Ok(())
}

fn time(mut client: impl FnMut(&[u64]) -> Result<u64>, words: usize, mut control: UnixStream) -> Result<()> {
    let mut request: Vec<u64> = (0..words as u64).collect();
    let first_reply = 1 + (words * (words - 1) / 2) as u64;
    for line in stdin().lines() {
        let count @ 1.. = line?.parse::<u64>()? else { break };
        alarm::set(WATCHDOG);
        control.write_all(&count.to_le_bytes())?;
        control.read_exact(&mut [0])?;
        let start = Instant::now();
        for turn in 0..count {
            request[0] = turn;
            ensure!(client(&request)? == first_reply + turn, "the reply to request {turn} is wrong");
        }
        println!("{}", start.elapsed().as_nanos());
        alarm::cancel();
    }
    Ok(())
}

/// Tries until there is a value.
#[inline(always)]
pub fn poll<T, E>(mut attempt: impl FnMut() -> Result<Option<T>, E>) -> Result<T, E> {
    loop {
        match attempt()? {
            Some(value) => return Ok(value),
            None => std::hint::spin_loop(),
        }
    }
}
