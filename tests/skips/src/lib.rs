//! Records the tests that could not run. The test harness has no such outcome, and lists them as passed.

#![forbid(unsafe_code)]

use std::io::Write;
use std::{env, fs};

/// Names a file that gets a line for each skipped test.
pub const LOG: &str = "ENCLAVE_SKIP_LOG";
/// If it is set, a test that would be skipped fails.
pub const DENY: &str = "ENCLAVE_NO_SKIPS";

/// Says that this thread's test, or a part of it, is skipped.
#[track_caller]
pub fn skip(reason: impl std::fmt::Display) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    assert!(env::var_os(DENY).is_none(), "{test} may not be skipped: {reason}");
    record(&test, reason);
}

/// Says that `what` is skipped, and why.
pub fn record(what: &str, reason: impl std::fmt::Display) {
    let line = format!("skipped {what}: {}\n", reason.to_string().replace('\n', " "));
    // The harness captures `eprintln!`, but not this.
    let _ = std::io::stderr().write_all(line.as_bytes());
    if let Some(path) = env::var_os(LOG) {
        let file = fs::File::options().append(true).create(true).open(path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).expect("the log of skipped tests can be written");
    }
}
