//! How busy the machine is.

use std::time::Duration;

/// The ticks that all cores have spent idle, and in all.
fn ticks() -> Option<[u64; 2]> {
    let stat = std::fs::read_to_string("/proc/stat").ok()?;
    // user, nice, system, idle, iowait, irq, softirq, steal
    let columns = Vec::from_iter(stat.split_whitespace().skip(1).take(8).flat_map(str::parse::<u64>));
    Some([columns.get(3)? + columns.get(4)?, columns.iter().sum()])
}

/// The share of the cores that is in use while this thread sleeps for a moment.
pub fn busy_share() -> Option<f64> {
    let before = ticks()?;
    std::thread::sleep(Duration::from_millis(300));
    let after = ticks()?;
    Some(1.0 - after[0].saturating_sub(before[0]) as f64 / after[1].saturating_sub(before[1]).max(1) as f64)
}
