//! Bounds how much text an enclave can have the host write.

use std::time::{Duration, Instant};

/// Of escaped text.
const BYTES_PER_SECOND: usize = 256 << 10;

pub struct Rate {
    second: Instant,
    spent: usize,
}

impl Rate {
    pub fn new() -> Self {
        Self { second: Instant::now(), spent: 0 }
    }

    /// Counts `line`, and says whether it is past this second's share.
    pub fn is_over(&mut self, line: &str) -> bool {
        if self.second.elapsed() >= Duration::from_secs(1) {
            *self = Self::new();
        }
        self.spent += cost(line);
        self.spent > BYTES_PER_SECOND
    }
}

/// A line counts for more than its text, so that empty ones are bounded too.
pub fn cost(line: &str) -> usize {
    line.len() + 32
}
