//! Counts of what has happened in a run.

use std::fmt;
use std::sync::atomic::AtomicU64;

/// A job is one call, one chain of nested calls, or one batch.
#[derive(Debug, Default)]
pub struct Tally {
    /// ECALLs with the right result.
    pub succeeded: AtomicU64,
    /// Those of them that were in a batch.
    pub batched: AtomicU64,
    /// Jobs that said that they had not run, and were made again.
    pub repeated: AtomicU64,
    /// Jobs that timed out after they had started, or whose future was dropped.
    pub cancelled: AtomicU64,
    /// Jobs whose future was left unpolled for the whole of another job.
    pub unpolled: AtomicU64,
    /// Jobs whose future was forgotten.
    pub forgotten: AtomicU64,
    /// Chains in which a handler's call got `Busy`.
    pub refused: AtomicU64,
    /// Jobs that met a killed jail.
    pub lost: AtomicU64,
    /// Times that the jail was stopped and continued.
    pub pauses: AtomicU64,
    /// Times that it was killed.
    pub kills: AtomicU64,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { succeeded, batched, repeated, cancelled, unpolled, forgotten, refused, lost, pauses, kills } = self;
        write!(
            f,
            "{succeeded:?} calls had the right result, {batched:?} of them in batches, and none ran twice. Jobs: \
             {repeated:?} withdrawn and repeated, {cancelled:?} cancelled, {unpolled:?} left unpolled, {forgotten:?} \
             forgotten, {refused:?} refused a nested call, {lost:?} lost with a jail. The jail was stopped \
             {pauses:?} times and killed {kills:?} times."
        )
    }
}
