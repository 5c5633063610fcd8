//! A VPN client in an enclave, after EndBox (Goltzsche et al., DSN 2018).
//!
//! The session keys never leave, and a packet is encrypted or handed over only once a signed chain of middlebox
//! functions has passed it. The server uses [`link`] and [`batch`] too, outside any enclave.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

pub mod batch;
mod client;
mod fragments;
mod functions;
pub mod link;
mod middlebox;
mod network;
mod packet;
mod report;
mod settings;
mod signed;

use alloc::string::String;
use alloc::vec::Vec;

pub use client::Client;
pub use functions::Chain;
use link::Millis;
pub use network::Network;
use noise_channel::{PublicKey, SecretKey};
pub use packet::headers;
pub use report::{Counters, Dropped, Event, Reason};
use serde::{Deserialize, Serialize};
pub use settings::from_toml;
pub use signed::{Bundle, MOST_SIGNED_BYTES, is_signed, signer};

/// The product id in this crate's manifest. Other products of the same signer cannot unseal a client's key.
pub const PRODUCT_ID: u16 = 3;

/// Where a client's key comes from.
#[derive(Clone, Serialize, Deserialize)]
pub enum Key {
    /// The host has it.
    Given(SecretKey),
    /// The enclave makes one that lasts as long as it runs.
    Temporary,
    /// [`Tunnel::make_sealed_key`] has made it. Only such a key gets evidence.
    Sealed(Vec<u8>),
}

/// Who a client is, and whom it trusts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    /// Its key.
    pub key: Key,
    /// The server's key.
    pub server: PublicKey,
    /// Whose configurations it runs. Each handshake tells the server, so the host gains nothing by naming itself.
    pub signer: PublicKey,
}

/// The state of a client.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// Its public key.
    pub key: String,
    /// Whether the server answers.
    pub connected: bool,
    /// Of the running configuration.
    pub version: u64,
    /// The kinds of its functions, in order.
    pub functions: Vec<String>,
    /// What has passed.
    pub counters: Counters,
}

/// The client. Packets and datagrams cross as [`batch`]es. Until it is started, it returns nothing.
#[enclave_calls::ecalls(ocalls = enclave_calls::attestation::Quotes)]
pub trait Tunnel {
    /// A new key, sealed to the image's signer.
    fn make_sealed_key(&self) -> Result<Vec<u8>, String>;
    /// The public key of a sealed one.
    fn public_key(&self, sealed: &[u8]) -> Result<PublicKey, String>;
    /// Starts it, once, with a signed configuration. IDPS follows TLS only if it `has_key_log`.
    fn start(&self, identity: Identity, configuration: &[u8], has_key_log: bool) -> Result<(), String>;
    /// Swaps in a newer signed configuration between two batches, and returns its version.
    fn configure(&self, configuration: &[u8]) -> Result<u64, String>;
    /// Takes new secrets of a TLS key log, packets from the device and datagrams from the server. Returns what is to
    /// go to either.
    fn exchange(&self, now: Millis, secrets: Vec<tls::Entry>, packets: &[u8], datagrams: &[u8]) -> Vec<u8>;
    /// Runs the timers. Returns datagrams for the server, and the events since the last tick.
    fn tick(&self, now: Millis) -> (Vec<u8>, Vec<Event>);
    /// Its state.
    fn status(&self) -> Option<Status>;
}

enclave_calls::export!(TunnelProxy, Client::new);
