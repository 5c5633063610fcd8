//! Starts the signing service, and stops it gracefully.

#![forbid(unsafe_code)]

mod state;

use std::future::IntoFuture;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::serve::ListenerExt;
use clap::Parser;
use enclave_calls::attestation::QuotingEnclave;
use enclave_calls::{Backend, Backoff, Supervised, TryLaunchError};
use signer::Limits;
use signer_enclave::{Keys, SignerAsyncProxy, SignerProxy};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// An HTTP signing service whose keys stay in an enclave.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    choice: backends::Choice,
    /// The address to serve on. Whoever reaches it can have anything signed.
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Keeps the keys in this file, sealed. It is made if it is missing. Without it, each enclave has new keys.
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
    /// Milliseconds before a dead enclave is launched again. The pause doubles while it keeps dying.
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    relaunch_ms: u32,
}

#[tokio::main]
async fn main() -> ExitCode {
    serve(Arguments::parse()).await.map_or_else(
        |error| {
            eprintln!("signer: {}", backends::in_options(format_args!("{error:#}")));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn serve(Arguments { choice, listen, state, limits, relaunch_ms }: Arguments) -> Result<()> {
    let listener = TcpListener::bind(listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {listen}; choose another with --listen"))?;
    let backend = choice.with("signer-enclave", Keys::open)?;
    // A relaunch takes the keys from here, so nothing that happens to the file meanwhile can change them.
    let blob = state.as_deref().map(state::read).transpose()?.flatten().map_or_else(OnceLock::new, OnceLock::from);
    let launcher = Arc::new(Launcher { backend, state, blob });
    let first = Duration::from_millis(relaunch_ms.into());
    let backoff = Backoff { first, longest: first.max(Backoff::default().longest) };
    let enclave = Arc::new(Supervised::start(backoff, move || launcher.clone().launch()).await?);

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    println!("listening on http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, signer::router(enclave.clone(), limits));
    let server = tokio::spawn(server.with_graceful_shutdown(async { drop(stopped.await) }).into_future());
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }

    // Every request ends within its timeout. A connection that outlasts it never finished its headers.
    drop(stop);
    let _ = tokio::time::timeout(limits.timeout() + Duration::from_secs(1), server).await;
    ensure!(enclave.shutdown(limits.timeout()).await, "the enclave had to be stopped with calls still running");
    Ok(())
}

struct Launcher {
    backend: Backend<SignerProxy>,
    state: Option<PathBuf>,
    blob: OnceLock<Vec<u8>>,
}

impl Launcher {
    /// New keys are on disk before anything is signed with them.
    async fn launch(self: Arc<Self>) -> Result<SignerAsyncProxy> {
        let launched = SignerProxy::launch_async(self.backend.clone(), QuotingEnclave::new(), self.blob.get().cloned());
        let signer = launched.await.map_err(|error| match (error, &self.state) {
            (TryLaunchError::Constructor(cause), Some(path)) => {
                anyhow!("{path:?} is refused, and left as it is: {cause}")
            }
            (error, _) => anyhow!("{error}"),
        })?;
        if let (Some(path), None) = (&self.state, self.blob.get()) {
            let blob = signer.sealed_state().await??;
            state::create(path, &blob)?;
            self.blob.get_or_init(|| blob);
        }
        match signer.jail_id() {
            Some(id) => println!("the enclave runs in process {id}"),
            None => println!("the enclave runs in this process"),
        }
        Ok(signer)
    }
}
