//! The server's CPU time as clients are added. They share this machine, so each sends at a modest, fixed rate.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use backends::Kind;
use tunnel_enclave::Bundle;

use super::tunnel_ends::{SERVER, Vpn};
use crate::harness::Bench;

const GROUP: &str = "tunnel, server CPU for clients with IDPS at 20 Mbit/s each";
const CLIENTS: [u8; 5] = [1, 10, 20, 40, 60];
const BLOCK_BYTES: usize = 25_000;
const PERIOD: Duration = Duration::from_millis(10);
const BLOCKS: u32 = 300;

/// The clients are in jails whatever the backend: the server cannot tell, and sixty SGX heaps may not fit.
pub fn run(bench: &mut Bench, chain: &Bundle, mtu: u16) -> Result<()> {
    if !bench.wants(GROUP) {
        return Ok(());
    }
    let vpn = Vpn::start(Some(Kind::Jail), chain, mtu, CLIENTS[CLIENTS.len() - 1])?;
    let listener = vpn.far.enter(|| Ok(TcpListener::bind((SERVER, 0))?))?;
    let address = listener.local_addr()?;
    for count in CLIENTS {
        let senders =
            vpn.clients[..count.into()].iter().map(|(near, _)| near.enter(|| Ok(TcpStream::connect(address)?)));
        let pairs = senders.map(|sender| Ok((sender?, listener.accept()?.0))).collect::<Result<Vec<_>>>()?;
        let start = Instant::now();
        let transfers = Vec::from_iter(pairs.into_iter().zip(0..).map(|((sender, mut receiver), index)| {
            // Clients do not send in step.
            let first = start + PERIOD * index / u32::from(count);
            (
                thread::spawn(move || send(sender, first)),
                thread::spawn(move || io::copy(&mut receiver, &mut io::sink())),
            )
        }));
        // The middle of the run.
        let [before, after] = [BLOCKS / 6, BLOCKS * 2 / 3].map(|blocks| {
            thread::sleep(PERIOD * blocks);
            vpn.server_clocks()
        });
        let bytes = BLOCK_BYTES as u64 * u64::from(BLOCKS);
        for (sender, receiver) in transfers {
            sender.join().expect("no panic")?;
            let received = receiver.join().expect("no panic")?;
            ensure!(received == bytes, "{received} of {bytes} bytes arrived");
        }
        let megabits = 8e-6 * (bytes * u64::from(count)) as f64 / start.elapsed().as_secs_f64();
        let share = (after.1 - before.1).div_duration_f64(after.0 - before.0);
        bench.figure(GROUP, format!("{count} of them: the server's thread"), 100.0 * share, "% of a core");
        bench.figure(GROUP, format!("{count} of them: received"), megabits, "Mbit/s");
    }
    vpn.check()
}

fn send(mut stream: TcpStream, first: Instant) -> io::Result<()> {
    let mut block = vec![0; BLOCK_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut block);
    (0..BLOCKS).try_for_each(|number| {
        thread::sleep((first + PERIOD * number).saturating_duration_since(Instant::now()));
        stream.write_all(&block)
    })
}
