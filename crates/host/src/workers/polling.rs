//! Turns times into counts of polls and cycles, as an enclave has no clock.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use enclave_calls_core::boundary::Region;
use enclave_calls_core::protocol::{Flag, Link};
use enclave_calls_core::sync::delay;
use enclave_calls_policy::Sample;
use enclave_calls_policy::constants::{DELAY_CALLS, DELAY_STEPS, REPLY_POLLING, WORKER_POLLING};
use enclave_calls_policy::poll_delay::{self, DelayTuner, Delays};
use enclave_calls_policy::settings::Settings;
use enclave_calls_policy::workers::pickup_polling;

use crate::sampled::Sampled;

/// How many of the things that `repeat` does so many times take about `nanos`.
fn count_in(nanos: u64, cost: &OnceLock<u64>, repeat: impl Fn(u32)) -> u32 {
    const TIMED: u32 = 1024;
    let measure = |_| {
        let start = Instant::now();
        repeat(TIMED);
        start.elapsed().as_nanos().max(1) as u64
    };
    (nanos * u64::from(TIMED)).div_ceil(*cost.get_or_init(|| (0..5).map(measure).min().unwrap_or(1))) as u32
}

/// PAUSE takes from 3 to 50 ns, depending on the processor.
fn polls(nanos: u64) -> u32 {
    static COST: OnceLock<u64> = OnceLock::new();
    count_in(nanos, &COST, |count| (0..count).for_each(|_| std::hint::spin_loop()))
}

/// How often each kind of thread polls before it gives up.
#[derive(Default)]
pub struct Polls {
    /// The user's choice for callers, and for workers.
    chosen: [Option<u32>; 2],
    /// A caller's, for a worker that is awake and for one that has just been woken.
    pub pickup: [AtomicU32; 2],
    pub reply: AtomicU32,
    pub worker: AtomicU32,
}

impl Polls {
    pub fn new(settings: &Settings) -> Self {
        Self { chosen: [settings.caller_retries, settings.worker_retries], ..Self::default() }
    }

    /// Works the counts out, and tells the enclave. On one core, the thread that is polled for cannot be running.
    pub fn set(&self, region: &Region, cores: usize, transition: u64) {
        let (shared, [caller, worker]) = (&region.control().settings, self.chosen);
        let count = |chosen: Option<u32>, time| chosen.unwrap_or_else(|| if cores > 1 { polls(time) } else { 0 });
        self.pickup[1].store(count(caller, REPLY_POLLING / 2), Relaxed);
        for (own, word, count) in [
            (&self.pickup[0], &shared.pickup_retries, count(caller, pickup_polling(transition))),
            (&self.reply, &shared.reply_retries, count(None, REPLY_POLLING)),
            (&self.worker, &shared.worker_retries, count(worker, WORKER_POLLING)),
        ] {
            own.store(count, Relaxed);
            word.store(count.into(), Relaxed);
        }
    }
}

fn publish(region: &Region, class: usize, Delays { host, enclave }: Delays) {
    static COST: OnceLock<u64> = OnceLock::new();
    for (queue, by_role) in region.control().queues.iter().zip([[host, enclave], [enclave, host]]) {
        for (word, nanos) in queue.poll_delays[class].iter().zip(by_role) {
            word.store(count_in(nanos, &COST, delay).into(), Relaxed);
        }
    }
}

/// A tuner for calls that stay in their slot's line, and one for those that use its window.
pub struct PollDelays([Sampled<DelayTuner>; 2]);

impl PollDelays {
    pub fn new(region: &Region) -> Self {
        Self([0, 1].map(|class| {
            let tuner = DelayTuner::new(DELAY_STEPS[class]);
            publish(region, class, tuner.delays());
            Sampled::new(tuner)
        }))
    }

    /// Learns from a sample of calls that this thread made or served.
    #[cold]
    pub fn tune(&self, region: &Region, link: &Link<'_>, is_ocall: bool, sample: &Sample) {
        thread_local!(static LAST: Cell<(u64, u64)> = const { Cell::new((0, 0)) });
        let (last_end, last_serial) = LAST.get();
        let (calls, class) = (sample.serial.wrapping_sub(last_serial), usize::from(link.is(Flag::Windowed)));
        if calls < DELAY_CALLS {
            return;
        }
        LAST.set((sample.end, sample.serial));
        let observe = |(interval, hosts_part)| self.0[class].for_sample(sample)?.observe(interval, hosts_part);
        let timing = poll_delay::timing(sample, calls, sample.end.saturating_sub(last_end), is_ocall);
        if let Some(delays) = timing.and_then(observe) {
            publish(region, class, delays);
        }
    }
}
