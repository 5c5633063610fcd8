//! Rules out most places where a content could start, many times faster than an automaton steps over them.

use alloc::vec;
use alloc::vec::Vec;

/// How many bytes the sieve looks at.
const WINDOW: usize = 8;
/// A content goes by its first 2, 4 or 8 bytes: as many as it has.
const PREFIXES: [u64; 3] = [0xffff, 0xffff_ffff, u64::MAX];

/// Tables over the first bytes of each content, with case folded. They may admit too much, and never too little.
pub(crate) struct Sieve {
    /// The prefixes that some content goes by.
    prefixes: Vec<u64>,
    /// A bit for each hash of a prefix.
    bits: Vec<u64>,
    /// By a second hash: the length of the longest content with such a prefix, or 255 for `longest`.
    lengths: Vec<u8>,
    longest: usize,
}

impl Sieve {
    pub(crate) fn new<'a>(contents: impl ExactSizeIterator<Item = &'a [u8]>) -> Self {
        let words = (2 * contents.len()).next_power_of_two().clamp(512, 16_384);
        let mut sieve = Self { prefixes: Vec::new(), bits: vec![0; words], lengths: vec![0; words * 16], longest: 0 };
        for content in contents {
            let mut window = [0; WINDOW];
            window.iter_mut().zip(content).for_each(|(place, &byte)| *place = byte);
            // A single byte goes by each pair that it starts.
            for second in if content.len() == 1 { 0..=u8::MAX } else { window[1]..=window[1] } {
                window[1] = second;
                sieve.add(window, content.len());
            }
        }
        sieve
    }

    fn add(&mut self, window: [u8; WINDOW], length: usize) {
        let prefix = PREFIXES[length.clamp(2, WINDOW).ilog2() as usize - 1];
        if !self.prefixes.contains(&prefix) {
            self.prefixes.push(prefix);
        }
        let key = fold(window) & prefix;
        let (bit, slot) = (self.bit(key), self.slot(key));
        self.bits[bit / 64] |= 1 << (bit % 64);
        self.lengths[slot] = self.lengths[slot].max(length.try_into().unwrap_or(u8::MAX));
        self.longest = self.longest.max(length);
    }

    /// No content that starts where `bytes` does is longer than this, whatever follows them.
    pub(crate) fn reach(&self, bytes: &[u8]) -> usize {
        let Some(&window) = bytes.first_chunk() else { return self.longest };
        let keys = self.prefixes.iter().map(|prefix| fold(window) & prefix).filter(|&key| self.admits(key));
        match keys.map(|key| self.lengths[self.slot(key)]).max().unwrap_or(0) {
            u8::MAX => self.longest,
            length => length.into(),
        }
    }

    /// At how many of the first places in `bytes` no content starts. That is never all of them.
    pub(crate) fn clear_places(&self, bytes: &[u8]) -> usize {
        // With their number fixed, the loop over the prefixes is unrolled.
        match self.prefixes[..] {
            [only] => self.count_clear([only], bytes),
            [first, second] => self.count_clear([first, second], bytes),
            _ => self.count_clear(PREFIXES, bytes),
        }
    }

    #[inline(never)]
    fn count_clear<const N: usize>(&self, prefixes: [u64; N], bytes: &[u8]) -> usize {
        let may_start = |&window: &[u8; WINDOW]| {
            prefixes.iter().any(|prefix| self.admits(fold(window) & prefix)) && self.reach(&window) > 0
        };
        let first = bytes.windows(WINDOW).position(|window| window.first_chunk().is_some_and(may_start));
        first.unwrap_or(bytes.len().saturating_sub(WINDOW - 1))
    }

    fn admits(&self, key: u64) -> bool {
        let bit = self.bit(key);
        self.bits[bit / 64] >> (bit % 64) & 1 != 0
    }

    fn bit(&self, key: u64) -> usize {
        hash(key, 0x9e37_79b9_7f4a_7c15, self.bits.len() * 64)
    }

    fn slot(&self, key: u64) -> usize {
        hash(key, 0xc2b2_ae3d_27d4_eb4f, self.lengths.len())
    }
}

fn fold(window: [u8; WINDOW]) -> u64 {
    u64::from_le_bytes(window) | 0x2020_2020_2020_2020
}

/// A number below `range`, which is a power of two. Only a product's top bits depend on all of the key.
fn hash(key: u64, multiplier: u64, range: usize) -> usize {
    (key.wrapping_mul(multiplier) >> (u64::BITS - range.trailing_zeros())) as usize
}
