//! `app inspect`: TLS inspection after SGX-Box. The host reassembles TCP; keys and plaintext stay in the enclave.

mod batch;
mod capture;
mod channel;
mod input;
pub(crate) mod keylog;
mod keys;
mod link;
mod output;
mod pipeline;
mod reassembly;
pub mod share;
mod supplies;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use backends::Choice;
pub use batch::{BATCH_BYTES, Batch};
use enclave_calls::attestation::QuotingEnclave;
use input::Input;
use inspect_enclave::{InspectProxy, Inspector};
use output::Printer;
pub use pipeline::{Carrier, ReadAhead};
pub use reassembly::{Source, reassemble};
use supplies::{Policy, Supplies};

/// Decrypts the TLS in a capture and matches rules against it. Only alerts and counts leave the enclave.
#[derive(clap::Args)]
pub struct Arguments {
    /// A pcap or pcapng file. `-` is standard input, such as `tcpdump -U -w -`.
    capture: PathBuf,
    /// The sessions' secrets, in a file such as SSLKEYLOGFILE names. It is followed while a pipe is read.
    #[arg(long, value_name = "FILE", required_unless_present = "listen")]
    keylog: Option<PathBuf>,
    #[command(flatten)]
    policy: Policy,
    /// Take keys and rules from `app share-keys` instead, over a channel that ends in the enclave.
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = ["keylog", "rules", "digest"])]
    listen: Option<String>,
    /// How long a flow from a pipe may wait for its key.
    #[arg(long, value_name = "SECONDS", default_value_t = 2)]
    key_wait: u16,
    /// Print one JSON object a line.
    #[arg(long)]
    json: bool,
}

/// Runs the tool. It fails if some of the capture could not be read, but only after all the rest is reported.
pub fn run(choice: &Choice, arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { capture, keylog, policy, listen, key_wait, json } = arguments;
    let supplies = keylog.as_deref().map(|keylog| Supplies::open(keylog, policy)).transpose()?;
    let input = Input::open(capture).with_context(|| format!("cannot open the capture {capture:?}"))?;
    let (is_live, progress) = (input.is_live, input.progress.clone());
    let printer = Printer::new(*json, progress.clone());
    let enclave =
        InspectProxy::launch(choice.of("inspect-enclave", Inspector::new)?, (printer.clone(), QuotingEnclave::new()))?;
    let (deliveries, _connection) = match supplies {
        Some(supplies) => (keys::from_files(&enclave, supplies, is_live)?, None),
        None => {
            let address = listen.as_deref().context("give --keylog or --listen")?;
            keys::from_sender(&enclave, address, is_live).map(|(deliveries, stream)| (deliveries, Some(stream)))?
        }
    };
    input.end_on_signal()?;

    let key_wait = Duration::from_secs(if is_live { u64::from(*key_wait) } else { 0 });
    let (reader, mut carrier) = (ReadAhead::start(input, is_live), Carrier::new(&enclave, deliveries, key_wait));
    let carried = carrier.carry_all(&reader.batches);
    progress.finish_and_clear();
    carried?;
    let problems = reader.finish();
    problems.iter().for_each(|problem| eprintln!("app: {capture:?}: {problem:#}"));
    eprintln!("app: {}", printer.summary());
    Ok(if problems.is_empty() && carrier.breakdown.is_none() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
