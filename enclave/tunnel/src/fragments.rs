//! Holds IP fragments until their packet is whole, so that no function can be passed by splitting a packet.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::net::IpAddr;

use etherparse::{IpNumber, IpSlice, Ipv6FragmentHeaderSlice, Ipv6Header};

use crate::link::Millis;
use crate::packet::Direction;
use crate::report::{Dropped, Reason};

const MOST_PACKETS: usize = 64;
/// Enough for the largest packet at an MTU of 160.
const MOST_PIECES: usize = 512;
/// As long as Linux waits.
const PATIENCE: Millis = 30_000;

/// The direction, the addresses, the protocol and the identification.
type Key = (Direction, IpAddr, IpAddr, u8, u32);

#[derive(Default)]
pub struct Fragments {
    waiting: BTreeMap<Key, (Millis, Vec<Piece>)>,
}

/// A fragment.
pub struct Piece {
    pub bytes: Vec<u8>,
    /// The bytes of its headers.
    pub headers: usize,
    /// Where its payload lies in the packet's.
    pub offset: usize,
    is_last: bool,
}

impl Piece {
    fn parse(direction: Direction, ip: &IpSlice<'_>, bytes: &[u8]) -> Option<(Key, Self)> {
        let (headers, offset, more, protocol, id) = match ip {
            IpSlice::Ipv4(ip) => {
                let header = ip.header();
                let id = header.identification().into();
                (header.slice().len(), header.fragments_offset(), header.more_fragments(), header.protocol(), id)
            }
            IpSlice::Ipv6(ip) if ip.header().next_header() == IpNumber::IPV6_FRAGMENTATION_HEADER => {
                let header = Ipv6FragmentHeaderSlice::from_slice(&bytes[Ipv6Header::LEN..]).ok()?;
                let headers = Ipv6Header::LEN + header.slice().len();
                let id = header.identification();
                (headers, header.fragment_offset(), header.more_fragments(), header.next_header(), id)
            }
            IpSlice::Ipv6(_) => return None,
        };
        let piece = Self { bytes: bytes.into(), headers, offset: offset.byte_offset().into(), is_last: !more };
        let key = (direction, ip.source_addr(), ip.destination_addr(), protocol.0, id);
        (piece.offset < piece.end() && piece.end() <= u16::MAX.into()).then_some((key, piece))
    }

    pub fn end(&self) -> usize {
        self.offset + self.bytes.len() - self.headers
    }

    fn precedes(&self, other: &Self) -> bool {
        !self.is_last && self.end() <= other.offset
    }
}

impl Fragments {
    /// Keeps a fragment. If it was the last to come, returns all of its packet's, in order.
    pub fn add(
        &mut self,
        now: Millis,
        direction: Direction,
        ip: &IpSlice<'_>,
        bytes: &[u8],
        dropped: &mut Dropped,
    ) -> Result<Option<Vec<Piece>>, Reason> {
        let (key, piece) = Piece::parse(direction, ip, bytes).ok_or(Reason::Malformed)?;
        if self.waiting.len() == MOST_PACKETS && !self.waiting.contains_key(&key) {
            let oldest = self.waiting.iter().min_by_key(|(_, (since, _))| since).map(|(key, _)| *key);
            self.discard(dropped, |key, _| Some(*key) == oldest);
        }
        let (_, pieces) = self.waiting.entry(key).or_insert((now, Vec::new()));
        let at = pieces.partition_point(|other| other.precedes(&piece));
        // Receivers differ on which of two overlapping fragments counts, so they never get both.
        if pieces.len() == MOST_PIECES || pieces.get(at).is_some_and(|next| !piece.precedes(next)) {
            return Err(Reason::Fragment);
        }
        pieces.insert(at, piece);
        let has_no_gap = pieces.iter().try_fold(0, |end, piece| (piece.offset == end).then(|| piece.end())).is_some();
        let is_whole = has_no_gap && pieces.last().is_some_and(|piece| piece.is_last);
        Ok(is_whole.then(|| self.waiting.remove(&key)).flatten().map(|(_, pieces)| pieces))
    }

    pub fn expire(&mut self, now: Millis, dropped: &mut Dropped) {
        self.discard(dropped, |_, since| now.saturating_sub(since) > PATIENCE);
    }

    fn discard(&mut self, dropped: &mut Dropped, is_lost: impl Fn(&Key, Millis) -> bool) {
        for (_, (_, pieces)) in self.waiting.extract_if(.., |key, (since, _)| is_lost(key, *since)) {
            dropped.add(Reason::Fragment, pieces.len() as u64);
        }
    }
}

/// The packet that `pieces` are of, but for the checksum of its IPv4 header.
pub fn join(pieces: &[Piece]) -> Result<Vec<u8>, Reason> {
    let first = &pieces[0].bytes;
    let is_v4 = first[0] >> 4 == 4;
    let mut whole = first[..if is_v4 { pieces[0].headers } else { Ipv6Header::LEN }].to_vec();
    pieces.iter().for_each(|piece| whole.extend_from_slice(&piece.bytes[piece.headers..]));
    let (length_at, length) = if is_v4 {
        whole[6..8].fill(0);
        (2, whole.len())
    } else {
        whole[6] = first[Ipv6Header::LEN];
        (4, whole.len() - Ipv6Header::LEN)
    };
    let length = u16::try_from(length).map_err(|_| Reason::Malformed)?;
    whole[length_at..length_at + 2].copy_from_slice(&length.to_be_bytes());
    Ok(whole)
}
