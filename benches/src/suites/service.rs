//! The signing service under `wrk`, beside the same service with no enclave and with `spawn_blocking`.

use std::future::IntoFuture;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::serve::ListenerExt;
use signer::{Limits, sign_route};
use signer_enclave::{Key, Keys, Signed, SignerProxy};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::harness::{Bench, median};

const GROUP: &str = "signing service under wrk";
const MESSAGE: &str = "a message of the length of a SHA-256 digest in hexadecimal digit";
const CONNECTIONS: &str = "32";
const ROUNDS: usize = 7;

/// One variant of the service, on loopback.
struct Service {
    name: &'static str,
    address: SocketAddr,
    /// Ed25519 is deterministic, so every reply has to hold this.
    signature: String,
}

/// What one second of load found.
struct Load {
    requests_a_second: f64,
    p99_ns: f64,
}

pub fn run(bench: &mut Bench) -> Result<()> {
    if !bench.wants(GROUP) {
        return Ok(());
    } else if let Err(error) = Command::new("wrk").arg("--version").output() {
        bench.skip(GROUP, format_args!("cannot run wrk ({error}); install it, as with `apt install wrk`"));
        return Ok(());
    }
    let (runtime, script) = (Runtime::new()?, tempfile::NamedTempFile::new()?);
    std::fs::write(&script, include_str!("service.lua"))?;
    let backend = backends::Choice::from(bench.backend).with("signer-enclave", Keys::open)?;
    let launch = || SignerProxy::launch(backend.clone(), enclave_calls::attestation::QuotingEnclave::new(), None);
    let (default, wrapped) = (launch()?, launch()?);
    let (awaited, key) = (default.to_async(), Arc::new(Key::generate()));

    let start = |name, signed, routes| Service::start(&runtime, name, &signed, routes);
    let services = [
        start(
            "awaited",
            default.sign(MESSAGE.as_bytes())?,
            sign_route(move |message| {
                let signer = awaited.clone();
                async move { signer.sign(&message).await }
            }),
        )?,
        start(
            "no enclave",
            key.sign(MESSAGE.as_bytes()),
            sign_route(move |message| std::future::ready(Ok(key.sign(&message)))),
        )?,
        start(
            "spawn_blocking",
            wrapped.sign(MESSAGE.as_bytes())?,
            sign_route(move |message| {
                let signer = wrapped.clone();
                let call = tokio::task::spawn_blocking(move || signer.sign(&message));
                async { call.await.expect("a call does not panic") }
            }),
        )?,
    ];

    let round = |_| services.iter().map(|service| service.load(script.path())).collect::<Result<Vec<_>>>();
    let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    let over_rounds = |figure: &dyn Fn(&[Load]) -> f64| median(rounds.iter().map(|round| figure(round)).collect());
    for (index, Service { name, .. }) in services.iter().enumerate() {
        bench.figure(GROUP, *name, over_rounds(&|round| round[index].requests_a_second), "req/s");
        bench.figure(GROUP, format!("{name}, p99"), over_rounds(&|round| round[index].p99_ns), "ns");
    }
    for (id, other) in [("service_vs_no_enclave", 1), ("service_vs_spawn_blocking_speedup", 2)] {
        bench.ratio(id, over_rounds(&|round| round[0].requests_a_second / round[other].requests_a_second));
    }
    Ok(())
}

impl Service {
    fn start(runtime: &Runtime, name: &'static str, signed: &Signed, routes: Router) -> Result<Self> {
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        runtime.spawn(axum::serve(listener, Limits::default().apply(routes)).into_future());
        Ok(Self { name, address, signature: hex::encode(&signed.signature) })
    }

    fn load(&self, script: &Path) -> Result<Load> {
        let mut wrk = Command::new("wrk");
        wrk.args(["--threads", "1", "--connections", CONNECTIONS, "--duration", "1s", "--script"]).arg(script);
        let output = wrk.args([&format!("http://{}/sign", self.address), "--", MESSAGE, &self.signature]).output()?;
        let figures = serde_json::from_str(String::from_utf8_lossy(&output.stdout).lines().last().unwrap_or_default());
        let [requests, failed, micros, p99_micros]: [f64; 4] =
            figures.with_context(|| format!("wrk failed: {}", String::from_utf8_lossy(&output.stderr)))?;
        ensure!(failed == 0.0 && requests > 0.0, "{failed} of {requests} requests to `{}` went wrong", self.name);
        Ok(Load { requests_a_second: requests / micros * 1e6, p99_ns: p99_micros * 1e3 })
    }
}
