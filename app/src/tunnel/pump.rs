//! Moves packets between the device, an end of the tunnel and the socket.
//!
//! Whatever is waiting, in both directions, goes to the end in one batch. Nothing waits for a batch to fill.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use anyhow::{Result, bail};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use tunnel_enclave::batch::{self, Batch, DEVICE, Lane};
use tunnel_enclave::link::Millis;

use super::device::{Device, Settings};
use super::log::log;
use super::socket::{Path, Socket};

/// A batch is closed at this size, so that it stays in the cache and in one slot of the boundary.
const BATCH_BYTES: usize = 180 << 10;
/// Or after this many reads, so that a stream of small packets does not hold up the first.
const BATCH_READS: usize = 128;
const TICK: Millis = 200;
/// Between two complaints about packets that the kernel refused.
const QUIET: Millis = 10_000;

/// What is waiting.
pub struct Arrivals<'a> {
    /// A batch from the device.
    pub packets: &'a [u8],
    /// A batch from the socket.
    pub datagrams: &'a [u8],
    /// The path of each lane of `datagrams`.
    pub paths: &'a [Path],
}

/// A client or the server. It answers with batches, whose lanes are the device and its peers.
pub trait End {
    /// Prepares the thread that is going to serve it.
    fn move_in(&self) -> io::Result<()> {
        Ok(())
    }
    /// Deals with what has arrived.
    fn exchange(&self, now: Millis, arrivals: Arrivals<'_>) -> Result<Vec<u8>>;
    /// Runs its timers. It is called five times a second, and also returns lines for the log.
    fn tick(&self, now: Millis) -> Result<(Vec<u8>, Vec<String>)>;
    /// Where a peer is.
    fn path(&self, lane: Lane) -> Option<Path>;
}

/// A device and a socket.
pub struct Pump {
    device: Device,
    socket: Socket,
    complained_at: Millis,
}

impl Pump {
    /// Makes both, in the network namespace of this thread.
    pub fn open(settings: &Settings, listen: SocketAddr) -> Result<Self> {
        Ok(Self { socket: Socket::bind(listen)?, device: Device::create(settings)?, complained_at: 0 })
    }

    /// Serves `end` until it fails, the device is deleted, or `stop` is set.
    pub fn run(&mut self, end: &dyn End, stop: &AtomicBool) -> Result<()> {
        end.move_in()?;
        let (start, epoch) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed()?);
        let (mut packets, mut datagrams, mut paths) = (Batch::default(), Batch::default(), Vec::new());
        let clock = || (epoch + start.elapsed()).as_millis() as Millis;
        let mut next_tick = 0;
        while !stop.load(Relaxed) {
            let now = clock();
            if now >= next_tick {
                next_tick = now + TICK;
                let (output, lines) = end.tick(now)?;
                self.deliver(now, end, &output);
                lines.iter().for_each(log);
            }
            let [mut has_packets, mut has_datagrams] = self.wait(next_tick - now)?;
            let now = clock();
            for _ in 0..BATCH_READS {
                if has_datagrams {
                    let outcome = self.socket.read(&mut datagrams, &mut paths);
                    has_datagrams = self.check(now, "read the socket", outcome);
                }
                if has_packets && packets.used() + datagrams.used() < BATCH_BYTES {
                    let outcome = self.device.read(&mut packets);
                    has_packets = self.check(now, "read the device", outcome);
                }
                if packets.used() + datagrams.used() >= BATCH_BYTES || !(has_packets || has_datagrams) {
                    break;
                }
            }
            if packets.used() + datagrams.used() > 0 {
                let arrivals = Arrivals { packets: packets.take(), datagrams: datagrams.take(), paths: &paths };
                self.deliver(now, end, &end.exchange(now, arrivals)?);
            }
            paths.clear();
        }
        Ok(())
    }

    /// Whether the device and the socket can be read.
    fn wait(&self, most: Millis) -> Result<[bool; 2]> {
        let mut waits = [self.device.as_fd(), self.socket.as_fd()].map(|file| PollFd::new(file, PollFlags::POLLIN));
        match poll(&mut waits, most as u16) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        if waits[0].revents().is_some_and(|events| events.contains(PollFlags::POLLERR)) {
            bail!("the device was deleted");
        }
        Ok(waits.map(|wait| wait.any().unwrap_or(true)))
    }

    fn deliver(&mut self, now: Millis, end: &dyn End, output: &[u8]) {
        for run in batch::runs(output).filter(|run| run.lane != DEVICE) {
            let outcome = end.path(run.lane).map_or(Ok(()), |path| self.socket.write(run, path));
            self.check(now, "send a datagram", outcome);
        }
        let outcome = self.device.write(batch::runs(output).filter(|run| run.lane == DEVICE));
        self.check(now, "write to the device", outcome);
    }

    /// Whether it went well. A link may be down for a while, so a failure is logged and the tunnel goes on.
    fn check(&mut self, now: Millis, what: &str, outcome: io::Result<()>) -> bool {
        let Err(error) = outcome else { return true };
        if error.kind() != ErrorKind::WouldBlock && now - self.complained_at >= QUIET {
            self.complained_at = now;
            let is_too_long = error.raw_os_error() == Some(Errno::EMSGSIZE as i32);
            log(format_args!("cannot {what}: {error}{}", if is_too_long { "; lower --mtu at both ends" } else { "" }));
        }
        false
    }
}
