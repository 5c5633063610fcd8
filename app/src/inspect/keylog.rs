//! Reads a key log, and follows it as it grows.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tls::Entry;

use super::supplies::decoded;

/// The entries of this much text fit in one Noise message.
const READ_BYTES: u64 = 48 * 1024;
/// A line is cut here. No line that holds a secret of interest is nearly as long.
const MOST_LINE_BYTES: usize = 1024;
const MOST_WARNINGS: u64 = 10;
const MOST_LEADING_BAD_LINES: u64 = 1000;

pub struct KeyLog {
    path: PathBuf,
    text: Box<dyn Read + Send>,
    /// The file as it was last seen.
    seen: Metadata,
    /// What has been read of the current line, and its number.
    line: Vec<u8>,
    number: u64,
    entries: u64,
    bad_lines: u64,
}

impl KeyLog {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (seen, file) = opened.with_context(|| format!("cannot open the key log {path:?}"))?;
        let text = Box::new(decoded(file));
        Ok(Self { path: path.into(), text, seen, line: Vec::new(), number: 1, entries: 0, bad_lines: 0 })
    }

    /// The entries of the next whole lines, or `None` at the end of what has been written so far.
    pub fn read(&mut self) -> Result<Option<Vec<Entry>>> {
        let (mut bytes, mut entries) = (Vec::new(), Vec::new());
        let read = self.text.by_ref().take(READ_BYTES).read_to_end(&mut bytes);
        read.with_context(|| format!("cannot read the key log {:?}", self.path))?;
        for piece in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            self.line.extend(piece.iter().take(MOST_LINE_BYTES - self.line.len()));
            if let [.., end @ (b'\r' | b'\n')] = piece {
                entries.extend(self.parse_line());
                self.line.clear();
                self.number += u64::from(*end == b'\n');
            }
        }
        self.tolerate(MOST_LEADING_BAD_LINES)?;
        Ok((!bytes.is_empty()).then_some(entries))
    }

    /// Call it at the first end. Gives the entry of a last line that has no line break, and judges the whole.
    pub fn conclude(&mut self) -> Result<Option<Entry>> {
        let last = self.parse_line();
        self.tolerate(u64::from(!self.line.is_empty())).map(|()| last)
    }

    /// Refuses a file with more than `most` bad lines and no entry so far.
    fn tolerate(&self, most: u64) -> Result<()> {
        let Self { path, entries, bad_lines, .. } = self;
        ensure!(*entries > 0 || *bad_lines <= most, "{path:?} is not a key log: no key is in its first lines");
        Ok(())
    }

    /// Starts over if the file has been replaced or emptied, as when logs are rotated. Call it at an end.
    /// Returns whether it did.
    pub fn follow_rotation(&mut self) -> Result<bool> {
        // Its successor may not be there yet.
        let Ok(now) = fs::metadata(&self.path) else { return Ok(false) };
        let is_rotated = now.ino() != self.seen.ino() || now.len() < self.seen.len();
        if is_rotated {
            // Opening a pipe could block for good.
            ensure!(now.is_file(), "the key log {:?} is no longer a regular file", self.path);
            *self = Self::open(&self.path)?;
        } else {
            self.seen = now;
        }
        Ok(is_rotated)
    }

    /// A bad line costs only its own session, whose flow is then reported as having no key.
    fn parse_line(&mut self) -> Option<Entry> {
        let parsed = Entry::parse(&String::from_utf8_lossy(&self.line));
        if let Err(cause) = parsed {
            self.bad_lines += 1;
            if self.bad_lines <= MOST_WARNINGS {
                let more = if self.bad_lines == MOST_WARNINGS { "; further bad lines are not listed" } else { "" };
                _ = writeln!(io::stderr(), "app: {:?}: line {} is skipped: {cause}{more}", self.path, self.number);
            }
        }
        parsed.ok().flatten().inspect(|_| self.entries += 1)
    }
}
