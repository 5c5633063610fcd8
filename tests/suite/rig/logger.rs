//! A logger that keeps its records. Each test has a process of its own.

use std::sync::Mutex;

use log::{Level, LevelFilter, Log, Metadata, Record};

struct Keeper(Mutex<Vec<(Level, String, String)>>);

static KEEPER: Keeper = Keeper(Mutex::new(Vec::new()));

impl Log for Keeper {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        self.0.lock().unwrap().push((record.level(), record.target().into(), record.args().to_string()));
    }

    fn flush(&self) {}
}

pub fn collect(level: LevelFilter) {
    let _ = log::set_logger(&KEEPER);
    log::set_max_level(level);
}

/// The level, target and text of each record since the last time.
pub fn take() -> Vec<(Level, String, String)> {
    std::mem::take(&mut KEEPER.0.lock().unwrap())
}
