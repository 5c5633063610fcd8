//! Passes a jail's standard output and error on, line by line. They are a peer's input: bounded, and escaped.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};

use enclave_calls_core::error::Inert;
use enclave_calls_policy::settings::OutputHandler;
use nix::unistd::Pid;

use crate::os::threads::named;
use crate::rate::{Rate, cost};

/// A longer line is split.
const LINE_BYTES: u64 = 4096;
/// The bytes that may wait for a slow handler.
const BACKLOG: usize = 1 << 20;
const DROPPING: &str = "(the output is over 256 KiB a second, or too fast for its handler, so lines are dropped)";
/// So many lines before the end are never dropped, as they tend to say what went wrong.
const LAST_LINES: usize = 32;

/// The host's standard output may be data, so the jail's does not go there.
pub fn to_standard_error(jail: Pid) -> OutputHandler {
    Arc::new(move |line| drop(io::stderr().write_all(format!("[jail {jail}] {line}\n").as_bytes())))
}

/// Reads `pipe` to its end, and sends its last lines to `last_lines`. Returns once `handler` has had all that it gets.
///
/// The handler runs on another thread. If this one waited for it, so would the jail, which the handler may be calling.
pub fn forward(pipe: impl Read, handler: &(dyn Fn(&str) + Sync), last_lines: &Sender<Vec<String>>) {
    let (backlog, (queue, queued)) = (&AtomicUsize::new(0), mpsc::channel::<String>());
    let mut handle = Some(move || {
        for line in queued {
            drop(catch_unwind(AssertUnwindSafe(|| handler(&line))));
            backlog.fetch_sub(cost(&line), Relaxed);
        }
    });
    std::thread::scope(|scope| {
        let mut pass_on = move |line: &str| {
            // Most jails write nothing, and need no such thread.
            drop(handle.take().map(|handle| named("enclave-lines").spawn_scoped(scope, handle)));
            backlog.fetch_add(cost(line), Relaxed);
            let _ = queue.send(line.into());
        };
        let (mut last, mut rate, mut dropped) = (VecDeque::new(), Rate::new(), 0);
        for line in lines(pipe) {
            let is_over = rate.is_over(&line) || backlog.load(Relaxed) > BACKLOG;
            dropped = if is_over { dropped + 1 } else { 0 };
            match dropped {
                0 => pass_on(&line),
                1 => pass_on(DROPPING),
                _ => {}
            }
            if last.len() == LAST_LINES {
                last.pop_front();
            }
            last.push_back(line);
        }
        last.iter().skip(last.len().saturating_sub(dropped)).for_each(|line| pass_on(line));
        let _ = last_lines.send(last.into());
    });
}

fn lines(pipe: impl Read) -> impl Iterator<Item = String> {
    let (mut pipe, mut bytes) = (BufReader::new(pipe), Vec::new());
    std::iter::from_fn(move || {
        let len = pipe.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes).ok()?;
        // What a split leaves of a character goes to the next line.
        let rest = bytes.utf8_chunks().last()?.invalid().len();
        let rest = bytes.split_off(bytes.len() - if len as u64 == LINE_BYTES { rest } else { 0 });
        let line = std::mem::replace(&mut bytes, rest);
        Some(Inert(String::from_utf8_lossy(&line).lines().next().unwrap_or_default()).to_string())
    })
}
