//! Shows the chain whole packets, and carries out what it decides.

use alloc::borrow::ToOwned;
use alloc::vec::Vec;
use core::net::IpAddr;

use tls::{Entry, Keys};

use crate::fragments::{self, Fragments};
use crate::functions::Chain;
use crate::link::Millis;
use crate::packet::{Direction, Packet, headers, set_remote};
use crate::report::{Reason, Report};

const MOST_TLS_SESSIONS: usize = 1 << 13;

pub struct Middlebox {
    pub chain: Chain,
    keys: Option<Keys>,
    fragments: Fragments,
    /// A packet with a new address.
    rewritten: Vec<u8>,
}

impl Middlebox {
    pub fn new(chain: Chain, has_key_log: bool) -> Self {
        Self {
            chain,
            keys: has_key_log.then(|| Keys::new(MOST_TLS_SESSIONS)),
            fragments: Fragments::default(),
            rewritten: Vec::new(),
        }
    }

    pub fn learn(&mut self, secrets: Vec<Entry>) {
        if let Some(keys) = &mut self.keys {
            secrets.into_iter().for_each(|secret| keys.insert(secret));
        }
    }

    pub fn tick(&mut self, now: Millis, report: &mut Report) {
        self.fragments.expire(now, &mut report.counters.dropped);
    }

    /// Hands on what is to pass, and returns how many packets that was: none for a fragment that has to wait, and
    /// several for the one that makes its packet whole.
    pub fn pass(
        &mut self,
        now: Millis,
        direction: Direction,
        bytes: &[u8],
        report: &mut Report,
        mut hand_on: impl FnMut(&[u8]) -> Result<(), Reason>,
    ) -> Result<u64, Reason> {
        let ip = headers(bytes)?;
        if self.chain.is_idle() {
            return hand_on(bytes).map(|()| 1);
        }
        if !ip.is_fragmenting_payload() {
            let is_rewritten = self.judge(now, bytes, Packet::parse(direction, ip)?, report)?.is_some();
            return hand_on(if is_rewritten { &self.rewritten } else { bytes }).map(|()| 1);
        }
        let Some(mut pieces) = self.fragments.add(now, direction, &ip, bytes, &mut report.counters.dropped)? else {
            return Ok(0);
        };
        let count = pieces.len() as u64;
        let new_remote = fragments::join(&pieces)
            .and_then(|whole| self.judge(now, &whole, Packet::parse(direction, headers(&whole)?)?, report))
            .inspect_err(|reason| report.counters.dropped.add(*reason, count - 1))?;
        if let Some(remote) = new_remote {
            let payload = &self.rewritten[self.rewritten.len() - pieces[pieces.len() - 1].end()..];
            for piece in &mut pieces {
                let share = &payload[piece.offset..piece.end()];
                piece.bytes[piece.headers..].copy_from_slice(share);
                set_remote(&mut piece.bytes, direction, remote, None);
            }
        }
        pieces.iter().try_for_each(|piece| hand_on(&piece.bytes)).map(|()| count)
    }

    /// If the chain changes the remote address, returns it and leaves the packet in `rewritten`.
    fn judge(
        &mut self,
        now: Millis,
        bytes: &[u8],
        mut packet: Packet<'_>,
        report: &mut Report,
    ) -> Result<Option<IpAddr>, Reason> {
        self.chain.judge(now, &mut packet, self.keys.as_ref(), report)?;
        Ok(packet.new_remote().inspect(|remote| {
            bytes.clone_into(&mut self.rewritten);
            set_remote(&mut self.rewritten, packet.direction, *remote, packet.checksum_from_end());
        }))
    }
}
