//! IP packets, with their checksums made by `etherparse`.

use std::net::{IpAddr, SocketAddr};

use etherparse::{
    IpFragOffset, IpHeaders, IpNumber, Ipv4HeaderSlice, Ipv6FragmentHeader, Ipv6HeaderSlice, PacketBuilder,
    PacketBuilderStep, TcpHeader,
};

fn ip(from: &str, to: &str) -> (PacketBuilderStep<IpHeaders>, u16, u16) {
    let [from, to] = [from, to].map(|end| end.parse::<SocketAddr>().unwrap());
    let builder = match (from.ip(), to.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => PacketBuilder::ipv4(from.octets(), to.octets(), 64),
        (IpAddr::V6(from), IpAddr::V6(to)) => PacketBuilder::ipv6(from.octets(), to.octets(), 64),
        _ => panic!("two IP versions"),
    };
    (builder, from.port(), to.port())
}

pub fn udp(from: &str, to: &str, payload: &[u8]) -> Vec<u8> {
    let ((builder, from, to), mut packet) = (ip(from, to), Vec::new());
    builder.udp(from, to).write(&mut packet, payload).unwrap();
    packet
}

/// A SYN if nothing is `acknowledged`.
pub fn tcp(from: &str, to: &str, sequence: u32, acknowledged: Option<u32>, payload: &[u8]) -> Vec<u8> {
    let ((builder, from, to), mut packet) = (ip(from, to), Vec::new());
    let mut header = TcpHeader::new(from, to, sequence, 1000);
    (header.syn, header.ack) = (acknowledged.is_none(), acknowledged.is_some());
    header.acknowledgment_number = acknowledged.unwrap_or(0);
    builder.tcp_header(header).write(&mut packet, payload).unwrap();
    packet
}

/// The fragments of a UDP packet, with `size` bytes of it each.
pub fn fragments(packet: &[u8], size: usize) -> Vec<Vec<u8>> {
    let v4 = Ipv4HeaderSlice::from_slice(packet).ok();
    let payload = &packet[if v4.is_some() { 20 } else { 40 }..];
    let fragment = |(index, share): (usize, &[u8])| {
        let offset = IpFragOffset::try_new((index * size / 8) as u16).unwrap();
        let more = (index + 1) * size < payload.len();
        if let Some(mut header) = v4.map(|header| header.to_header()) {
            (header.dont_fragment, header.more_fragments, header.fragment_offset) = (false, more, offset);
            header.set_payload_len(share.len()).unwrap();
            header.header_checksum = header.calc_header_checksum();
            return [&header.to_bytes(), share].concat();
        }
        let mut header = Ipv6HeaderSlice::from_slice(packet).unwrap().to_header();
        (header.next_header, header.payload_length) = (IpNumber::IPV6_FRAGMENTATION_HEADER, share.len() as u16 + 8);
        [&header.to_bytes()[..], &Ipv6FragmentHeader::new(IpNumber::UDP, offset, more, 1).to_bytes(), share].concat()
    };
    payload.chunks(size).enumerate().map(fragment).collect()
}
