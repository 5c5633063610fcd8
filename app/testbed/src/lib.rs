//! Private networks for the tunnel's tests and benchmarks.
//!
//! A namespace here has no name and no link to the machine's own network. The kernel removes it, with its devices,
//! once its last descriptor and process are gone.

#![forbid(unsafe_code)]

mod process;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};
pub use process::{Process, wait_for};

/// A network namespace.
pub struct Namespace(File);

/// Why a test that needs namespaces, TUN devices and `programs` cannot run here.
pub fn obstacle(programs: &[&str]) -> Option<String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed = |program: &str| std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    if let Some(missing) = ["ip"].iter().chain(programs).find(|program| !is_installed(program)) {
        return Some(format!("`{missing}` is not installed"));
    }
    let probe = Namespace::new().and_then(|probe| probe.ip("tuntap add mode tun").and(probe.ip("link add type veth")));
    probe.err().map(|error| format!("it needs root, TUN and veth devices: {error:#}"))
}

impl Namespace {
    /// One with only its loopback device.
    pub fn new() -> Result<Self> {
        let make = || {
            unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace")?;
            anyhow::Ok(Self(File::open("/proc/thread-self/ns/net")?))
        };
        let namespace = thread::spawn(make).join().expect("it does not panic")?;
        namespace.ip("link set lo up")?;
        Ok(namespace)
    }

    /// Runs `work` on a thread in the namespace. The sockets, devices and processes that it makes stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let enter = || setns(&self.0, CloneFlags::CLONE_NEWNET).map_err(Into::into).and_then(|()| work());
        thread::scope(|scope| scope.spawn(enter).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Starts a program in the namespace.
    pub fn spawn(&self, command: &mut Command) -> Result<Process> {
        self.enter(|| Process::spawn(command))
    }

    /// Starts a program whose arguments are the words of `line`.
    pub fn start(&self, line: &str) -> Result<Process> {
        let mut words = line.split_whitespace();
        self.spawn(Command::new(words.next().context("no program")?).args(words))
    }

    /// The output of a program that has to succeed.
    pub fn run(&self, line: &str) -> Result<String> {
        let (succeeded, output) = self.start(line)?.finish()?;
        ensure!(succeeded, "`{line}` failed: {output}");
        Ok(output)
    }

    /// Runs `ip`.
    pub fn ip(&self, arguments: &str) -> Result<()> {
        self.run(&format!("ip {arguments}")).map(drop)
    }

    /// Joins `peer` by link `number`. This end is 198.18.`number`.1 and the peer's is 198.18.`number`.2, from the
    /// block that is set aside for benchmarks (RFC 2544).
    pub fn link(&self, peer: &Self, number: u8, mtu: u16) -> Result<()> {
        let there = format!("/proc/{}/fd/{}", std::process::id(), peer.0.as_raw_fd());
        self.ip(&format!("link add link{number} type veth peer name link{number} netns {there}"))?;
        for (end, host) in [(self, 1), (peer, 2)] {
            end.ip(&format!("address add 198.18.{number}.{host}/24 dev link{number}"))?;
            end.ip(&format!("link set link{number} mtu {mtu} up"))?;
        }
        Ok(())
    }

    /// Starts an iperf3 server for one test, and waits until it listens.
    pub fn iperf_server(&self, port: u16) -> Result<Process> {
        let server = self.start(&format!("iperf3 --server --one-off --forceflush --interval 0 --port {port}"))?;
        server.expect("Server listening")?;
        Ok(server)
    }
}

/// What the receiver of an iperf3 test got.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// In all.
    pub bytes: u64,
    /// On average.
    pub bits_per_second: f64,
}

impl Transfer {
    /// Waits for `iperf3 --client ... --json`.
    pub fn of(client: Process) -> Result<Self> {
        let (succeeded, output) = client.finish()?;
        let report: serde_json::Value = serde_json::from_str(&output).unwrap_or_default();
        let received = &report["end"]["sum_received"];
        match (succeeded, received["bytes"].as_u64(), received["bits_per_second"].as_f64()) {
            (true, Some(bytes @ 1..), Some(bits_per_second)) => Ok(Self { bytes, bits_per_second }),
            _ => anyhow::bail!("iperf3 moved nothing: {output}"),
        }
    }
}
