//! Rules out most places where a content could start, several times faster than an automaton steps over them.

use alloc::vec;
use alloc::vec::Vec;

/// How many bytes the sieve looks at.
pub(crate) const WINDOW: usize = 4;

/// Tables over the first bytes of each content, with case folded. They may admit too much, and never too little.
pub(crate) struct Sieve {
    /// A bit for each pair of bytes that starts a content shorter than the window.
    short: Vec<u64>,
    /// A bit for each hash of a window that starts a longer one.
    long: Vec<u64>,
    /// By a second hash: the length of the longest such content, or 255 for `longest`.
    lengths: Vec<u8>,
    pub longest: usize,
}

impl Sieve {
    pub(crate) fn new<'a>(contents: impl ExactSizeIterator<Item = &'a [u8]>) -> Self {
        let words = contents.len().next_power_of_two().clamp(512, 16_384);
        let mut sieve = Self { short: vec![0; 1024], long: vec![0; words], lengths: vec![0; words * 16], longest: 0 };
        for content in contents {
            sieve.longest = sieve.longest.max(content.len());
            match *content {
                [a, b, c, d, ..] => {
                    let window = fold([a, b, c, d]);
                    let (bit, slot) = (sieve.bit(window), sieve.slot(window));
                    set(&mut sieve.long, bit);
                    sieve.lengths[slot] = sieve.lengths[slot].max(content.len().try_into().unwrap_or(u8::MAX));
                }
                [a, b, ..] => set(&mut sieve.short, pair(fold([a, b, 0, 0]))),
                [a] => (0..=u8::MAX).for_each(|b| set(&mut sieve.short, pair(fold([a, b, 0, 0])))),
                [] => {}
            }
        }
        sieve
    }

    /// No content that starts with `window` is longer than this.
    #[inline]
    pub(crate) fn reach(&self, window: [u8; WINDOW]) -> usize {
        let window = fold(window);
        let short = if is_set(&self.short, pair(window)) { WINDOW - 1 } else { 0 };
        if !is_set(&self.long, self.bit(window)) {
            return short;
        }
        match self.lengths[self.slot(window)] {
            u8::MAX => self.longest,
            length => short.max(length.into()),
        }
    }

    fn bit(&self, window: u32) -> usize {
        hash(window, 0x9e37_79b9_7f4a_7c15) & (self.long.len() * 64 - 1)
    }

    fn slot(&self, window: u32) -> usize {
        hash(window, 0xc2b2_ae3d_27d4_eb4f) & (self.lengths.len() - 1)
    }
}

fn fold(window: [u8; WINDOW]) -> u32 {
    u32::from_le_bytes(window) | 0x2020_2020
}

fn pair(window: u32) -> usize {
    window as usize & 0xffff
}

fn hash(window: u32, multiplier: u64) -> usize {
    (u64::from(window).wrapping_mul(multiplier) >> 40) as usize
}

fn set(bits: &mut [u64], bit: usize) {
    bits[bit / 64] |= 1 << (bit % 64);
}

fn is_set(bits: &[u64], bit: usize) -> bool {
    bits[bit / 64] >> (bit % 64) & 1 != 0
}
