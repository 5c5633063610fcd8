//! The frames of a pcap or pcapng file, from bytes that arrive in pieces of any size.

use anyhow::{Context, Result, bail, ensure};
use pcap_parser::nom::Err::Incomplete;
use pcap_parser::pcapng::{Block, parse_block_be, parse_block_le};
use pcap_parser::{Linktype, PcapError, parse_pcap_frame, parse_pcap_frame_be, parse_pcap_header};

/// The largest frame or block. libpcap refuses larger ones too.
pub const MOST_BLOCK_BYTES: usize = 16 << 20;
const SECTION_MAGIC: &[u8] = b"\n\r\r\n";
const MOST_INTERFACES: usize = 65_536;
/// pcapng's first kind of packet block, which no current tool writes.
const OBSOLETE_PACKET: u32 = 2;

/// One captured packet.
pub struct Frame<'a> {
    pub link: Linktype,
    pub seconds: u64,
    pub bytes: &'a [u8],
}

/// What has been learnt from a capture's headers.
#[derive(Default)]
pub enum Format {
    #[default]
    Unknown,
    Pcap {
        is_big_endian: bool,
        link: Linktype,
    },
    Pcapng {
        is_big_endian: bool,
        /// The link and the clock's ticks a second, for each interface of this section.
        interfaces: Vec<(Linktype, u64)>,
        seconds: u64,
    },
}

type Parsed<'a, T> = pcap_parser::nom::IResult<&'a [u8], T, PcapError<&'a [u8]>>;

impl Format {
    /// Takes a block from the front of `bytes` and visits its frame, if it has one. Returns whether one was whole.
    pub fn take_block(&mut self, bytes: &mut &[u8], visit: &mut impl FnMut(Frame)) -> Result<bool> {
        match self {
            Self::Unknown if bytes.starts_with(SECTION_MAGIC) => {
                *self = Self::Pcapng { is_big_endian: false, interfaces: Vec::new(), seconds: 0 };
            }
            Self::Unknown => {
                let cause = "it is neither pcap nor pcapng; if it is compressed, unpack it or pipe it in";
                let Some(header) = advance(parse_pcap_header(bytes), bytes).ok().context(cause)? else {
                    return Ok(false);
                };
                ensure!(!header.is_modified_format(), "it is modified pcap; convert it with `editcap -F pcap`");
                // The upper bits describe the frame check sequence.
                *self = Self::Pcap { is_big_endian: header.is_bigendian(), link: Linktype(header.network.0 & 0xffff) };
            }
            Self::Pcap { is_big_endian, link } => {
                let parsed = if *is_big_endian { parse_pcap_frame_be(bytes) } else { parse_pcap_frame(bytes) };
                let Some(frame) = advance(parsed, bytes)? else { return Ok(false) };
                visit(Frame { link: *link, seconds: frame.ts_sec.into(), bytes: frame.data });
            }
            Self::Pcapng { is_big_endian, interfaces, seconds } => {
                let parsed = if *is_big_endian { parse_block_be(bytes) } else { parse_block_le(bytes) };
                let Some(block) = advance(parsed, bytes)? else { return Ok(false) };
                let interface = |id: u32| interfaces.get(id as usize).context("a packet names an unknown interface");
                let (link, data, length) = match block {
                    Block::EnhancedPacket(packet) => {
                        let &(link, ticks) = interface(packet.if_id)?;
                        *seconds = (u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low)) / ticks;
                        (link, packet.data, packet.caplen)
                    }
                    Block::SimplePacket(packet) => (interface(0)?.0, packet.data, packet.origlen),
                    Block::SectionHeader(section) => {
                        (*is_big_endian, *interfaces) = (section.big_endian(), Vec::new());
                        return Ok(true);
                    }
                    Block::InterfaceDescription(new) => {
                        ensure!(interfaces.len() < MOST_INTERFACES, "it has over {MOST_INTERFACES} interfaces");
                        interfaces.push((new.linktype, new.ts_resolution().unwrap_or(u64::MAX).max(1)));
                        return Ok(true);
                    }
                    Block::Unknown(other)
                        if [OBSOLETE_PACKET, OBSOLETE_PACKET.swap_bytes()].contains(&other.block_type) =>
                    {
                        bail!("it has obsolete packet blocks; convert it with `editcap`")
                    }
                    _ => return Ok(true),
                };
                visit(Frame { link, seconds: *seconds, bytes: &data[..data.len().min(length as usize)] });
            }
        }
        Ok(true)
    }
}

/// Moves `bytes` past what was parsed. Gives `None` if more bytes are needed.
fn advance<'a, T>(parsed: Parsed<'a, T>, bytes: &mut &'a [u8]) -> Result<Option<T>> {
    match parsed {
        Ok((rest, value)) => {
            *bytes = rest;
            Ok(Some(value))
        }
        Err(Incomplete(_)) => Ok(None),
        Err(_) => bail!("a block is damaged"),
    }
}
