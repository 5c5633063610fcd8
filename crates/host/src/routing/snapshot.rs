//! Gathers the statistics.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use enclave_calls_core::boundary::layout::{Direction, ThreadActivity};
use enclave_calls_policy::lanes::LANES_PER_METHOD;
use enclave_calls_policy::stats::{MethodStats, Stats};

use super::Router;
use crate::channel::refusals;

pub fn snapshot(router: &Router) -> Stats {
    let method = |index: usize| {
        let lanes = (index * LANES_PER_METHOD..)
            .take(LANES_PER_METHOD)
            .map(|lane| (lane, router.tallies.totals(&router.channel.region, lane)));
        let lanes = Vec::from_iter(lanes);
        let totals = [0, 1, 2].map(|outcome| lanes.iter().map(|(_, counts)| counts[outcome]).sum());
        let busiest = lanes.iter().max_by_key(|(_, counts)| counts.iter().sum::<u64>()).map_or(0, |&(lane, _)| lane);
        MethodStats::new(&router.methods.entries[index], &router.tuners[busiest].lock().0, totals)
    };
    let (mut stats, channel) = (Stats::default(), &router.channel);
    (stats.backend, stats.transition) = (channel.backend.into(), Duration::from_nanos(router.transition()));
    (stats.in_flight, stats.waiting) = (channel.line.leases.in_use(), channel.line.waiting());
    let exists = |&index: &usize| !router.methods.entries[index].name.is_empty();
    stats.ecalls = router.methods.ecalls().filter(exists).map(method).collect();
    stats.ocalls = router.methods.ocalls().filter(exists).map(method).collect();
    stats.refused_syscalls = refusals::counts(&channel.region.control().refusals);
    stats.enclave_pool.tasks_preexecuted = channel.region.control().tasks_preexecuted.load(Relaxed);
    for (direction, pool) in [(Direction::Ecall, &mut stats.enclave_pool), (Direction::Ocall, &mut stats.host_pool)] {
        for thread in
            channel.region.queue(direction).head.threads.0.iter().filter(|thread| thread.id.load(Relaxed) != 0)
        {
            match thread.get() {
                ThreadActivity::Busy => pool.busy += 1,
                ThreadActivity::Spinning => pool.spinning += 1,
                ThreadActivity::Asleep => pool.asleep += 1,
            }
        }
    }
    stats
}
