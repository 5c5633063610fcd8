//! How `status` and `load` reach a running tunnel: an abstract Unix socket that is named for its device.
//!
//! Like the device, it belongs to a network namespace and goes with the process. It has no file to carry
//! permissions, so the tunnel answers only root and its own user.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};
use tunnel_enclave::MOST_SIGNED_BYTES;
use tunnel_enclave::link::{decode, encode};

use super::log::log;

const MOST_MESSAGE_BYTES: u64 = MOST_SIGNED_BYTES as u64 + 16;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Status,
    Load(Vec<u8>),
}

/// What an operator can ask of an end while its packets flow.
pub trait Managed: Send + Sync {
    /// Its state and counters.
    fn status(&self) -> Result<serde_json::Value>;
    /// Swaps in the content of a file, or changes nothing. Returns a line that says what now runs.
    fn load(&self, file: &[u8]) -> Result<String>;
}

fn address(device: &str) -> Result<SocketAddr> {
    Ok(SocketAddr::from_abstract_name(format!("enclave-calls/tunnel/{device}"))?)
}

fn peer_user(stream: &UnixStream) -> Result<u32> {
    Ok(getsockopt(stream, PeerCredentials)?.uid())
}

fn receive(stream: &UnixStream) -> Result<Vec<u8>> {
    let mut message = Vec::new();
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.take(MOST_MESSAGE_BYTES).read_to_end(&mut message)?;
    Ok(message)
}

/// Answers requests on a thread of its own.
pub fn listen(device: &str, end: Arc<dyn Managed>) -> Result<()> {
    let listener = UnixListener::bind_addr(&address(device)?)
        .with_context(|| format!("cannot open the control socket of {device:?}"))?;
    thread::Builder::new().name("control".into()).spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let reply = answer(&stream, &*end).map_err(|error| format!("{error:#}"));
            _ = stream.write_all(&encode(&reply));
        }
    })?;
    Ok(())
}

fn answer(stream: &UnixStream, end: &dyn Managed) -> Result<String> {
    ensure!([0, geteuid().as_raw()].contains(&peer_user(stream)?), "the tunnel is another user's");
    match decode(&receive(stream)?).map_err(|_| anyhow!("the request is of another version of this program"))? {
        Request::Status => Ok(end.status()?.to_string()),
        Request::Load(file) => end.load(&file).inspect(|line| log(line)).inspect_err(|error| log(format!("{error:#}"))),
    }
}

/// Sends a request to the tunnel on `device`, and returns its answer.
pub fn ask(device: &str, request: &Request) -> Result<String> {
    let mut stream = UnixStream::connect_addr(&address(device)?)
        .with_context(|| format!("no tunnel runs on {device:?} in this network namespace; name it with --device"))?;
    let (owner, us) = (peer_user(&stream)?, geteuid());
    ensure!(us.is_root() || owner == us.as_raw(), "the tunnel on {device:?} belongs to user {owner}; ask as that user");
    stream.write_all(&encode(request))?;
    stream.shutdown(Shutdown::Write)?;
    let reply: Result<String, String> = decode(&receive(&stream)?).map_err(|_| anyhow!("the tunnel gave no answer"))?;
    reply.map_err(anyhow::Error::msg)
}
