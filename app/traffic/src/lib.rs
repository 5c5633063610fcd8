//! Makes captures of real TLS for tests and benchmarks.
//!
//! `rustls` talks to itself in memory, so the records owe nothing to the code that decrypts them. Side 0 is the
//! client and side 1 the server.

#![forbid(unsafe_code)]

mod files;
mod packets;
mod sessions;

pub use files::{pcap, pcapng, Order};
pub use packets::{Link, Packet, Tcp};
pub use rustls::crypto::ring::{cipher_suite as suites, ALL_CIPHER_SUITES as SUITES};
pub use rustls::SupportedCipherSuite as Suite;
pub use sessions::{Peers, Session};
