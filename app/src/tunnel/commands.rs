//! The command line.

use std::fs;
use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, anyhow, ensure};
use backends::Choice;
use cargo_enclave::verify::Authority;
use noise_channel::{PublicKey, SecretKey};
use tunnel_enclave::{Identity, Key, signer};

use super::client::launch_enclave;
use super::control::{self, Managed, Request};
use super::log::{log, plain};
use super::{Client, End, Name, Pump, Roster, Server, Settings, files};

/// Carries IP packets over UDP. The client's keys and middlebox functions are in the enclave.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Writes a new secret key, and prints its public key.
    Keygen {
        #[command(flatten)]
        key: KeyFile,
        /// The key is a client's, and is made in its enclave, which seals it and never gives it out.
        #[arg(long, conflicts_with = "signer")]
        sealed: bool,
    },
    /// Prints the public key of a secret key.
    Pubkey(KeyFile),
    /// Checks a chain of functions, and signs it together with its rules.
    Sign {
        /// The TOML file.
        chain: PathBuf,
        /// The signer's secret key.
        #[arg(long)]
        key: PathBuf,
        /// Where the signed configuration goes. Default: CHAIN with the extension `signed`.
        #[arg(long, short)]
        output: Option<PathBuf>,
    },
    /// Runs the server.
    Server {
        /// The address and UDP port, such as 0.0.0.0:4500.
        #[arg(long)]
        listen: SocketAddr,
        /// The server's secret key.
        #[arg(long)]
        key: PathBuf,
        /// The TOML file that lists the clients.
        #[arg(long)]
        clients: PathBuf,
        #[command(flatten)]
        authority: Authority,
        #[command(flatten)]
        interface: Settings,
    },
    /// Runs a client.
    Client(ClientArguments),
    /// Gives a running client a newer signed configuration, or a running server a new list of clients.
    Load {
        /// The file.
        file: PathBuf,
        #[command(flatten)]
        name: Name,
    },
    /// Prints the state and the counters of a running client or server, as JSON.
    Status(Name),
}

#[derive(clap::Args)]
struct KeyFile {
    /// The secret key's file.
    file: PathBuf,
    /// The key signs configurations. Without this, it is a client's or the server's.
    #[arg(long)]
    signer: bool,
}

#[derive(clap::Args)]
struct ClientArguments {
    /// The server's name or address, and its port.
    server: String,
    /// The server's public key.
    #[arg(long)]
    server_key: PublicKey,
    /// The public key that configurations have to be signed with.
    #[arg(long)]
    signer: PublicKey,
    /// The signed configuration to start with.
    #[arg(long)]
    config: PathBuf,
    /// The client's secret key, which may be sealed. Without it, the enclave makes one that lasts as long as it runs and never leaves it.
    #[arg(long)]
    key: Option<PathBuf>,
    /// A file that applications log their TLS keys to (SSLKEYLOGFILE), so that IDPS sees inside TLS.
    #[arg(long)]
    keylog: Option<PathBuf>,
    #[command(flatten)]
    interface: Settings,
}

/// Runs the tool.
pub fn run(choice: &Choice, arguments: &Arguments) -> Result<ExitCode> {
    carry_out(choice, &arguments.command).map_err(|error| anyhow!(plain(&format!("{error:#}"))))
}

fn carry_out(choice: &Choice, command: &Command) -> Result<ExitCode> {
    let answer = match command {
        Command::Keygen { key: KeyFile { file, signer }, sealed } => {
            let key = match sealed {
                true => Key::Sealed(launch_enclave(choice)?.make_sealed_key()?.map_err(anyhow::Error::msg)?),
                false => Key::Given(SecretKey::generate()?),
            };
            files::create_key(file, &key)?;
            public_key(choice, key, file, *signer)?.to_string()
        }
        Command::Pubkey(KeyFile { file, signer }) => {
            public_key(choice, files::read_any_key(file)?, file, *signer)?.to_string()
        }
        Command::Sign { chain, key, output } => {
            sign(chain, key, &output.clone().unwrap_or_else(|| chain.with_extension("signed")))?
        }
        Command::Server { listen, key, clients, authority, interface } => {
            let roster = Roster::parse(&files::text(&files::read(clients)?)).with_context(|| format!("{clients:?}"))?;
            let key = files::read_key(key)?;
            let greeting = format!("server {} listens on {listen}", key.public());
            return serve(Server::new(key, roster, authority.clone())?, interface, *listen, &greeting);
        }
        Command::Client(arguments) => return connect(choice, arguments),
        Command::Load { file, name } => control::ask(&name.device, &Request::Load(files::read(file)?))?,
        Command::Status(name) => control::ask(&name.device, &Request::Status)?,
    };
    writeln!(io::stdout(), "{}", plain(&answer))?;
    Ok(ExitCode::SUCCESS)
}

fn public_key(choice: &Choice, key: Key, file: &Path, is_signer: bool) -> Result<PublicKey> {
    match key {
        Key::Sealed(sealed) if !is_signer => {
            launch_enclave(choice)?.public_key(&sealed)?.map_err(|cause| anyhow!("{file:?} is refused: {cause}"))
        }
        key => files::plain_key(key, file).map(|key| if is_signer { signer(&key) } else { key.public() }),
    }
}

fn sign(source: &Path, key: &Path, output: &Path) -> Result<String> {
    let (bundle, chain) = files::bundle(source)?;
    let signed = bundle.sign(&files::read_key(key)?).map_err(|cause| anyhow!("{source:?}: {cause}"))?;
    if output.metadata().is_ok_and(|existing| existing.len() > 0) {
        let is_replaceable = tunnel_enclave::is_signed(&files::read(output)?);
        ensure!(is_replaceable, "{output:?} exists and is no signed configuration; name another file with --output");
    }
    fs::write(output, signed).with_context(|| format!("cannot write {output:?}"))?;
    Ok(format!("signed {chain}"))
}

fn connect(choice: &Choice, arguments: &ClientArguments) -> Result<ExitCode> {
    let ClientArguments { server, server_key, signer, config, key, keylog, interface } = arguments;
    let unknown = || format!("cannot find the server {server:?}; give it as HOST:PORT");
    let server = server.to_socket_addrs().with_context(unknown)?.next().with_context(unknown)?;
    let key = key.as_deref().map_or(Ok(Key::Temporary), files::read_any_key)?;
    let identity = Identity { key, server: *server_key, signer: *signer };
    let client = Client::launch(choice, server, identity, &files::read(config)?, keylog.as_deref())?;
    let status = client.state()?;
    let any: SocketAddr =
        if server.is_ipv4() { (Ipv4Addr::UNSPECIFIED, 0).into() } else { (Ipv6Addr::UNSPECIFIED, 0).into() };
    serve(client, interface, any, &format!("client {} runs version {}", status.key, status.version))
}

/// Runs until a signal ends the process. The device, the sockets and the enclave go with it.
fn serve(
    end: impl End + Managed + 'static,
    interface: &Settings,
    listen: SocketAddr,
    greeting: &str,
) -> Result<ExitCode> {
    let (mut pump, end) = (Pump::open(interface, listen)?, Arc::new(end));
    control::listen(&interface.name.device, end.clone())?;
    log(greeting);
    pump.run(&*end, &AtomicBool::new(false)).map(|()| ExitCode::SUCCESS)
}
