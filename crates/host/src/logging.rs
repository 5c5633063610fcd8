//! Passes an enclave's `log` records on to the host's logger. They are a peer's input: bounded, and escaped.

use std::sync::{Arc, Mutex};

use enclave_calls_core::composition::{LOG, Services, Table};
use enclave_calls_core::error::{Failure, Fallible, Inert};
use enclave_calls_core::interface::no_such_method;
use enclave_calls_core::wire::{self, Message};
use log::{Level, Record};

use crate::lock;
use crate::rate::Rate;

/// More than an honest enclave's record has.
const LONGEST_RECORD: usize = 8 << 10;

/// Serves records if the host's logger wants any, and returns the most detailed level that it wants.
pub fn serve(table: &mut Table, services: &mut Services) -> u64 {
    let (level, state) = (log::max_level() as u64, Mutex::new((Rate::new(), false)));
    if level != 0 {
        table.add(&LOG);
        services.add(
            &LOG,
            Arc::new(move |call, _| pass_on(call.arguments, &state).and_then(|()| (call.reply)(&Message::new(0)))),
        );
    }
    level
}

/// `state` also says whether the last record was dropped.
fn pass_on(bytes: &[u8], state: &Mutex<(Rate, bool)>) -> Fallible {
    let bytes = Some(bytes).filter(|bytes| bytes.len() <= LONGEST_RECORD).ok_or_else(no_such_method)?;
    let (level, target, text, (file, line)): (u8, &str, &str, (Option<&str>, Option<u32>)) =
        wire::decode(bytes).map_err(Failure::before_running)?;
    let level = Level::iter().find(|&known| known as u8 == level).ok_or_else(no_such_method)?;
    // The prefix keeps an enclave from writing in the host's name.
    let (target, text) = (format!("enclave::{}", Inert(target)), Inert(text).to_string());
    let file = file.map(|file| Inert(file).to_string());
    let mut state = lock(state);
    let is_over = state.0.is_over(&[&target, &text, file.as_deref().unwrap_or_default()].concat());
    let was_over = std::mem::replace(&mut state.1, is_over);
    drop(state);
    if !is_over && level <= log::max_level() {
        let mut record = Record::builder();
        log::logger().log(
            &record.level(level).target(&target).file(file.as_deref()).line(line).args(format_args!("{text}")).build(),
        );
    } else if is_over && !was_over {
        log::warn!(target: "enclave", "an enclave logs over 256 KiB a second, so records are dropped");
    }
    Ok(())
}
