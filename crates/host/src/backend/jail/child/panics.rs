//! Panics in a jail. One that the enclave's code catches unwinds as anywhere else. Any other ends the jail before a
//! destructor has run, so no lock is released over a half-made update, and no other call goes on.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use enclave_calls_core::error::Ending;

use super::exit::exit;
use crate::backend::in_process::{panic_ending, panic_text};
use crate::os::unwinding;

thread_local! {
    /// The text and the place of this thread's latest panic.
    static LATEST: Cell<Option<(String, String)>> = const { Cell::new(None) };
}

static PRINTING: AtomicUsize = AtomicUsize::new(0);

/// Prints each panic, and keeps its place, which only a hook is told.
pub fn catch(with_backtrace: bool) {
    if with_backtrace {
        // std reads the symbols from their files when it first prints a backtrace, and keeps them.
        let _ = Backtrace::force_capture().to_string();
    }
    std::panic::set_hook(Box::new(move |panic| {
        let (text, place) =
            (panic_text(panic.payload()), panic.location().map(ToString::to_string).unwrap_or_default());
        PRINTING.fetch_add(1, Relaxed);
        let backtrace = if with_backtrace { Backtrace::force_capture().to_string() } else { String::new() };
        PRINTING.fetch_sub(1, Relaxed);
        let _ = io::stderr().write_all(format!("panicked at {place}: {text}\n{backtrace}").as_bytes());
        // Where a panic may not unwind further, core raises another, which says only that.
        if !place.contains("library/core/src/panicking.rs") {
            let _ = LATEST.try_with(|latest| latest.set(Some((text.into(), place))));
        }
    }));
}

/// Whether some thread is printing a backtrace, for which std looks for files.
pub fn is_printing() -> bool {
    PRINTING.load(Relaxed) != 0
}

fn take_latest() -> Option<(String, String)> {
    LATEST.try_with(Cell::take).ok().flatten()
}

/// The cause, for a thread that aborts because it may not unwind.
pub fn latest() -> Ending {
    take_latest()
        .map_or_else(|| panic_ending("see its output", None), |(text, place)| panic_ending(&text, Some(&place)))
}

/// Runs `body`, and ends the jail if it panics.
pub fn contain(body: &mut dyn FnMut(), _: &dyn Fn(Ending)) {
    unwinding::observe(body, &|payload| {
        // The hook has not seen a panic that was resumed, or if the enclave's code has set another hook.
        let text = panic_text(payload);
        let place = take_latest().filter(|(seen, _)| seen == text).map(|(_, place)| place);
        exit(Some(panic_ending(text, place.as_deref())))
    });
}
