//! A hash of an interface, down to the fields and variants of every type that it carries.

use super::schema::{mix, mix_bytes};

/// It catches halves built from different sources; it is no defence against a peer.
#[derive(Default)]
pub struct Fingerprint(u64);

impl Fingerprint {
    /// Adds a name.
    pub fn text(&mut self, text: &str) {
        self.0 = mix_bytes(self.0, text.as_bytes());
    }

    pub(super) fn number(&mut self, number: u64) {
        self.0 = mix(self.0, number);
    }

    /// The hash so far.
    pub fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests;
