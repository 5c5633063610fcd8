//! All that an end tells its operator. None of it holds a packet's content.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::packet::Flow;

/// Events beyond this many between two ticks are only counted.
const MOST_EVENTS: usize = 256;

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident $field:ident,)*) => {
        /// Why a packet was dropped.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {$($(#[$doc])* $variant,)*}

        /// How many packets were dropped, for each [`Reason`].
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct Dropped {$($(#[$doc])* pub $field: u64,)*}

        impl Dropped {
            /// Counts packets.
            pub fn add(&mut self, reason: Reason, packets: u64) {
                match reason {$(Reason::$variant => self.$field += packets,)*}
            }
        }
    };
}

reasons! {
    /// Not a datagram of the tunnel, or not an IP packet.
    Malformed malformed,
    /// Not made with the keys of a session or a handshake.
    Forged forged,
    /// Seen before, or too old to tell.
    Replayed replayed,
    /// A handshake from a key that the server does not know.
    UnknownKey unknown_key,
    /// There is no session with the peer that it is for.
    NoSession no_session,
    /// From an address that is not its client's, or for one that is no client's.
    WrongAddress wrong_address,
    /// A fragment whose packet never became whole.
    Fragment fragment,
    /// By a firewall.
    Firewall firewall,
    /// By a rule of IDPS or DDoS, or in a connection that one has stopped.
    Intrusion intrusion,
    /// A TCP segment that IDPS could not put in its place.
    Unordered unordered,
    /// By DDoS's rate limit.
    Flood flood,
}

/// What an end has done since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// IP packets that went into the tunnel.
    pub sent: u64,
    /// IP packets that came out of it.
    pub received: u64,
    /// Sessions that the peer has confirmed.
    pub handshakes: u64,
    /// Matches of rules.
    pub alerts: u64,
    /// TLS connections whose plaintext IDPS did not see, although keys are forwarded.
    pub uninspected: u64,
    /// Events that came too fast to be logged.
    pub unlogged: u64,
    /// Packets that went nowhere.
    pub dropped: Dropped,
}

impl Counters {
    /// Counts a packet if it was dropped.
    pub fn count(&mut self, outcome: Result<(), Reason>) {
        if let Err(reason) = outcome {
            self.dropped.add(reason, 1);
        }
    }
}

/// A line for the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Event {
    Connected,
    /// Handshakes get no answer.
    Silent,
    /// The server's reason.
    Refused(String),
    Alert {
        sid: u32,
        message: String,
        source: SocketAddr,
        destination: SocketAddr,
        dropped: bool,
    },
    /// A TLS connection whose plaintext IDPS does not see, although keys are forwarded.
    Uninspected {
        local: SocketAddr,
        remote: SocketAddr,
        reason: String,
    },
}

/// Counters, and the events since the last tick.
#[derive(Default)]
pub(crate) struct Report {
    pub counters: Counters,
    pub events: Vec<Event>,
}

impl Report {
    pub fn log(&mut self, event: impl FnOnce() -> Event) {
        match self.events.len() {
            MOST_EVENTS => self.counters.unlogged += 1,
            _ => self.events.push(event()),
        }
    }

    pub fn uninspected(&mut self, Flow { local, remote, .. }: Flow, reason: impl fmt::Display) {
        self.counters.uninspected += 1;
        self.log(|| Event::Uninspected { local, remote, reason: reason.to_string() });
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connected => f.write_str("connected"),
            Self::Silent => f.write_str(
                "the server does not answer; check its address and key, and that it lists this client's key",
            ),
            Self::Refused(reason) => write!(f, "the server refuses this client: {}", reason.escape_debug()),
            Self::Alert { sid, message, source, destination, dropped } => {
                let action = if *dropped { "drop" } else { "alert" };
                write!(f, "{action} sid {sid} {source} -> {destination} {message:?}")
            }
            Self::Uninspected { local, remote, reason } => {
                write!(f, "TLS not inspected {local} <-> {remote}: {}", reason.escape_debug())
            }
        }
    }
}
