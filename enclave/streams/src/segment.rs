//! The parts of a TCP packet that reassembly needs.

use core::net::{IpAddr, SocketAddr};

use etherparse::{LaxNetSlice, LaxSlicedPacket, TransportSlice};

/// One TCP segment.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    /// Its sender.
    pub source: SocketAddr,
    /// Its receiver.
    pub destination: SocketAddr,
    /// Its sequence number.
    pub sequence: u32,
    /// Its acknowledgement number, if it has the ACK flag.
    pub acknowledged: Option<u32>,
    /// The SYN flag.
    pub syn: bool,
    /// The FIN flag.
    pub fin: bool,
    /// The RST flag.
    pub rst: bool,
    /// As much of its data as was captured.
    pub payload: &'a [u8],
    /// Whether it had more data than that.
    pub is_truncated: bool,
}

impl<'a> Segment<'a> {
    /// The segment in a packet, unless that is a fragment or has no whole TCP header.
    pub fn from_sliced(packet: &LaxSlicedPacket<'a>) -> Option<Self> {
        let Some(TransportSlice::Tcp(tcp)) = &packet.transport else { return None };
        let (source, destination): (IpAddr, IpAddr) = match packet.net.as_ref()? {
            LaxNetSlice::Ipv4(ip) => (ip.header().source().into(), ip.header().destination().into()),
            LaxNetSlice::Ipv6(ip) => (ip.header().source().into(), ip.header().destination().into()),
            LaxNetSlice::Arp(_) => return None,
        };
        Some(Self {
            source: SocketAddr::new(source, tcp.source_port()),
            destination: SocketAddr::new(destination, tcp.destination_port()),
            sequence: tcp.sequence_number(),
            acknowledged: tcp.ack().then(|| tcp.acknowledgment_number()),
            syn: tcp.syn(),
            fin: tcp.fin(),
            rst: tcp.rst(),
            payload: tcp.payload(),
            is_truncated: packet.ip_payload()?.incomplete,
        })
    }

    /// The sequence number of its first byte of data.
    pub(crate) fn start(&self) -> u32 {
        self.sequence.wrapping_add(self.syn.into())
    }
}
