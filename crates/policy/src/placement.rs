//! Which cores a thread may use. A core is a logical one, as the kernel numbers them; hyperthreads of one physical
//! core are its siblings.

use alloc::vec::Vec;

/// For each core, the lowest of its siblings.
pub struct Topology(Vec<usize>);

impl Topology {
    /// Takes each core's `thread_siblings_list`, such as `2,6` or `2-3`. A core with none stands alone.
    pub fn new(lists: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let lowest = |list: &str| list.split([',', '-', '\n']).next()?.parse().ok();
        Self(lists.into_iter().enumerate().map(|(core, list)| lowest(list.as_ref()).unwrap_or(core)).collect())
    }

    fn physical(&self, core: usize) -> usize {
        self.0.get(core).copied().unwrap_or(core)
    }

    /// Puts `cores` in the order that [`Affinity`] takes them in: for grouping with siblings side by side, and
    /// otherwise one of each physical core before any second.
    pub fn order(&self, affinity: Affinity, cores: &mut [usize]) {
        let is_second = |core| affinity != Affinity::Grouping && self.physical(core) != core;
        cores.sort_by_key(|&core| (is_second(core), self.physical(core), core));
    }

    /// Those of `allowed` that a worker may poll on. It would slow a caller down on its sibling, and so goes there
    /// only if the other physical cores are too few for a worker to each caller.
    pub fn away_from<'a>(
        &'a self,
        callers: &'a [usize],
        allowed: impl Iterator<Item = usize> + Clone + 'a,
    ) -> impl Iterator<Item = usize> + 'a {
        let is_apart = move |&core: &usize| callers.iter().all(|&caller| self.physical(caller) != self.physical(core));
        let are_enough_apart = allowed.clone().filter(is_apart).count() >= callers.len();
        let is_any_free = allowed.clone().any(|core| !callers.contains(&core));
        allowed.filter(
            move |core| if are_enough_apart { is_apart(core) } else { !(is_any_free && callers.contains(core)) },
        )
    }
}

/// Adds `core` to those that a worker's callers were seen on, and says whether the worker has to move. It stays off
/// them all, or each caller would move it onto another. Once they are over half of the `cores`, the list is stale.
pub fn note_caller(callers: &mut Vec<usize>, core: usize, cores: usize) -> bool {
    if callers.contains(&core) {
        return false;
    } else if 2 * (callers.len() + 1) > cores {
        callers.clear();
    }
    callers.push(core);
    true
}

/// How the library's workers and the threads that call `pin_this_thread` share cores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Affinity {
    /// Nothing is pinned. A worker is only kept off the cores of the callers that need it.
    #[default]
    Floating,
    /// Workers take the upper half of the physical cores, and callers the lower.
    Grouping,
    /// Workers and callers are each dealt over all the cores, so that each core has both.
    Pairing,
    /// The enclave's threads and the callers all take the launching thread's core, and nobody polls.
    Sharing,
}

/// Those of `cores` that a library thread is pinned to, if any. `worker` is its number, if it is a worker.
pub fn of_thread(affinity: Affinity, cores: &[usize], worker: Option<usize>) -> Option<&[usize]> {
    match (affinity, worker) {
        (Affinity::Sharing, _) => Some(cores),
        (Affinity::Grouping, Some(_)) => Some(&cores[cores.len() / 2..]),
        (Affinity::Pairing, Some(worker)) => dealt(cores, worker),
        _ => None,
    }
}

/// The same for the caller that is pinned after `earlier` others.
pub fn of_caller(affinity: Affinity, cores: &[usize], earlier: usize) -> Option<&[usize]> {
    match affinity {
        Affinity::Floating => None,
        Affinity::Grouping => cores.get(..(cores.len() / 2).max(1)),
        Affinity::Pairing | Affinity::Sharing => dealt(cores, earlier),
    }
}

fn dealt(cores: &[usize], turn: usize) -> Option<&[usize]> {
    turn.checked_rem(cores.len()).map(|index| &cores[index..=index])
}
