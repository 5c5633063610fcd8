//! Many packets in one byte string, which crosses the boundary by one copy.
//!
//! Packets lie end to end. After them come a table of runs and the table's length. A run is what UDP's segmentation
//! and receive offloads work on: packets of one size, of which the last may be shorter.

use alloc::vec::Vec;

/// Where a run comes from or goes to: [`DEVICE`], or the number of a peer.
pub type Lane = u32;
/// The TUN device.
pub const DEVICE: Lane = Lane::MAX;
/// A client's only peer.
pub const SERVER: Lane = 0;

/// A lane, a stride and a length.
type Entry = [u32; 3];
const ENTRY_BYTES: usize = size_of::<Entry>();

/// A batch that is being written. Packets are made in place: ask for [`room`](Self::room), then commit.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    used: usize,
    table: Vec<Entry>,
}

/// Packets of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run<'a> {
    /// Whose they are.
    pub lane: Lane,
    /// The size of each but the last. It is not zero.
    pub stride: usize,
    /// The packets.
    pub bytes: &'a [u8],
}

impl Batch {
    /// A batch with the capacity for all that an end makes of these two, as a rule.
    pub fn for_input(packets: &[u8], datagrams: &[u8]) -> Self {
        let count: usize = runs(packets).map(|run| run.bytes.len().div_ceil(run.stride)).sum();
        let bytes = packets.len() + count * crate::link::OVERHEAD_BYTES + datagrams.len();
        Self { bytes: Vec::with_capacity(bytes + 256), ..Self::default() }
    }

    /// The bytes of its packets.
    pub fn used(&self) -> usize {
        self.used
    }

    /// Space after the last packet.
    pub fn room(&mut self, bytes: usize) -> &mut [u8] {
        let end = self.used + bytes;
        if self.bytes.len() < end {
            self.bytes.resize(end, 0);
        }
        &mut self.bytes[self.used..end]
    }

    /// Makes a packet of the first `length` bytes of the room.
    pub fn commit(&mut self, lane: Lane, length: usize) {
        self.commit_run(lane, length, length);
    }

    /// Makes packets of the first `length` bytes of the room, one each `stride`.
    pub fn commit_run(&mut self, lane: Lane, stride: usize, length: usize) {
        assert!(self.used + length <= self.bytes.len(), "a packet is made in the room");
        self.used += length;
        let (stride, length) = (stride as u32, length as u32);
        match self.table.last_mut() {
            _ if length == 0 => {}
            Some([last_lane, last_stride, total])
                if *last_lane == lane
                    && *total % *last_stride == 0
                    && (stride == *last_stride || length <= stride.min(*last_stride)) =>
            {
                *total += length
            }
            _ => self.table.push([lane, stride.max(1), length]),
        }
    }

    /// Adds a copy of `packet`.
    pub fn push(&mut self, lane: Lane, packet: &[u8]) {
        self.room(packet.len()).copy_from_slice(packet);
        self.commit(lane, packet.len());
    }

    /// The byte string. The batch is then empty, and keeps its memory.
    pub fn take(&mut self) -> &[u8] {
        let mut table = core::mem::take(&mut self.table);
        let count = table.len() as u32;
        for word in table.drain(..).flatten().chain([count]) {
            self.room(4).copy_from_slice(&word.to_le_bytes());
            self.used += 4;
        }
        self.table = table;
        &self.bytes[..core::mem::take(&mut self.used)]
    }

    /// The byte string.
    pub fn into_bytes(mut self) -> Vec<u8> {
        let length = self.take().len();
        self.bytes.truncate(length);
        self.bytes
    }
}

impl<'a> Run<'a> {
    /// Each packet.
    pub fn packets(self) -> impl Iterator<Item = &'a [u8]> {
        self.bytes.chunks(self.stride)
    }
}

/// The runs of a byte string. The other side wrote it, so they end at the first that makes no sense.
pub fn runs(batch: &[u8]) -> impl Iterator<Item = Run<'_>> {
    let (mut packets, table) = split(batch).unwrap_or_default();
    table.as_chunks::<ENTRY_BYTES>().0.iter().map_while(move |entry| {
        let [lane, stride, length] = [0, 1, 2].map(|word| u32::from_le_bytes(entry.as_chunks().0[word]));
        let bytes = packets.split_off(..length as usize)?;
        (stride > 0).then_some(Run { lane, stride: stride as usize, bytes })
    })
}

/// The packets of a byte string, whatever their lanes.
pub fn packets(batch: &[u8]) -> impl Iterator<Item = &[u8]> {
    runs(batch).flat_map(Run::packets)
}

fn split(batch: &[u8]) -> Option<(&[u8], &[u8])> {
    let (rest, count) = batch.split_last_chunk()?;
    Some(rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*count) as usize * ENTRY_BYTES)?))
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    #[test]
    fn packets_come_back_as_they_went_in_and_in_few_runs() {
        let sent = [(0, 5), (0, 5), (0, 3), (0, 3), (0, 4), (DEVICE, 4), (DEVICE, 4)];
        let sent: Vec<_> = sent.iter().zip(0..).map(|(&(lane, length), fill)| (lane, vec![fill; length])).collect();
        let mut batch = Batch::default();
        sent.iter().for_each(|(lane, packet)| batch.push(*lane, packet));
        let bytes = batch.take();
        let received = runs(bytes).flat_map(|run| run.packets().map(move |packet| (run.lane, packet.to_vec())));
        assert_eq!(received.collect::<Vec<_>>(), sent);
        assert_eq!(runs(bytes).count(), 4);
        assert_eq!(runs(batch.take()).count(), 0);
    }

    #[test]
    fn a_run_of_smaller_packets_does_not_become_the_tail_of_another() {
        let mut batch = Batch::default();
        batch.push(0, &[1; 8]);
        batch.room(6);
        batch.commit_run(0, 3, 6);
        assert_eq!(packets(batch.take()).map(<[u8]>::len).collect::<Vec<_>>(), [8, 3, 3]);
    }

    #[test]
    fn a_table_that_lies_gives_no_packets() {
        let batch = |words: [u32; 4]| [&[7; 8], words.map(u32::to_le_bytes).as_flattened()].concat();
        assert_eq!(packets(&batch([0, 4, 8, 1])).count(), 2);
        for words in [[0, 0, 8, 1], [0, 4, 9, 1], [0, 4, 8, 2], [0, 4, 8, u32::MAX]] {
            assert_eq!(packets(&batch(words)).count(), 0);
        }
    }
}
