//! Makes captures of real TLS for tests and benchmarks.
//!
//! `rustls` talks to itself in memory, so the records owe nothing to the code that decrypts them. Side 0 is the
//! client and side 1 the server.

#![forbid(unsafe_code)]

mod files;
mod packets;
mod sessions;

pub use files::{Order, pcap, pcapng};
pub use packets::{Link, Packet, Tcp};
pub use rustls::SupportedCipherSuite as Suite;
pub use rustls::crypto::ring::{ALL_CIPHER_SUITES as SUITES, cipher_suite as suites};
pub use sessions::{Peers, Session};
