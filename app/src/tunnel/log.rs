//! What the tunnel writes for its operator.

use std::io::{self, Write};

/// Writes a line of the log. The tunnel does not stop if nobody reads it.
pub fn log(line: impl std::fmt::Display) {
    _ = io::stderr().write_all(plain(&format!("{line}\n")).as_bytes());
}

/// Messages quote files, whose control characters must not reach a terminal.
pub fn plain(text: &str) -> String {
    let is_plain = |letter: char| !letter.is_control() || "\n\t".contains(letter);
    let show = |letter: char| if is_plain(letter) { letter.to_string() } else { letter.escape_debug().to_string() };
    text.replace("\r\n", "\n").chars().map(show).collect()
}
