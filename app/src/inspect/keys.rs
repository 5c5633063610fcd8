//! How keys reach the enclave: from a key log here, or still encrypted from a sender.

use std::net::{TcpListener, TcpStream};
use std::thread;

use anyhow::{Context, Error, Result, anyhow, ensure};
use crossbeam_channel::{Receiver, bounded, never};
use inspect_enclave::{InspectProxy, MOST_SESSIONS, Parcel, Stock};
use tunnel_enclave::link::encode;

use super::channel;
use super::supplies::{FOLLOW_INTERVAL, Supplies};

/// Keys that came after the capture had begun.
pub enum Delivery {
    /// From the key log.
    Plain(Parcel),
    /// From the sender.
    Sealed(Vec<u8>),
}

/// Later keys, or why no more will come.
pub type Deliveries = Receiver<Result<Delivery>>;

impl Delivery {
    pub(super) fn hand_to(self, enclave: &InspectProxy) -> Result<Stock> {
        match self {
            Self::Plain(parcel) => enclave.provide(parcel)?,
            Self::Sealed(message) => enclave.receive(&message)?,
        }
        .map_err(Error::msg)
    }
}

/// Gives the enclave what the files hold now. For a live capture, the key log is then followed.
pub fn from_files(enclave: &InspectProxy, mut supplies: Supplies, is_live: bool) -> Result<Deliveries> {
    supplies.send_backlog(|parcel| check(Delivery::Plain(parcel).hand_to(enclave)?, is_live))?;
    Ok(follow(is_live, move || {
        loop {
            match supplies.news()? {
                Some(parcel) => return Ok(Delivery::Plain(parcel)),
                None => thread::sleep(FOLLOW_INTERVAL),
            }
        }
    }))
}

/// Waits until a sender has given the enclave its rules and the keys that it has now. The connection has to stay
/// open for as long as keys are wanted.
pub fn from_sender(enclave: &InspectProxy, address: &str, is_live: bool) -> Result<(Deliveries, TcpStream)> {
    let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address:?}"))?;
    let key = enclave.listen()?.map_err(Error::msg)?;
    eprintln!("app: waiting for: app share-keys {} --enclave-key {key} --keylog FILE", listener.local_addr()?);
    let (stream, mut stock) = loop {
        let (stream, peer) = listener.accept()?;
        match admit(enclave, &stream) {
            Ok(stock) => break (stream, stock),
            Err(error) if enclave.ending().is_some() => return Err(error),
            Err(error) => eprintln!("app: {peer} is turned away: {error:#}"),
        }
    };
    while !stock.is_caught_up {
        stock = receive(&stream).and_then(|delivery| delivery.hand_to(enclave)).context("the sender of keys failed")?;
        check(stock, is_live)?;
    }
    channel::write(&stream, &[])?;
    stream.set_read_timeout(None)?;
    let theirs = stream.try_clone()?;
    Ok((follow(is_live, move || receive(&theirs).context("the sender of keys is gone")), stream))
}

/// A sender counts once its first parcel has arrived. It may first ask for evidence, with an empty message.
fn admit(enclave: &InspectProxy, stream: &TcpStream) -> Result<Stock> {
    stream.set_read_timeout(Some(channel::PATIENCE))?;
    let mut hello = channel::read(stream)?;
    if hello.is_empty() {
        channel::write(stream, &encode(&enclave.evidence()?.map_err(backends::in_options)))?;
        hello = channel::read(stream).context("it asked for evidence, and did not go on")?;
    }
    let reply = enclave.greet(&hello)?.map_err(|cause| anyhow!(cause))?;
    channel::write(stream, &reply)?;
    receive(stream)?.hand_to(enclave)
}

fn receive(stream: &TcpStream) -> Result<Delivery> {
    Ok(Delivery::Sealed(channel::read(stream)?))
}

/// Live traffic needs only the latest keys, but a stored capture may need any.
fn check(stock: Stock, is_live: bool) -> Result<()> {
    ensure!(
        is_live || stock.forgotten == 0,
        "the key log has more than {MOST_SESSIONS} sessions, which is the limit; split it, and inspect with each part"
    );
    Ok(())
}

fn follow(is_live: bool, mut next: impl FnMut() -> Result<Delivery> + Send + 'static) -> Deliveries {
    if !is_live {
        return never();
    }
    let (sender, deliveries) = bounded(64);
    thread::spawn(move || {
        loop {
            let delivery = next();
            let is_last = delivery.is_err();
            if sender.send(delivery).is_err() || is_last {
                break;
            }
        }
    });
    deliveries
}
