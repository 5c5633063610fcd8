//! Runs the tool, and reads what it prints.

use std::fs;
use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use traffic::{Link, Order, Packet, Peers, Session, Tcp, pcap, suites};

/// An alert for "attack" in either case, to the server.
pub const RULE: &str = "alert tcp any any -> any 443 (msg:\"An attack\"; content:\"attack\"; nocase; sid:7;)\n";

/// A folder in which programs run.
pub struct Folder(TempDir);

/// What a run with `--json` gave.
#[derive(Debug)]
pub struct Report {
    pub lines: Vec<Value>,
    pub errors: String,
    pub code: Option<i32>,
}

/// A program whose two outputs are read as one, line by line. It is ended when this is dropped.
pub struct Running {
    pub child: Child,
    output: BufReader<PipeReader>,
    pub seen: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// The words of `line`, under a watchdog. `app` is the one under test.
    pub fn command(&self, line: &str) -> Command {
        let words = line.split_whitespace().map(|word| if word == "app" { env!("CARGO_BIN_EXE_app") } else { word });
        let mut command = Command::new("timeout");
        command.args(["--foreground", "900"]).args(words).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Inspects the file `capture` with the key log `keys`.
    pub fn inspect(&self, options: &str) -> Report {
        self.command(&format!("app inspect capture --keylog keys --json {options}")).output().unwrap().into()
    }

    pub fn start(&self, line: &str) -> Running {
        let (reader, writer) = io::pipe().unwrap();
        let child = self.command(line).stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn();
        Running { child: child.unwrap(), output: BufReader::new(reader), seen: String::new() }
    }
}

impl From<Output> for Report {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let lines = stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
        Self { lines, errors: String::from_utf8(stderr).unwrap(), code: status.code() }
    }
}

impl Report {
    pub fn of_type<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.lines.iter().filter(move |line| line["type"] == kind)
    }

    pub fn sids(&self) -> Vec<u64> {
        self.of_type("alert").map(|alert| alert["sid"].as_u64().unwrap()).collect()
    }

    pub fn statuses(&self) -> Vec<&str> {
        self.of_type("flow").map(|flow| flow["status"].as_str().unwrap()).collect()
    }

    /// Both directions were reported as they should be with `--digest`.
    #[track_caller]
    pub fn assert_inspected(&self, ends: [SocketAddr; 2], session: &Session) {
        for (side, plain) in session.plain.iter().enumerate() {
            let expected = json!({"type": "flow", "source": ends[side], "destination": ends[1 - side],
                "bytes": plain.len(), "status": "inspected", "sha256": sha256(plain)});
            assert!(self.lines.contains(&expected), "{expected} is not in {self:#?}");
        }
    }

    #[track_caller]
    pub fn assert_failed(&self, words: &str) {
        assert!(self.code == Some(1) && self.errors.contains(words), "no failure with {words:?}: {self:#?}");
    }
}

impl Running {
    /// The next line that has `words`, unless the program ends first.
    pub fn find(&mut self, words: &str) -> Option<String> {
        let lines = (&mut self.output).split(b'\n').map(|line| String::from_utf8_lossy(&line.unwrap()).into_owned());
        lines.inspect(|line| self.seen += &format!("{line}\n")).find(|line| line.contains(words))
    }

    #[track_caller]
    pub fn expect(&mut self, words: &str) -> String {
        self.find(words).unwrap_or_else(|| panic!("it ended without {words:?}:\n{}", self.seen))
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.child.stdin.as_ref().unwrap().write_all(bytes).unwrap();
    }

    /// Closes its input, and waits for its end.
    pub fn finish(&mut self) -> Report {
        drop(self.child.stdin.take());
        self.find("\n");
        let (lines, errors): (Vec<_>, Vec<_>) = self.seen.lines().partition(|line| line.starts_with('{'));
        let lines = lines.into_iter().map(|line| serde_json::from_str(line).unwrap()).collect();
        Report { lines, errors: errors.join("\n"), code: self.child.wait().unwrap().code() }
    }

    /// The watchdog passes it on.
    pub fn signal(&mut self, signal: Signal) {
        if self.child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal(Signal::SIGTERM);
        self.child.wait().unwrap();
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The ends of the flow with this number.
pub fn ends(flow: u32) -> [SocketAddr; 2] {
    [((0x0a00_0001 + flow).to_be_bytes(), 50_000).into(), ([192, 0, 2, 1], 443).into()]
}

/// The whole connection of a session.
pub fn packets(flow: u32, session: &Session) -> Vec<Packet> {
    Tcp::new(ends(flow), 1000).carry(&session.wire, 1400)
}

pub fn capture(packets: &[Packet]) -> Vec<u8> {
    pcap(Order::Little, Link::Ethernet, packets.iter().map(|packet| Link::Ethernet.frame(packet)))
}

/// A session that matches [`RULE`] across two records, and has a long reply.
pub fn attack(peers: &Peers) -> Session {
    let mut session = peers.connect();
    let reply = Vec::from_iter((0..40_000).map(|index: u32| (index % 251) as u8));
    session.say(0, b"GET /an-AT").say(0, b"tack HTTP/1.1\r\n\r\n").say(1, &reply);
    session
}

/// A folder with the `capture` and the `keys` of one such session, and with `rules`.
pub fn sample() -> (Folder, Session) {
    let peers = Peers::new(suites::TLS13_AES_128_GCM_SHA256);
    let session = attack(&peers);
    let folder = Folder::new().with("capture", capture(&packets(0, &session)));
    (folder.with("keys", peers.keylog()).with("rules", RULE), session)
}
