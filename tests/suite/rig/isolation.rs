//! Runs each test in a process of its own, so that it can measure the whole process, and so that a hang or a
//! crash fails that test alone.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use backends::Kind;
use enclave_calls::Sgx;
pub use skips::skip;

use super::{PATIENCE, Place};

/// Set in a test's own process, to its enclave's image or to nothing.
const IMAGE: &str = "CONFORMANCE_IMAGE";

pub fn on_backend(kind: Kind, test: impl FnOnce(&Place)) {
    if let Some(image) = env::var_os(IMAGE) {
        return test(&Place::new(kind, kind.sgx().map(|_| image.into())));
    }
    match kind.sgx() {
        None => supervise(PathBuf::new()),
        Some(_) if has_sdk() => supervise(match test_name().split("::").next() {
            Some(topic @ ("values" | "composed" | "attested")) => {
                backends::development_image(&format!("{topic}-enclave"), Sgx::Simulation).unwrap()
            }
            _ => subject_image(),
        }),
        Some(_) => {}
    }
}

pub fn subject_image() -> PathBuf {
    backends::development_image("conformance-enclave", Sgx::Simulation).unwrap()
}

/// If there is none, it says that this test is skipped.
pub fn has_sdk() -> bool {
    cargo_enclave::Sdk::find().inspect_err(|error| skip(error)).is_ok()
}

/// The harness captures `eprintln!`, but not this.
fn show(line: &str) {
    io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn test_name() -> String {
    std::thread::current().name().expect("the harness names each test's thread").to_owned()
}

/// This executable, running this test alone.
pub fn this_test() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([&test_name(), "--exact", "--nocapture"]);
    command
}

fn supervise(image: PathBuf) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let sink = || log.as_file().try_clone().unwrap();
    let mut child = this_test().env(IMAGE, image).stdout(sink()).stderr(sink()).spawn().unwrap();
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() && start.elapsed() < 5 * PATIENCE {
        std::thread::sleep((start.elapsed() / 8).min(PATIENCE / 1000));
    }
    child.kill().unwrap();
    let (status, output) = (child.wait().unwrap(), std::fs::read_to_string(&log).unwrap());
    assert!(status.success() && output.contains("1 passed"), "{status} after {:?}\n{output}", start.elapsed());
    output.lines().filter(|line| line.starts_with("skipped ")).for_each(show);
}
