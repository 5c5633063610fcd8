//! The service as a child process, and an HTTP client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use serde_json::Value;

const WATCHDOG: Duration = Duration::from_secs(120);

pub struct Service {
    pub child: Child,
    pub address: String,
    /// The first enclave's process.
    pub jail: Option<Pid>,
    /// Kept open, since the service reports each launch.
    _output: BufReader<ChildStdout>,
}

pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Service {
    /// Unless `options` set a timeout, it is too long for a stalled machine to reach.
    pub fn start(options: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_signer"));
        command.args(["--listen", "127.0.0.1:0"]).args(options.split_whitespace());
        if !options.contains("--timeout-ms") {
            command.args(["--timeout-ms", "100000"]);
        }
        let mut child = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut line = || output.by_ref().lines().next().expect("the service starts").unwrap();
        let jail = line().strip_prefix("the enclave runs in process ").map(|id| Pid::from_raw(id.parse().unwrap()));
        let address = line().strip_prefix("listening on http://").unwrap().to_owned();
        Self { child, address, jail, _output: output }
    }

    pub fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(WATCHDOG)).unwrap();
        socket
    }

    /// Sends a request's headers, such as for `POST /sign`.
    pub fn begin(&self, request: &str, headers: &str, length: usize) -> TcpStream {
        let mut socket = self.connect();
        let head = format!("{request} HTTP/1.1\r\nHost: signer\r\nConnection: close\r\nContent-Length: {length}\r\n");
        socket.write_all(format!("{head}{headers}\r\n").as_bytes()).unwrap();
        socket
    }

    /// A request to sign one byte, whose handler is running and waits for that byte.
    pub fn hold(&self) -> TcpStream {
        let mut socket = self.begin("POST /sign", "Expect: 100-continue\r\n", 1);
        let mut interim = [0; 25];
        socket.read_exact(&mut interim).unwrap();
        assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
        socket
    }

    pub fn get(&self, path: &str) -> Reply {
        finish(self.begin(&format!("GET {path}"), "", 0), b"")
    }

    pub fn post(&self, path: &str, body: &[u8]) -> Reply {
        finish(self.begin(&format!("POST {path}"), "Content-Type: application/json\r\n", body.len()), body)
    }

    /// The sum of the samples that start with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let page = self.get("/metrics").body;
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
        page.lines().filter(|line| line.starts_with(prefix)).map(value).sum()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Sends the rest of a request, and reads its reply. A service that refuses a body may close before it has all of it.
pub fn finish(mut socket: TcpStream, rest: &[u8]) -> Reply {
    let mut text = String::new();
    let outcome = (socket.write_all(rest), socket.read_to_string(&mut text));
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no reply: {outcome:?}"));
    Reply { status: head[9..12].parse().unwrap(), body: body.to_owned() }
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn bytes<const N: usize>(&self, field: &str) -> [u8; N] {
        assert_eq!(self.status, 200, "{}", self.body);
        hex::decode(self.json()[field].as_str().unwrap()).unwrap().try_into().unwrap()
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, cause: &str) {
        assert!(self.status == status && self.body.contains(cause), "{} {}", self.status, self.body);
    }
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < WATCHDOG, "it never came to hold");
        std::thread::sleep(Duration::from_millis(10));
    }
}
