//! Capture files. Every packet has the time 0.

use crate::Link;

/// The byte order of a capture's own headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Order {
    Little,
    Big,
}

impl Order {
    fn put(self, file: &mut Vec<u8>, words: &[u32]) {
        file.extend(
            words.iter().flat_map(|word| if self == Self::Big { word.to_be_bytes() } else { word.to_le_bytes() }),
        );
    }

    /// The word that is written as these two halves.
    fn pair(self, first: u16, second: u16) -> u32 {
        let (high, low) = if self == Self::Big { (first, second) } else { (second, first) };
        u32::from(high) << 16 | u32::from(low)
    }
}

/// A pcap file of `frames`.
pub fn pcap(order: Order, link: Link, frames: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut file = Vec::new();
    order.put(&mut file, &[0xa1b2_c3d4, order.pair(2, 4), 0, 0, 1 << 18, link.number().into()]);
    for frame in frames {
        order.put(&mut file, &[0, 0, frame.len() as u32, frame.len() as u32]);
        file.extend(frame);
    }
    file
}

/// A pcapng file of one section, whose second interface has `frames`.
pub fn pcapng(order: Order, link: Link, frames: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut file = Vec::new();
    let mut block = |kind: u32, words: &[u32], data: &[u8]| {
        let length = (12 + 4 * words.len() + data.len().next_multiple_of(4)) as u32;
        order.put(&mut file, &[&[kind, length], words].concat());
        file.extend(data);
        file.resize(file.len().next_multiple_of(4), 0);
        order.put(&mut file, &[length]);
    };
    block(0x0a0d_0d0a, &[0x1a2b_3c4d, order.pair(1, 0), u32::MAX, u32::MAX], &[]);
    for number in [147, link.number()] {
        block(1, &[order.pair(number, 0), 0], &[]);
    }
    for frame in frames {
        block(6, &[1, 0, 0, frame.len() as u32, frame.len() as u32], &frame);
    }
    file
}
