//! Passes a jail's standard output and error on, line by line. They are a peer's input: bounded, and escaped.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use enclave_calls_core::error::Inert;
use enclave_calls_policy::settings::OutputHandler;
use nix::unistd::Pid;

/// A longer line is split.
const LINE_BYTES: u64 = 4096;
/// Of escaped text. Each line counts [`LINE_COST`] more, so that empty ones are bounded too.
const BYTES_PER_SECOND: usize = 256 << 10;
const LINE_COST: usize = 32;
const DROPPING: &str = "(the output is over 256 KiB a second, so lines are dropped)";
/// So many lines before the end are never dropped, as they tend to say what went wrong.
const LAST_LINES: usize = 32;

/// The host's standard output may be data, so the jail's does not go there.
pub fn to_standard_error(jail: Pid) -> OutputHandler {
    Arc::new(move |line| drop(io::stderr().write_all(format!("[jail {jail}] {line}\n").as_bytes())))
}

/// Reads `pipe` to its end, and returns its last lines.
pub fn forward(pipe: impl Read, handler: &dyn Fn(&str)) -> Vec<String> {
    // The pipe has to be read on whatever the handler does, or the jail would stop at its next write.
    let pass_on = |line: &str| drop(catch_unwind(AssertUnwindSafe(|| handler(line))));
    let (mut pipe, mut bytes, mut last) = (BufReader::new(pipe), Vec::new(), VecDeque::new());
    let (mut second, mut spent, mut dropped) = (Instant::now(), 0, 0);
    while pipe.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes).is_ok_and(|len| len > 0) {
        let line = Inert(String::from_utf8_lossy(&bytes).lines().next().unwrap_or_default()).to_string();
        if second.elapsed() >= Duration::from_secs(1) {
            (second, spent) = (Instant::now(), 0);
        }
        spent += line.len() + LINE_COST;
        dropped = if spent > BYTES_PER_SECOND { dropped + 1 } else { 0 };
        match dropped {
            0 => pass_on(&line),
            1 => pass_on(DROPPING),
            _ => {}
        }
        if last.len() == LAST_LINES {
            last.pop_front();
        }
        last.push_back(line);
        bytes.clear();
    }
    last.iter().skip(last.len().saturating_sub(dropped)).for_each(|line| pass_on(line));
    last.into()
}
