//! Lets each message number pass once, in nearly any order (RFC 6479).

const WORDS: usize = 128;
/// One word is always being cleared for new numbers.
const REACH: u64 = (WORDS as u64 - 1) * 64;

pub struct Window {
    highest: u64,
    seen: [u64; WORDS],
}

impl Default for Window {
    fn default() -> Self {
        Self { highest: 0, seen: [0; WORDS] }
    }
}

impl Window {
    /// Whether `number` is new. Only an authentic message may be shown to it.
    pub fn admit(&mut self, number: u64) -> bool {
        if number > self.highest {
            (self.highest / 64 + 1..=number / 64).take(WORDS).for_each(|word| self.seen[word as usize % WORDS] = 0);
            self.highest = number;
        }
        let (word, bit) = (&mut self.seen[(number / 64) as usize % WORDS], 1 << (number % 64));
        let is_new = self.highest - number < REACH && *word & bit == 0;
        if is_new {
            *word |= bit;
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_set_of_all_numbers() {
        let (mut window, mut seen, mut highest) = (Window::default(), BTreeSet::new(), 0u64);
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..100_000 {
            let spread = [4, 200, 3 * REACH][random.usize(..3)];
            let number = (highest + random.u64(..spread)).saturating_sub(spread * 9 / 10);
            highest = highest.max(number);
            assert_eq!(window.admit(number), highest - number < REACH && seen.insert(number), "{number}");
        }
        assert!(window.admit(u64::MAX) && !window.admit(u64::MAX));
    }
}
