//! The ends of `app tunnel` on threads of this process, with or without the boundary.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use app::tunnel::{Arrivals, Client, End, Name, Path, Pump, Roster, Server, Settings};
use backends::{Choice, Kind};
use nix::time::ClockId;
use noise_channel::SecretKey;
use testbed::{Namespace, wait_for};
use tunnel_enclave::batch::Lane;
use tunnel_enclave::link::Millis;
use tunnel_enclave::{Bundle, Dropped, Identity, Status, Tunnel, signer};

/// The server's address in the tunnel.
pub const SERVER: &str = "10.8.0.1";
/// Larger than any datagram, so that the tunnel's own MTU is the size of a packet.
pub const LINK_MTU: u16 = 65_535;
const PORT: u16 = 4500;

/// A server and its clients, each in a namespace.
pub struct Vpn {
    pub far: Namespace,
    pub clients: Vec<(Namespace, Running)>,
    pub signer: SecretKey,
    server: Running,
}

/// An end, and the thread that serves it.
pub struct Running {
    pub end: Arc<Metered>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

pub enum Role {
    Server(Box<Server>),
    Enclave(Box<Client>),
    /// The enclave's code, called as a function.
    Native(Box<tunnel_enclave::Client>, Path),
}

pub struct Metered {
    pub role: Role,
    /// The time and its thread's CPU time, at the last tick.
    clocks: Mutex<(Instant, Duration)>,
}

impl End for Metered {
    fn move_in(&self) -> std::io::Result<()> {
        let Role::Enclave(client) = &self.role else { return Ok(()) };
        client.move_in()
    }

    fn exchange(&self, now: Millis, arrivals: Arrivals<'_>) -> Result<Vec<u8>> {
        match &self.role {
            Role::Server(server) => server.exchange(now, arrivals),
            Role::Enclave(client) => client.exchange(now, arrivals),
            Role::Native(client, _) => Ok(client.exchange(now, Vec::new(), arrivals.packets, arrivals.datagrams)),
        }
    }

    fn tick(&self, now: Millis) -> Result<(Vec<u8>, Vec<String>)> {
        *self.clocks.lock().expect("no panic") = (Instant::now(), ClockId::CLOCK_THREAD_CPUTIME_ID.now()?.into());
        let output = match &self.role {
            Role::Server(server) => server.tick(now)?.0,
            Role::Enclave(client) => client.tick(now)?.0,
            Role::Native(client, _) => client.tick(now).0,
        };
        Ok((output, Vec::new()))
    }

    fn path(&self, lane: Lane) -> Option<Path> {
        match &self.role {
            Role::Server(server) => server.path(lane),
            Role::Enclave(client) => client.path(lane),
            Role::Native(_, path) => Some(*path),
        }
    }
}

impl Running {
    fn start(place: &Namespace, role: Role, host: u8, mtu: u16) -> Result<Self> {
        let address = vec![format!("10.8.0.{host}/24").parse().map_err(anyhow::Error::msg)?];
        let settings = Settings { name: Name { device: "tunnel0".into() }, address, mtu };
        let end = Arc::new(Metered { role, clocks: Mutex::new((Instant::now(), Duration::ZERO)) });
        let mut pump = place.enter(|| Pump::open(&settings, SocketAddr::from(([0; 4], PORT))))?;
        let (served, stop) = (end.clone(), Arc::new(AtomicBool::new(false)));
        let stopped = stop.clone();
        let thread = thread::spawn(move || pump.run(&*served, &stopped).expect("the tunnel runs"));
        Ok(Self { end, stop, thread: Some(thread) })
    }

    fn status(&self) -> Result<Status> {
        match &self.end.role {
            Role::Server(_) => Err(anyhow!("it is no client")),
            Role::Enclave(client) => client.state(),
            Role::Native(client, _) => client.status().context("it has not started"),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Vpn {
    /// Connects `count` clients that run `chain`, in enclaves unless `backend` is `None`.
    pub fn start(backend: Option<Kind>, chain: &Bundle, mtu: u16, count: u8) -> Result<Self> {
        let (server_key, signing_key, far) = (SecretKey::generate()?, SecretKey::generate()?, Namespace::new()?);
        let configuration = chain.sign(&signing_key).map_err(anyhow::Error::msg)?;
        let keys = (0..count).map(|_| SecretKey::generate()).collect::<Result<Vec<_>, _>>()?;
        let entry = |(key, host): (&SecretKey, u8)| {
            format!("[[client]]\nkey = '{}'\naddresses = ['10.8.0.{host}']\n", key.public())
        };
        let entries = String::from_iter(keys.iter().zip(2..).map(entry));
        let roster = Roster::parse(&format!("signer = '{}'\nminimum_version = 0\n{entries}", signer(&signing_key)))?;
        let server = Running::start(
            &far,
            Role::Server(Server::new(server_key.clone(), roster, Default::default())?.into()),
            1,
            mtu,
        )?;
        let connect = |(key, number)| {
            let near = Namespace::new()?;
            far.link(&near, number, LINK_MTU)?;
            let identity = Identity {
                key: tunnel_enclave::Key::Given(key),
                server: server_key.public(),
                signer: signer(&signing_key),
            };
            let remote = SocketAddr::from(([198, 18, number, 1], PORT));
            let role = if let Some(backend) = backend {
                Role::Enclave(Client::launch(&Choice::from(backend), remote, identity, &configuration, None)?.into())
            } else {
                let client = Box::<tunnel_enclave::Client>::default();
                client.start(identity, &configuration, false).map_err(anyhow::Error::msg)?;
                Role::Native(client, Path { remote, local: None })
            };
            let client = Running::start(&near, role, number + 2, mtu)?;
            wait_for("a session", || Ok(client.status()?.connected.then_some(())))?;
            Ok((near, client))
        };
        let clients = keys.into_iter().zip(0..).map(connect).collect::<Result<_>>()?;
        Ok(Self { far, clients, signer: signing_key, server })
    }

    /// The time and the CPU time of the server's thread, as of a moment ago.
    pub fn server_clocks(&self) -> (Instant, Duration) {
        *self.server.end.clocks.lock().expect("no panic")
    }

    /// Fails if a client has dropped a packet or raised an alert. The kernel's own may have come before a session.
    pub fn check(&self) -> Result<()> {
        self.clients.iter().try_for_each(|(_, client)| {
            let counters = client.status()?.counters;
            let dropped = Dropped { no_session: 0, ..counters.dropped };
            ensure!(counters.alerts == 0 && dropped == Dropped::default(), "{} alerts, {dropped:?}", counters.alerts);
            Ok(())
        })
    }
}

impl Drop for Vpn {
    /// All at once, as each thread may sleep until its next tick.
    fn drop(&mut self) {
        self.clients
            .iter()
            .map(|(_, client)| client)
            .chain([&self.server])
            .for_each(|end| end.stop.store(true, Relaxed));
    }
}
