//! Turns bytes into choices.

use enclave_calls_core::boundary::layout::{INLINE_WORDS, WINDOW_WORDS};

use crate::MESSAGE_LIMIT;

/// Choices, read off the front of some bytes. Once those run out, every choice is the first.
pub struct Script(std::vec::IntoIter<u8>);

impl Script {
    /// Starts at the front.
    pub fn new(bytes: &[u8]) -> Self {
        Self(Vec::from(bytes).into_iter())
    }

    /// Whether the bytes have run out.
    pub fn is_over(&self) -> bool {
        self.0.len() == 0
    }

    /// Any byte.
    pub fn byte(&mut self) -> u8 {
        self.0.next().unwrap_or(0)
    }

    /// A number below `count`, which is at most 256.
    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.byte()) % count
    }

    /// True about once in `times`.
    pub fn once_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    /// One of `options`.
    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// Up to `most` bytes.
    pub fn bytes(&mut self, most: usize) -> Vec<u8> {
        let count = self.below(most + 1);
        self.0.by_ref().take(count).collect()
    }

    /// A size: mostly small, and else close to a threshold.
    pub fn size(&mut self) -> usize {
        let threshold = match self.below(16) {
            0..=10 => self.pick(&[0, INLINE_WORDS * 8, 96, 192, 256, 2048]),
            _ => self.pick(&[8192, 20_000, WINDOW_WORDS * 8, WINDOW_WORDS * 16, MESSAGE_LIMIT]),
        };
        (threshold + self.below(25)).saturating_sub(12)
    }

    /// What to write over a word that holds `old`.
    pub fn word(&mut self, old: u64) -> u64 {
        match self.below(6) {
            0 => self.below(4) as u64,
            1 => old ^ 1 << self.below(64),
            2 => old.wrapping_add(self.pick(&[1, 8, -1, -8, WINDOW_WORDS as i64 * 8]) as u64),
            3 => self.size() as u64,
            4 => self.pick(&[u64::MAX, u64::MAX - 7, 1 << 63, 1 << 32, u32::MAX.into(), 1 << 30]),
            _ => u64::from_le_bytes(std::array::from_fn(|_| self.byte())),
        }
    }
}
