//! A client and a server with the test in place of their devices and their link.

use app::tunnel::{Arrivals, Client, End, Managed, Path, Roster, Server};
use backends::{Choice, Kind};
use noise_channel::SecretKey;
use tunnel_enclave::batch::{self, Batch, DEVICE};
use tunnel_enclave::{Bundle, Counters, Identity, Key, signer};

/// The client's addresses.
pub const HERE: &str = "10.8.0.2:5000";
pub const HERE_V6: &str = "[fd08::2]:5000";
/// Somewhere behind the server.
pub const THERE: &str = "10.9.0.1:80";
pub const NOP: &str = "kind = 'nop'";

pub type Packets = Vec<Vec<u8>>;

pub struct Pair {
    pub client: Client,
    pub server: Server,
    pub keys: Keys,
    pub now: u64,
    /// What the client has logged.
    pub log: Vec<String>,
}

pub struct Keys {
    pub client: SecretKey,
    pub server: SecretKey,
    pub signer: SecretKey,
}

/// What an end gave out.
pub struct Output {
    pub packets: Packets,
    pub datagrams: Packets,
}

pub fn key() -> SecretKey {
    SecretKey::generate().unwrap()
}

/// A chain that starts with the table `function`. It can name `rules` as the file "rules".
pub fn signed(key: &SecretKey, version: u64, function: &str, rules: &str) -> Vec<u8> {
    let toml = format!("version = {version}\n[[function]]\n{function}");
    Bundle { toml, files: [("rules".into(), rules.into())].into() }.sign(key).unwrap()
}

impl Keys {
    pub fn roster(&self, minimum_version: u64) -> String {
        let (signer, client) = (signer(&self.signer), self.client.public());
        format!(
            "signer = '{signer}'\nminimum_version = {minimum_version}\n\
             [[client]]\nkey = '{client}'\naddresses = ['10.8.0.2', 'fd08::2']"
        )
    }

    pub fn server(&self) -> Server {
        Server::new(self.server.clone(), Roster::parse(&self.roster(1)).unwrap(), Default::default()).unwrap()
    }

    pub fn client(&self, backend: Kind, version: u64, function: &str, rules: &str) -> Client {
        self.launch(backend, &signed(&self.signer, version, function, rules), None)
    }

    fn launch(&self, backend: Kind, configuration: &[u8], key_log: Option<&std::path::Path>) -> Client {
        let identity = Identity {
            key: Key::Given(self.client.clone()),
            server: self.server.public(),
            signer: signer(&self.signer),
        };
        Client::launch(&Choice::from(backend), path().remote, identity, configuration, key_log).unwrap()
    }
}

/// Nothing is ever sent there.
pub fn path() -> Path {
    Path { remote: "127.0.0.1:1".parse().unwrap(), local: None }
}

fn split(output: &[u8]) -> Output {
    let lanes = |is_device| {
        let runs = batch::runs(output).filter(|run| (run.lane == DEVICE) == is_device);
        runs.flat_map(|run| run.packets()).map(Vec::from).collect()
    };
    Output { packets: lanes(true), datagrams: lanes(false) }
}

pub fn exchange(end: &dyn End, now: u64, packets: &[Vec<u8>], datagrams: &[Vec<u8>]) -> Output {
    let [packets, datagrams] = [packets, datagrams].map(|items| {
        let mut batch = Batch::default();
        items.iter().for_each(|item| batch.push(0, item));
        batch.into_bytes()
    });
    split(&end.exchange(now, Arrivals { packets: &packets, datagrams: &datagrams, paths: &[path()] }).unwrap())
}

pub fn counters(end: &dyn Managed) -> Counters {
    serde_json::from_value(end.status().unwrap()["counters"].take()).unwrap()
}

impl Pair {
    /// Two ends that have not spoken yet.
    pub fn new(backend: Kind, function: &str, rules: &str) -> Self {
        Self::following(None, backend, function, rules)
    }

    /// The same, with the client's key log.
    pub fn following(key_log: Option<&std::path::Path>, backend: Kind, function: &str, rules: &str) -> Self {
        let keys = Keys { client: key(), server: key(), signer: key() };
        Self {
            client: keys.launch(backend, &signed(&keys.signer, 1, function, rules), key_log),
            server: keys.server(),
            keys,
            log: Vec::new(),
            now: 1_800_000_000_000,
        }
    }

    pub fn connected(function: &str, rules: &str) -> Self {
        let mut pair = Self::new(Kind::Jail, function, rules);
        pair.wait(0);
        assert!(pair.client.state().unwrap().connected);
        pair
    }

    /// What the client sends when its timers run `millis` later.
    pub fn tick(&mut self, millis: u64) -> Packets {
        self.now += millis;
        self.server.tick(self.now).unwrap();
        let (output, lines) = self.client.tick(self.now).unwrap();
        self.log.extend(lines);
        split(&output).datagrams
    }

    /// Lets time pass, and the ends speak until neither has more to say.
    pub fn wait(&mut self, millis: u64) {
        let mut datagrams = self.tick(millis);
        while !datagrams.is_empty() {
            datagrams = self.give_client(&self.give_server(&datagrams).datagrams).datagrams;
        }
    }

    pub fn give_server(&self, datagrams: &[Vec<u8>]) -> Output {
        exchange(&self.server, self.now, &[], datagrams)
    }

    pub fn give_client(&self, datagrams: &[Vec<u8>]) -> Output {
        exchange(&self.client, self.now, &[], datagrams)
    }

    /// The datagrams that `end` makes of packets from its device.
    pub fn seal(&self, end: &dyn End, packets: &[Vec<u8>]) -> Packets {
        exchange(end, self.now, packets, &[]).datagrams
    }

    /// What reaches the server's device of packets from the client's.
    pub fn out(&self, packets: &[Vec<u8>]) -> Packets {
        self.give_server(&self.seal(&self.client, packets)).packets
    }

    /// The reverse.
    pub fn back(&self, packets: &[Vec<u8>]) -> Packets {
        self.give_client(&self.seal(&self.server, packets)).packets
    }

    /// Whether a packet from the client's device arrives. If so, it has to be unchanged.
    pub fn passes(&self, packet: Vec<u8>) -> bool {
        let packets = [packet];
        let arrived = self.out(&packets);
        assert!(arrived.is_empty() || arrived == packets);
        !arrived.is_empty()
    }

    pub fn load(&self, version: u64, function: &str, rules: &str) {
        self.client.load(&signed(&self.keys.signer, version, function, rules)).unwrap();
    }
}
