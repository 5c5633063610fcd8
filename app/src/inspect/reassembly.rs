//! The host's share of the work: from a capture's bytes to batches of in-order ciphertext.

use std::collections::BTreeMap;
use std::io::{Cursor, ErrorKind, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use inspect_enclave::MOST_FLOWS;
use streams::{Limits, Streams};

use super::batch::{Batch, Batcher};
use super::capture::{Format, Frame, MOST_BLOCK_BYTES};
use super::link::{self, Unreadable};

const LIMITS: Limits = Limits { flows: MOST_FLOWS, held_per_side: 16 << 20, held: 32 << 20 };
const READ_BYTES: usize = 256 * 1024;
/// How long a batch of live traffic may wait to fill.
const PATIENCE: Duration = Duration::from_millis(50);

/// Where a capture's bytes come from.
pub trait Source: Read {
    /// Waits until a read would not block, and returns whether that is so. It gives up at `deadline`.
    fn is_ready_by(&mut self, _deadline: Instant) -> bool {
        true
    }

    /// Whether it was told to end while bytes still came, so that part of a packet at its end is no damage.
    fn is_stopped(&self) -> bool {
        false
    }
}

impl Source for &[u8] {}
impl<T: AsRef<[u8]>> Source for Cursor<T> {}

/// Reads `source` to its end, or until `deliver` returns false. A batch has about `batch_bytes`.
///
/// Returns what could not be read. Even after damage, every flow that was opened is closed.
pub fn reassemble(
    source: &mut dyn Source,
    batch_bytes: usize,
    deliver: &mut dyn FnMut(Batch) -> bool,
) -> Vec<anyhow::Error> {
    let batcher = Batcher::new(batch_bytes, deliver);
    let mut host = Reassembly { streams: Streams::new(LIMITS), batcher, unreadable: BTreeMap::new() };
    let damage = host.read(source).err();
    host.batcher.is_cut_off = damage.is_some();
    host.streams.finish(&mut host.batcher);
    host.batcher.flush();
    let skipped = host.unreadable.iter().map(|(cause, count)| anyhow!("{count} packets were not inspected: {cause}"));
    skipped.chain(damage).collect()
}

struct Reassembly<'a> {
    streams: Streams<u32>,
    batcher: Batcher<'a>,
    unreadable: BTreeMap<Unreadable, u64>,
}

impl Reassembly<'_> {
    fn read(&mut self, source: &mut dyn Source) -> Result<()> {
        let (mut format, mut buffer) = (Format::default(), vec![0; READ_BYTES]);
        // `buffer[..filled]` is what the capture has from `offset` on.
        let (mut filled, mut offset) = (0, 0);
        while !self.batcher.is_unwanted {
            if self.batcher.began().is_some_and(|began| !source.is_ready_by(began + PATIENCE)) {
                self.batcher.flush();
            }
            match source.read(&mut buffer[filled..]) {
                Ok(0) if source.is_stopped() => break,
                Ok(0) if filled > 0 => bail!("it is cut off within the packet or block at byte {offset}"),
                Ok(0) if offset == 0 => bail!("it is empty"),
                Ok(0) => break,
                Ok(length) => filled += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.into()),
            }
            let (mut rest, mut outcome) = (&buffer[..filled], Ok(true));
            while let Ok(true) = outcome {
                outcome = format.take_block(&mut rest, &mut |frame| self.take_frame(&frame));
            }
            let taken = filled - rest.len();
            offset += taken as u64;
            outcome.with_context(|| format!("at byte {offset}"))?;
            buffer.copy_within(taken..filled, 0);
            filled -= taken;
            if filled == buffer.len() {
                ensure!(filled < MOST_BLOCK_BYTES, "at byte {offset}: a block is damaged, or over {filled} bytes long");
                buffer.resize(2 * filled, 0);
            }
        }
        Ok(())
    }

    fn take_frame(&mut self, frame: &Frame) {
        match link::segment(frame) {
            Ok(Some(segment)) => self.streams.push(&segment, frame.seconds, &mut self.batcher),
            Ok(None) => {}
            Err(cause) => *self.unreadable.entry(cause).or_default() += 1,
        }
    }
}
