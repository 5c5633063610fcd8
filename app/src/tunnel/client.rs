//! The client's host half. It holds no session key, and only passes batches on.

use std::net::SocketAddr;
use std::sync::Mutex;

use anyhow::{anyhow, Context, Result};
use backends::Choice;
use tunnel_enclave::batch::{Lane, SERVER};
use tunnel_enclave::link::Millis;
use tunnel_enclave::{Identity, Status, TunnelProxy};

use super::control::Managed;
use super::files;
use super::pump::{Arrivals, End};
use super::socket::Path;
use crate::inspect::keylog::KeyLog;

/// With one batch. Any others go with the next.
const MOST_SECRETS: usize = 1 << 14;

/// The client's end.
pub struct Client {
    enclave: TunnelProxy,
    server: SocketAddr,
    key_log: Option<Mutex<KeyLog>>,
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
        let key_log = key_log.map(files::follow).transpose()?.map(Mutex::new);
        let enclave = TunnelProxy::launch(choice.of("tunnel-enclave", |_| tunnel_enclave::Client::default())?)?;
        enclave
            .start(identity, configuration, key_log.is_some())?
            .map_err(|cause| anyhow!("the configuration is refused: {cause}"))?;
        Ok(Self { enclave, server, key_log })
    }

    /// What the enclave says of itself.
    pub fn state(&self) -> Result<Status> {
        self.enclave.status()?.context("the enclave has lost its state")
    }

    /// A TLS library logs a key before it sends under it. The packets have been read, so their keys are there.
    fn new_secrets(&self) -> Result<Vec<tls::Entry>> {
        let mut secrets = Vec::new();
        if let Some(key_log) = &self.key_log {
            let mut key_log = key_log.lock().expect("reading does not panic");
            key_log.follow_rotation()?;
            while let Some(entries) = key_log.read()? {
                secrets.extend(entries);
                if secrets.len() >= MOST_SECRETS {
                    break;
                }
            }
        }
        Ok(secrets)
    }
}

impl End for Client {
    fn exchange(&self, now: Millis, arrivals: Arrivals<'_>) -> Result<Vec<u8>> {
        Ok(self.enclave.exchange(now, self.new_secrets()?, arrivals.packets, arrivals.datagrams)?)
    }

    fn tick(&self, now: Millis) -> Result<(Vec<u8>, Vec<String>)> {
        let (datagrams, events) = self.enclave.tick(now)?;
        Ok((datagrams, events.iter().map(ToString::to_string).collect()))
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
