//! The client's host half. It holds no session key, and only passes batches on.

use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, anyhow};
use backends::Choice;
use enclave_calls::Affinity;
use enclave_calls::attestation::QuotingEnclave;
use tunnel_enclave::batch::{Lane, SERVER};
use tunnel_enclave::link::Millis;
use tunnel_enclave::{Identity, Status, TunnelProxy};

use super::control::Managed;
use super::files;
use super::pump::{Arrivals, End};
use super::secrets::Secrets;
use super::socket::Path;

/// The client's end.
pub struct Client {
    enclave: TunnelProxy,
    server: SocketAddr,
    secrets: Option<Mutex<Secrets>>,
}

/// One that has not started.
pub fn launch_enclave(choice: &Choice) -> Result<TunnelProxy> {
    // A jail and the thread that feeds it take turns. Waking another core for each would cost a fifth of the speed.
    let affinity = if choice.backend.is_jailed() { Affinity::Sharing } else { Affinity::Floating };
    let backend = choice.of("tunnel-enclave", tunnel_enclave::Client::new)?;
    Ok(TunnelProxy::launch(backend.affinity(affinity), QuotingEnclave::new())?)
}

impl Client {
    /// Starts the enclave with a signed configuration. What is written to `key_log` goes to it too.
    pub fn launch(
        choice: &Choice,
        server: SocketAddr,
        identity: Identity,
        configuration: &[u8],
        key_log: Option<&std::path::Path>,
    ) -> Result<Self> {
        let secrets = key_log.map(files::follow).transpose()?.map(Secrets::new).map(Mutex::new);
        let enclave = launch_enclave(choice)?;
        enclave.start(identity, configuration, key_log.is_some())?.map_err(anyhow::Error::msg)?;
        Ok(Self { enclave, server, secrets })
    }

    /// What the enclave says of itself.
    pub fn state(&self) -> Result<Status> {
        self.enclave.status()?.context("the enclave has lost its state")
    }

    fn secrets(&self) -> Option<MutexGuard<'_, Secrets>> {
        self.secrets.as_ref().map(|secrets| secrets.lock().expect("reading does not panic"))
    }
}

impl End for Client {
    fn move_in(&self) -> io::Result<()> {
        self.enclave.pin_this_thread()
    }

    fn exchange(&self, now: Millis, arrivals: Arrivals<'_>) -> Result<Vec<u8>> {
        // A TLS library logs a key before it sends under it. The packets have been read, so their keys are there.
        let secrets = self.secrets().map(|mut secrets| secrets.news()).unwrap_or_default();
        Ok(self.enclave.exchange(now, secrets, arrivals.packets, arrivals.datagrams)?)
    }

    fn tick(&self, now: Millis) -> Result<(Vec<u8>, Vec<String>)> {
        let (datagrams, events) = self.enclave.tick(now)?;
        let complaint = self.secrets().and_then(|mut secrets| secrets.complaint.take());
        Ok((datagrams, events.iter().map(ToString::to_string).chain(complaint).collect()))
    }

    fn path(&self, lane: Lane) -> Option<Path> {
        (lane == SERVER).then_some(Path { remote: self.server, local: None })
    }
}

impl Managed for Client {
    fn status(&self) -> Result<serde_json::Value> {
        let mut status = serde_json::to_value(self.state()?)?;
        let methods = self.enclave.stats().ecalls;
        let batches = methods.iter().filter(|method| method.method == "exchange");
        status["batches"] = batches.map(|method| method.switchless + method.ordinary).sum::<u64>().into();
        Ok(status)
    }

    fn load(&self, file: &[u8]) -> Result<String> {
        match self.enclave.configure(file)? {
            Ok(version) => Ok(format!("version {version} runs")),
            Err(cause) => Err(anyhow!("the configuration is refused, and the running one stays: {cause}")),
        }
    }
}
