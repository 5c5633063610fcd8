//! The rate limit of DDoS: only so many identical packets pass in a second.

use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;
use core::fmt;
use core::hash::BuildHasher;
use core::num::NonZeroU32;

use foldhash::quality::FixedState;

use crate::link::Millis;
use crate::packet::Packet;
use crate::report::Reason;

const TALLIES: usize = 1 << 12;

pub struct Limiter {
    per_second: NonZeroU32,
    hasher: FixedState,
    tallies: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    identity: u64,
    second: u32,
    count: u32,
}

impl Limiter {
    pub fn new(per_second: NonZeroU32) -> Result<Self, String> {
        let seed = u64::from_le_bytes(noise_channel::random().map_err(|error| error.to_string())?);
        Ok(Self { per_second, hasher: FixedState::with_seed(seed), tallies: vec![Tally::default(); TALLIES] })
    }

    pub fn judge(&mut self, now: Millis, packet: &Packet<'_>) -> Result<(), Reason> {
        // A connection may well carry the same bytes again and again, so there the TCP header counts too.
        let content = if packet.tcp.as_ref().is_some_and(|tcp| !tcp.syn()) { packet.transport } else { packet.payload };
        let identity = self.hasher.hash_one((packet.ends().1, packet.flow.protocol, content));
        let (tally, second) = (&mut self.tallies[identity as usize % TALLIES], (now / 1000) as u32);
        if tally.second != second || tally.count == 0 {
            *tally = Tally { identity, second, count: 0 };
        }
        // Other packets wear a tally down instead of taking it (Misra and Gries): a flood keeps its tally among
        // them, and no packet is dropped for another's count.
        if tally.identity != identity {
            tally.count -= 1;
            return Ok(());
        }
        tally.count = tally.count.saturating_add(1);
        (tally.count <= self.per_second.get()).then_some(()).ok_or(Reason::Flood)
    }
}

impl fmt::Display for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "identical packets a second: {}", self.per_second)
    }
}
