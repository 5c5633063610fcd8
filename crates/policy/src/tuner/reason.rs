//! Why a method takes its route.

use core::fmt;

use serde::{Deserialize, Serialize};

/// Why a method takes its route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// It was set.
    Explicit,
    /// There have been too few calls to tell.
    Unmeasured,
    /// No worker could poll: there is one core, or no worker.
    NoWorker,
    /// Calls are too far apart to keep a worker awake for.
    Sparse,
    /// Its switchless efficiency is above Kim's threshold.
    Efficient,
    /// Its switchless efficiency is low: the method takes much longer than its transitions.
    Long,
    /// Both routes were tried, and this one was faster.
    Measured,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Explicit => "set explicitly",
            Self::Unmeasured => "too few calls",
            Self::NoWorker => "no worker can poll",
            Self::Sparse => "calls are sparse",
            Self::Efficient => "high efficiency",
            Self::Long => "low efficiency",
            Self::Measured => "measured faster",
        })
    }
}
