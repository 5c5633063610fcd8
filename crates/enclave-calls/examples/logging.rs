//! `log` records from the enclave, in the host's logger. It needs the feature `log`.

use std::sync::Mutex;

use enclave_calls::Backend;
use log::{LevelFilter, Log, Metadata, Record};

#[enclave_calls::ecalls]
trait Vault {
    fn rotate(&self);
}

struct Keys;

impl Vault for Keys {
    fn rotate(&self) {
        log::info!(target: "keys", "rotated");
        log::debug!("this one never leaves the jail");
    }
}

/// Any logger will do, such as `env_logger`.
struct Lines(Mutex<Vec<String>>);

static LINES: Lines = Lines(Mutex::new(Vec::new()));

impl Log for Lines {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        self.0.lock().expect("no panic").push(format!("{} {}: {}", record.level(), record.target(), record.args()));
    }

    fn flush(&self) {}
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    log::set_logger(&LINES).expect("there is no other logger");
    log::set_max_level(LevelFilter::Info);
    VaultProxy::launch(Backend::jail(|_| Keys))?.rotate()?;
    assert_eq!(*LINES.0.lock()?, ["INFO enclave::keys: rotated"]);
    Ok(())
}
