//! Finds the TCP segment in a frame.

use std::fmt;

use etherparse::{EtherType, IpNumber, LaxSlicedPacket};
use pcap_parser::Linktype;
use streams::Segment;

use super::capture::Frame;

/// Why a frame that may hold TCP could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unreadable {
    /// It has this link type.
    Link(u16),
    /// It is an IP fragment of a segment.
    Fragment,
    /// Its headers are cut short or damaged.
    Headers,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Link(link) => write!(f, "link type {link} is not Ethernet, loopback, Linux cooked or raw IP"),
            Self::Fragment => f.write_str("they are IP fragments of TCP segments"),
            Self::Headers => f.write_str("their headers are damaged or cut short; capture whole packets (-s 0)"),
        }
    }
}

/// Gives `None` for a frame of another protocol.
pub fn segment<'a>(frame: &Frame<'a>) -> Result<Option<Segment<'a>>, Unreadable> {
    let cooked = |protocol_at: usize, length| {
        let (header, rest) = frame.bytes.split_at_checked(length)?;
        let protocol = EtherType(u16::from_be_bytes([header[protocol_at], header[protocol_at + 1]]));
        Some(LaxSlicedPacket::from_ether_type(protocol, rest))
    };
    // The numbers are those of tcpdump.org's list of link types.
    let packet = match frame.link {
        Linktype::ETHERNET => LaxSlicedPacket::from_ethernet(frame.bytes).ok(),
        // The address family in front differs among systems, and the IP version says as much.
        Linktype::NULL | Linktype::LOOP => frame.bytes.get(4..).and_then(|ip| LaxSlicedPacket::from_ip(ip).ok()),
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 => LaxSlicedPacket::from_ip(frame.bytes).ok(),
        Linktype::LINUX_SLL => cooked(14, 16),
        Linktype::LINUX_SLL2 => cooked(0, 20),
        Linktype(other) => return Err(Unreadable::Link(other as u16)),
    };
    let packet = packet.ok_or(Unreadable::Headers)?;
    match (Segment::from_sliced(&packet), packet.ip_payload()) {
        (Some(segment), _) => Ok(Some(segment)),
        (None, Some(ip)) if ip.ip_number == IpNumber::TCP && ip.fragmented => Err(Unreadable::Fragment),
        (None, Some(ip)) if ip.ip_number == IpNumber::TCP => Err(Unreadable::Headers),
        (None, None) if packet.stop_err.is_some() => Err(Unreadable::Headers),
        (None, _) => Ok(None),
    }
}
