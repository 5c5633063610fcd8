//! TCP segments, and the frames that carry them.

use std::net::{IpAddr, SocketAddr};

use etherparse::{PacketBuilder, TcpHeader};

/// One TCP segment.
#[derive(Clone, Debug)]
pub struct Packet {
    /// Its sender and its receiver.
    pub ends: [SocketAddr; 2],
    /// Its header.
    pub header: TcpHeader,
    /// Its data.
    pub payload: Vec<u8>,
}

/// A link layer.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Link {
    Ethernet,
    /// Ethernet with two VLAN tags.
    Vlan,
    /// BSD's loopback.
    Loopback,
    Raw,
    Cooked,
    Cooked2,
}

/// Makes one connection's segments.
pub struct Tcp {
    ends: [SocketAddr; 2],
    next: [u32; 2],
}

impl Tcp {
    /// A connection from `ends[0]` whose sequence numbers start at `first`.
    pub fn new(ends: [SocketAddr; 2], first: u32) -> Self {
        Self { ends, next: [first, first.wrapping_sub(700)] }
    }

    /// The three-way handshake.
    pub fn open(&mut self) -> Vec<Packet> {
        let syn = self.segment(0, &[], |header| (header.syn, header.ack) = (true, false));
        vec![syn, self.segment(1, &[], |header| header.syn = true), self.segment(0, &[], |_| {})]
    }

    /// Each of `writes` from its side, in segments of at most `most` bytes.
    pub fn send(&mut self, writes: &[(usize, Vec<u8>)], most: usize) -> Vec<Packet> {
        let parts = writes.iter().flat_map(|(side, bytes)| bytes.chunks(most).map(|part| (*side, part)));
        parts.map(|(side, part)| self.segment(side, part, |_| {})).collect()
    }

    /// Both FINs, and the last ACK.
    pub fn close(&mut self) -> Vec<Packet> {
        [(0, true), (1, true), (0, false)].map(|(side, fin)| self.segment(side, &[], |header| header.fin = fin)).into()
    }

    /// A whole connection.
    pub fn carry(mut self, writes: &[(usize, Vec<u8>)], most: usize) -> Vec<Packet> {
        [self.open(), self.send(writes, most), self.close()].concat()
    }

    /// The next segment of `side`, whose header `adjust` may change.
    pub fn segment(&mut self, side: usize, payload: &[u8], adjust: impl FnOnce(&mut TcpHeader)) -> Packet {
        let ends = [self.ends[side], self.ends[1 - side]];
        let mut header = TcpHeader::new(ends[0].port(), ends[1].port(), self.next[side], u16::MAX);
        (header.ack, header.acknowledgment_number) = (true, self.next[1 - side]);
        adjust(&mut header);
        self.next[side] = self.next[side].wrapping_add(payload.len() as u32 + u32::from(header.syn || header.fin));
        Packet { ends, header, payload: payload.into() }
    }
}

impl Link {
    /// All of them.
    pub const ALL: [Self; 6] = [Self::Ethernet, Self::Vlan, Self::Loopback, Self::Raw, Self::Cooked, Self::Cooked2];

    pub(crate) fn number(self) -> u16 {
        match self {
            Self::Ethernet | Self::Vlan => 1,
            Self::Loopback => 0,
            Self::Raw => 101,
            Self::Cooked => 113,
            Self::Cooked2 => 276,
        }
    }

    /// The frame that carries `packet`.
    pub fn frame(self, packet: &Packet) -> Vec<u8> {
        let (ip, protocol, family): (_, &[u8], u8) = match packet.ends.map(|end| end.ip()) {
            [IpAddr::V4(from), IpAddr::V4(to)] => (PacketBuilder::ipv4(from.octets(), to.octets(), 64), &[8, 0], 2),
            [IpAddr::V6(from), IpAddr::V6(to)] => {
                (PacketBuilder::ipv6(from.octets(), to.octets(), 64), b"\x86\xdd", 30)
            }
            _ => panic!("the ends have different IP versions"),
        };
        let mut frame = match self {
            Self::Ethernet => [&[2; 12], protocol].concat(),
            Self::Vlan => [&[2; 12][..], b"\x88\xa8\0\x05\x81\0\0\x07", protocol].concat(),
            Self::Loopback => vec![family, 0, 0, 0],
            Self::Raw => Vec::new(),
            Self::Cooked => [&[0, 0, 3, 4, 0, 6][..], &[0; 8], protocol].concat(),
            Self::Cooked2 => [protocol, &[0, 0, 0, 0, 0, 1, 3, 4, 0, 6], &[0; 8]].concat(),
        };
        ip.tcp_header(packet.header.clone()).write(&mut frame, &packet.payload).unwrap();
        // Ethernet pads short frames, and the padding is not data.
        frame.resize(frame.len().max(if self.number() == 1 { 60 } else { 0 }), 0);
        frame
    }
}
