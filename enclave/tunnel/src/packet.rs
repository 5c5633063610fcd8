//! What the functions know of an IP packet, and the one change that they make to it.

use core::net::{IpAddr, SocketAddr};

use etherparse::checksum::Sum16BitWords;
use etherparse::{IpNumber, IpSlice, TcpSlice, UdpSlice};
use rules::Protocol;

use crate::report::Reason;

/// Which way a packet goes, as the client sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// To the server.
    Out,
    /// From it.
    In,
}

/// The same for both directions of a conversation. Protocols other than TCP and UDP have port 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Flow {
    pub protocol: IpNumber,
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

/// A packet that is no fragment.
pub(crate) struct Packet<'a> {
    pub direction: Direction,
    /// A function may change the remote address. The packet is rewritten after the last function.
    pub flow: Flow,
    pub tcp: Option<TcpSlice<'a>>,
    /// What follows the IP headers.
    pub transport: &'a [u8],
    /// What follows the transport's header.
    pub payload: &'a [u8],
    ip: IpSlice<'a>,
}

impl Direction {
    /// Turns a source and a destination into the local and the remote end, and back.
    pub(crate) fn orient<T>(self, first: T, second: T) -> (T, T) {
        match self {
            Self::Out => (first, second),
            Self::In => (second, first),
        }
    }
}

impl Flow {
    /// Its protocol, as rules name it.
    pub fn named_protocol(&self) -> Protocol {
        match self.protocol {
            IpNumber::TCP => Protocol::Tcp,
            IpNumber::UDP => Protocol::Udp,
            IpNumber::ICMP | IpNumber::IPV6_ICMP => Protocol::Icmp,
            _ => Protocol::Ip,
        }
    }
}

/// The IP headers. Bytes after the packet's stated end would pass unseen, so there may be none.
pub fn headers(bytes: &[u8]) -> Result<IpSlice<'_>, Reason> {
    let ip = IpSlice::from_slice(bytes).map_err(|_| Reason::Malformed)?;
    (ip.payload().payload.as_ptr_range().end == bytes.as_ptr_range().end).then_some(ip).ok_or(Reason::Malformed)
}

impl<'a> Packet<'a> {
    pub fn parse(direction: Direction, ip: IpSlice<'a>) -> Result<Self, Reason> {
        let (protocol, transport) = (ip.payload_ip_number(), ip.payload().payload);
        let (mut tcp, mut ports) = (None, (0, 0));
        let payload = match protocol {
            _ if ip.is_fragmenting_payload() => None,
            IpNumber::TCP => TcpSlice::from_slice(transport).ok().map(|segment| {
                ports = (segment.source_port(), segment.destination_port());
                tcp.insert(segment).payload()
            }),
            IpNumber::UDP => UdpSlice::from_slice(transport).ok().map(|datagram| {
                ports = (datagram.source_port(), datagram.destination_port());
                &transport[8..]
            }),
            IpNumber::ICMP | IpNumber::IPV6_ICMP => transport.get(8..),
            _ => Some(transport),
        };
        let (local, remote) =
            direction.orient((ip.source_addr(), ports.0).into(), (ip.destination_addr(), ports.1).into());
        let flow = Flow { protocol, local, remote };
        Ok(Self { direction, flow, tcp, transport, payload: payload.ok_or(Reason::Malformed)?, ip })
    }

    /// The source and the destination.
    pub fn ends(&self) -> (SocketAddr, SocketAddr) {
        self.direction.orient(self.flow.local, self.flow.remote)
    }

    /// The remote address, if a function has changed it.
    pub fn new_remote(&self) -> Option<IpAddr> {
        let (_, written) = self.direction.orient(self.ip.source_addr(), self.ip.destination_addr());
        Some(self.flow.remote.ip()).filter(|remote| *remote != written)
    }

    /// Whether the receiver would take this TCP segment.
    pub fn has_true_checksum(&self) -> bool {
        let sum = Sum16BitWords::new().add_2bytes([0, self.flow.protocol.0]);
        let sum = sum.add_2bytes((self.transport.len() as u16).to_be_bytes());
        let sum =
            [self.ip.source_addr(), self.ip.destination_addr()].into_iter().fold(sum, |sum, address| match address {
                IpAddr::V4(address) => sum.add_slice(&address.octets()),
                IpAddr::V6(address) => sum.add_slice(&address.octets()),
            });
        sum.add_slice(self.transport).ones_complement() == 0
    }

    /// Where the transport has a checksum that covers the addresses, counted from the packet's end.
    pub fn checksum_from_end(&self) -> Option<usize> {
        let offset = match self.flow.protocol {
            IpNumber::TCP => 16,
            // Zero says that the sender made none.
            IpNumber::UDP if self.transport[6..8] != [0, 0] => 6,
            IpNumber::IPV6_ICMP => 2,
            _ => return None,
        };
        Some(self.transport.len() - offset)
    }
}

/// Writes the remote address, which is of the packet's IP version, and mends the checksums (RFC 1624).
pub(crate) fn set_remote(bytes: &mut [u8], direction: Direction, remote: IpAddr, checksum_from_end: Option<usize>) {
    let (new, source_at, header_checksum): (&[u8], _, _) = match remote {
        IpAddr::V4(address) => (&address.octets(), 12, Some(10)),
        IpAddr::V6(address) => (&address.octets(), 8, None),
    };
    let (_, at) = direction.orient(source_at, source_at + new.len());
    let without_old = Sum16BitWords::new().add_slice(&bytes[at..at + new.len()]).ones_complement();
    bytes[at..at + new.len()].copy_from_slice(new);
    for at in [header_checksum, checksum_from_end.map(|back| bytes.len() - back)].into_iter().flatten() {
        let sum = Sum16BitWords::new().add_2bytes([!bytes[at], !bytes[at + 1]]).add_2bytes(without_old.to_ne_bytes());
        bytes[at..at + 2].copy_from_slice(&sum.add_slice(new).to_ones_complement_with_no_zero().to_ne_bytes());
    }
}
