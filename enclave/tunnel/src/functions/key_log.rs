//! The TLS keys that applications have logged. They come as the file grows, in pieces of any length.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use tls::{Entry, Keys};

use crate::report::{Event, Report};

const MOST_SESSIONS: usize = 1 << 13;
/// Far more than a line with a key has.
const MOST_LINE_BYTES: usize = 4096;

pub struct KeyLog {
    pub keys: Keys,
    line: Vec<u8>,
}

impl KeyLog {
    pub fn new() -> Self {
        Self { keys: Keys::new(MOST_SESSIONS), line: Vec::new() }
    }

    pub fn read(&mut self, bytes: &[u8], report: &mut Report) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece.iter().take(MOST_LINE_BYTES - self.line.len()));
            if piece.ends_with(b"\n") {
                match Entry::parse(&String::from_utf8_lossy(&self.line)) {
                    Ok(entry) => entry.into_iter().for_each(|entry| self.keys.insert(entry)),
                    Err(cause) => report.log(|| Event::BadKeyLine(cause.to_string())),
                }
                self.line.clear();
            }
        }
    }
}
