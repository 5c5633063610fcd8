//! Starts the signing service, and stops it gracefully.

#![forbid(unsafe_code)]

use std::future::IntoFuture;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::serve::ListenerExt;
use clap::Parser;
use enclave_calls::{Backend, Backoff, LaunchError, Supervised};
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
            eprintln!("signer: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn serve(Arguments { choice, listen, limits, relaunch_ms }: Arguments) -> Result<()> {
    let listener = TcpListener::bind(listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {listen}; choose another with --listen"))?;
    let backend = choice.of("signer-enclave", Keys::new)?;
    let first = Duration::from_millis(relaunch_ms.into());
    let backoff = Backoff { first, longest: first.max(Backoff::default().longest) };
    let enclave = Arc::new(Supervised::start(backoff, move || launch(backend.clone())).await?);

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

async fn launch(backend: Backend<SignerProxy>) -> Result<SignerAsyncProxy, LaunchError> {
    let signer = SignerProxy::launch_async(backend).await?;
    match signer.jail_id() {
        Some(id) => println!("the enclave runs in process {id}"),
        None => println!("the enclave runs in this process"),
    }
    Ok(signer)
}
