//! Turns times into counts of polls and cycles, as an enclave has no clock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use enclave_calls_core::boundary::Region;
use enclave_calls_core::protocol::layout::Direction;
use enclave_calls_core::protocol::{Flag, Link};

use super::hush::{Hush, Waits};
use super::Sample;

/// How many of the things that `repeat` does so many times take about `nanos`.
fn count_in(nanos: u128, cost: &OnceLock<u128>, repeat: impl Fn(u32)) -> u32 {
    const TIMED: u32 = 1024;
    let measure = |_| {
        let start = Instant::now();
        repeat(TIMED);
        start.elapsed().as_nanos().max(1)
    };
    (nanos * u128::from(TIMED) / cost.get_or_init(|| (0..5).map(measure).min().unwrap_or(1))).max(1) as u32
}

/// PAUSE takes from 3 to 50 ns, depending on the processor.
pub fn polls(time: Duration) -> u32 {
    static COST: OnceLock<u128> = OnceLock::new();
    count_in(time.as_nanos(), &COST, |count| (0..count).for_each(|_| std::hint::spin_loop()))
}

fn set_hush(region: &Region, class: usize, Waits { host, enclave }: Waits) {
    static COST: OnceLock<u128> = OnceLock::new();
    let cycles =
        |nanos: u64| if nanos == 0 { 0 } else { count_in(nanos.into(), &COST, enclave_calls_core::sync::delay) };
    for (queue, by_role) in region.control().queues.iter().zip([[host, enclave], [enclave, host]]) {
        queue.hush[class].iter().zip(by_role).for_each(|(word, nanos)| word.store(cycles(nanos).into(), Relaxed));
    }
}

/// A [`Hush`] for calls that stay in their slot's line, and one for those that use its window.
pub struct Hushes([CachePadded<Mutex<Hush>>; 2]);

impl Hushes {
    pub fn new(region: &Region) -> Self {
        Self([(0, 5), (1, 10)].map(|(class, step)| {
            let hush = Hush::new(step);
            set_hush(region, class, hush.waits());
            Mutex::new(hush).into()
        }))
    }

    /// Learns from a sample of short, switchless calls that this thread made or served back to back.
    #[cold]
    pub fn tune(&self, region: &Region, link: &Link<'_>, direction: Direction, sample: &Sample) {
        thread_local!(static LAST: std::cell::Cell<(u64, u64)> = const { std::cell::Cell::new((0, 0)) });
        let (last_end, last_serial) = LAST.get();
        let calls = sample.serial.wrapping_sub(last_serial);
        if calls < 8 {
            return;
        }
        LAST.set((sample.end, sample.serial));
        let interval = sample.end.saturating_sub(last_end) / calls / u64::from(sample.transitions);
        if sample.switchless && (1..2_000).contains(&interval) {
            let own = sample.end.saturating_sub(sample.start) / u64::from(sample.transitions);
            let hosts_part = if direction == Direction::Ocall { own } else { interval.saturating_sub(own) };
            let class = usize::from(link.is(Flag::Windowed));
            if let Some(waits) = self.0[class].try_lock().ok().and_then(|mut hush| hush.observe(interval, hosts_part)) {
                set_hush(region, class, waits);
            }
        }
    }
}
