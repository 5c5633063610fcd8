//! The cores that threads may use.

use std::sync::LazyLock;

use enclave_calls_policy::placement::Topology;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::{Pid, SysconfVar, sysconf};

pub const THIS_THREAD: Pid = Pid::from_raw(0);

pub static TOPOLOGY: LazyLock<Topology> = LazyLock::new(|| {
    let list = |core| format!("/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list");
    Topology::new((0..installed()).map(|core| std::fs::read_to_string(list(core)).unwrap_or_default()))
});

/// How many the machine has.
pub fn installed() -> usize {
    sysconf(SysconfVar::_NPROCESSORS_CONF).ok().flatten().map_or(1, |count| count as usize)
}

pub fn members(set: &CpuSet) -> impl Iterator<Item = usize> + Clone + '_ {
    (0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true))
}

pub fn set_of(cores: impl IntoIterator<Item = usize>) -> CpuSet {
    let mut set = CpuSet::new();
    cores.into_iter().for_each(|core| _ = set.set(core));
    set
}

pub fn confine(thread: Pid, cores: &[usize]) -> nix::Result<()> {
    sched_setaffinity(thread, &set_of(cores.iter().copied()))
}
