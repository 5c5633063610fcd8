//! Which cores an explicit affinity gives a thread.

/// How the library's workers and the threads that call `pin_this_thread` share cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Affinity {
    /// Nothing is pinned. A worker is only kept off the core of the caller that needs it.
    #[default]
    Floating,
    /// Workers take the upper half of the cores, and callers the lower.
    Grouping,
    /// Workers and callers are each dealt over all the cores, so that each core has both.
    Pairing,
    /// The enclave's threads and the callers all take the launching thread's core, and nobody polls. For one busy
    /// caller of long methods in a jail: a hand-off there wakes no other core, and finds the message in the cache.
    Sharing,
}

impl Affinity {
    /// Those of `cores` that a library thread is pinned to, if any. `worker` is its number, if it is a worker.
    #[doc(hidden)]
    pub fn of_thread(self, cores: &[usize], worker: Option<usize>) -> Option<&[usize]> {
        match (self, worker) {
            (Self::Sharing, _) => Some(cores),
            (Self::Grouping, Some(_)) => Some(&cores[cores.len() / 2..]),
            (Self::Pairing, Some(worker)) => dealt(cores, worker),
            _ => None,
        }
    }

    /// The same for the caller that is pinned after `earlier` others.
    #[doc(hidden)]
    pub fn of_caller(self, cores: &[usize], earlier: usize) -> Option<&[usize]> {
        match self {
            Self::Floating => None,
            Self::Grouping => cores.get(..(cores.len() / 2).max(1)),
            Self::Pairing | Self::Sharing => dealt(cores, earlier),
        }
    }
}

fn dealt(cores: &[usize], turn: usize) -> Option<&[usize]> {
    turn.checked_rem(cores.len()).map(|index| &cores[index..=index])
}
