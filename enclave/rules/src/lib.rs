//! Snort rules, and a matcher for streams and packets.
//!
//! ```
//! use rules::{Matcher, Protocol, Scan, Traffic};
//!
//! let parsed = rules::parse(r#"alert tcp any any -> any 443 (content:"attack"; nocase; sid:7;)"#);
//! assert!(parsed.problems.is_empty());
//! let matcher = Matcher::new(parsed.rules).unwrap();
//! let [source, destination] = ["10.0.0.1:5000", "10.0.0.2:443"].map(|end| end.parse().unwrap());
//! let traffic = Traffic { protocol: Protocol::Tcp, source, destination };
//!
//! let (mut scan, mut sids) = (Scan::default(), Vec::new());
//! for piece in ["an AT", "tack"] {
//!     matcher.scan(&mut scan, &traffic, piece.as_bytes(), |rule| sids.push(rule.sid));
//! }
//! assert_eq!(sids, [7]);
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod file;
mod header;
mod matcher;
mod options;
mod sieve;

use alloc::string::String;
use alloc::vec::Vec;

pub use file::{Parsed, Problem, parse};
pub use header::{Header, Protocol, Traffic};
pub use matcher::{Matcher, Scan, TooLarge};
use serde::{Deserialize, Serialize};

/// One rule. It matches traffic that fits its header and holds each of its contents, in any order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// What a match calls for.
    pub action: Action,
    /// The traffic that it is about.
    pub header: Header,
    /// The strings to find.
    pub contents: Vec<Content>,
    /// Its `msg`, or nothing.
    pub message: String,
    /// Its number.
    pub sid: u32,
}

/// What a match calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// `alert` or `log`: report it.
    Alert,
    /// `drop`, `sdrop`, `block` or `reject`: report it, and stop the traffic if that is possible.
    Drop,
    /// `pass`: match nothing more in this stream or packet. The matcher does that itself, and reports no such rule.
    Pass,
}

/// A string to find.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Content {
    /// Never empty.
    pub bytes: Vec<u8>,
    /// Whether ASCII letters match in either case.
    pub nocase: bool,
}
