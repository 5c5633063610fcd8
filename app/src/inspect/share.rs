//! `app share-keys`: the TLS server's end of the key channel.

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cargo_enclave::verify::{Authority, Expectation};
use enclave_calls::attestation::{Expected, Verifier};
use inspect_enclave::{PURPOSE, Parcel, attested_key};
use noise_channel::{Channel, Initiator, PublicKey, SecretKey};
use tunnel_enclave::link::decode;

use super::channel;
use super::supplies::{FOLLOW_INTERVAL, Policy, Supplies};

/// Follows a key log, and sends its keys and the rules into the enclave of `app inspect --listen`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Where `app inspect` listens, as HOST:PORT.
    address: String,
    /// The public key that it printed, in place of evidence or beside it. Nothing is sent to an end that lacks the
    /// secret key.
    #[arg(long, value_name = "HEX", required_unless_present_any = ["mrenclave", "mrsigner"])]
    enclave_key: Option<PublicKey>,
    #[command(flatten)]
    expectation: Expectation,
    #[command(flatten)]
    authority: Authority,
    /// The TLS server's key log, as SSLKEYLOGFILE names one.
    #[arg(long, value_name = "FILE")]
    keylog: PathBuf,
    #[command(flatten)]
    policy: Policy,
}

/// Runs the tool, until the inspector hangs up.
pub fn run(Arguments { address, enclave_key, expectation, authority, keylog, policy }: &Arguments) -> Result<ExitCode> {
    let (expected, verifier) = (expectation.expected()?, authority.verifier()?);
    ensure!(expected.is_some() || authority.collateral.is_empty(), "--collateral needs --mrenclave or --mrsigner");
    let mut supplies = Supplies::open(keylog, policy)?;
    let stream = TcpStream::connect(address).with_context(|| format!("cannot connect to {address:?}"))?;
    stream.set_nodelay(true)?;
    // Strangers that are ahead in the inspector's queue can each use up its patience.
    stream.set_read_timeout(Some(6 * channel::PATIENCE))?;
    let attested = expected.map(|expected| check_evidence(&stream, &verifier, &expected)).transpose();
    let attested = attested.with_context(|| format!("{address:?} is not shown to be the enclave; nothing was sent"))?;
    // With both, the handshake proves only one key, so they have to be the same.
    ensure!(
        attested.zip(*enclave_key).is_none_or(|(shown, pinned)| shown == pinned),
        "the evidence of {address:?} is not for --enclave-key; nothing was sent"
    );
    let enclave_key = attested.or(*enclave_key).context("give --enclave-key, --mrenclave or --mrsigner")?;
    let mut noise = shake_hands(&stream, &enclave_key).with_context(|| {
        format!("{address:?} did not prove that it has the enclave key, which is new in each run; nothing was sent")
    })?;
    let mut send = |parcel: Parcel| {
        let message = noise.send(&parcel.to_bytes()).map_err(|error| io::Error::other(error.to_string()))?;
        channel::write(&stream, &message)
    };
    supplies.send_backlog(|parcel| send(parcel).context("the inspector has hung up; see its messages"))?;
    stream.set_read_timeout(None)?;
    channel::read(&stream).context("the inspector did not take the rules and keys; see its messages")?;
    eprintln!("app: the enclave has the rules and the keys so far; following {keylog:?}");

    stream.set_read_timeout(Some(FOLLOW_INTERVAL))?;
    loop {
        let outcome = match supplies.news()? {
            Some(parcel) => send(parcel),
            None => channel::read(&stream).map(drop),
        };
        match outcome.map_err(|error| error.kind()) {
            Ok(()) | Err(ErrorKind::WouldBlock) => {}
            Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => break,
            Err(kind) => bail!("the connection to the inspector has failed: {kind}"),
        }
    }
    eprintln!("app: the inspector has hung up");
    Ok(ExitCode::SUCCESS)
}

/// The key that the inspector's evidence binds. Evidence that is replayed is of no use without its secret key.
fn check_evidence(stream: &TcpStream, verifier: &Verifier, expected: &Expected) -> Result<PublicKey> {
    channel::write(stream, &[])?;
    let reply: Result<Vec<u8>, String> =
        decode(&channel::read(stream)?).map_err(|_| anyhow!("its reply is malformed"))?;
    let evidence = reply.map_err(|cause| anyhow!("it says: {}", cause.escape_debug()))?;
    attested_key(&verifier.verify(&evidence, expected)?.data).context("its evidence was made for something else")
}

/// The enclave ties its rules to this one channel, so the sender needs no lasting key of its own.
fn shake_hands(stream: &TcpStream, enclave_key: &PublicKey) -> Result<Channel> {
    let started = SecretKey::generate().and_then(|ours| Initiator::start(PURPOSE, &ours, enclave_key, &[]));
    let (initiator, hello) = started.map_err(|error| anyhow!("cannot start a handshake: {error}"))?;
    channel::write(stream, &hello)?;
    Ok(initiator.finish(&channel::read(stream)?).map_err(|_| anyhow!("its reply is wrong"))?.0)
}
