//! The cause of an enclave's end, which it leaves in shared memory for the host.

use core::sync::atomic::Ordering::{Acquire, Release};

use crate::boundary::layout::{Control, EXIT_REPORT_WORDS};
use crate::boundary::{Inbox, clamp};
use crate::error::{Ending, Violation};
use crate::wire::{self, Message};

/// Leaves `cause` for the host. The caller makes sure that only the first cause is written.
/// A cause with under 150 bytes of text needs no heap.
pub fn write(control: &Control, cause: &Ending) {
    let message = Message::own((EXIT_REPORT_WORDS - 1) * 8, cause);
    if message.check().is_ok() {
        message.copy_to(&control.exit_report.0[1..], 0, message.len());
    }
    control.exit_report.0[0].store(message.len() as u64, Release);
}

/// The cause that the enclave left, if any.
pub fn read(control: &Control) -> Option<Ending> {
    let (len, words) = control.exit_report.0.split_first()?;
    // Acquire pairs with the Release in `write`.
    let len = clamp(len.load(Acquire) as usize, words.len() * 8);
    if len == 0 {
        return None;
    }
    let mut inbox = Inbox::<EXIT_REPORT_WORDS>::default();
    inbox.open(len).ok()?;
    inbox.append(&words[..len.div_ceil(8)]);
    // Only the host can know these.
    let is_possible = |cause: &Ending| {
        !matches!(
            cause,
            Ending::ShutDown | Ending::Forked | Ending::KilledByHost | Ending::Hung { .. } | Ending::StatusLost
        )
    };
    Some(wire::decode(inbox.bytes()).ok().filter(is_possible).unwrap_or(Ending::Protocol(Violation::BadReport)))
}
