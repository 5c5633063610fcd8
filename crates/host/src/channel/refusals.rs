//! The system calls that a jail says it has refused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use enclave_calls_core::boundary::layout::Refusals;
use enclave_calls_core::error::syscall_name;

/// How often each was refused, by name.
pub fn counts(refusals: &Refusals) -> BTreeMap<String, u64> {
    let counts = (0..).zip(&refusals.counts.0).map(|(number, count)| (number, count.load(Relaxed)));
    let mut by_name = BTreeMap::<_, u64>::new();
    for (number, count) in counts.filter(|&(_, count)| count != 0) {
        let total = by_name.entry(syscall_name(number).unwrap_or("unknown").into()).or_default();
        *total = total.saturating_add(count);
    }
    by_name
}

/// Those that `tracing` has been told of. They are kept here, so that a jail cannot have one reported twice.
#[derive(Default)]
pub struct Reported {
    kinds: u64,
    names: BTreeSet<String>,
}

impl Reported {
    pub fn report_new(&mut self, refusals: &Refusals) {
        // Acquire pairs with the jail's Release, which follows the first count of a kind.
        let kinds = refusals.kinds.load(Acquire);
        if std::mem::replace(&mut self.kinds, kinds) != kinds {
            for _name in counts(refusals).into_keys().filter(|name| self.names.insert(name.clone())) {
                event!(warn, syscall = _name, "the jail has refused a system call; later ones are only counted");
            }
        }
    }
}
