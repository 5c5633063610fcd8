//! Plays a caller against a tuner.

use enclave_calls_policy::constants::MICRO;
use enclave_calls_policy::{Reason, Sample, Traits, Tuner};

const JAIL: Traits = Traits { transition: 10 * MICRO, longest_gap: 50 * MICRO, is_ocall: false };

/// One caller, on a clock of its own.
pub struct Caller {
    pub tuner: Tuner,
    pub now: u64,
    /// It calls so many methods in turn. The others are switchless.
    pub methods: u64,
    pub streams: bool,
}

impl Caller {
    pub fn starting(switchless: bool) -> Self {
        Self { tuner: Tuner::new(switchless, Reason::Unmeasured), now: 0, methods: 1, streams: false }
    }

    /// Calls for `time`, at these ordinary and switchless costs. Returns the share of it spent switchless.
    pub fn call(&mut self, time: u64, costs: [u64; 2], gap: u64) -> f64 {
        self.call_at(time, || costs, gap)
    }

    /// The same, with new costs for each sample.
    pub fn call_at(&mut self, time: u64, mut costs: impl FnMut() -> [u64; 2], gap: u64) -> f64 {
        let (until, mut spent_switchless) = (self.now + time, 0);
        while self.now < until {
            let (switchless, calls) = (self.tuner.switchless, u64::from(self.tuner.period()));
            let costs = costs();
            let cost = costs[usize::from(switchless)];
            let (all_calls, time) = (calls * self.methods, calls * (cost + gap + (self.methods - 1) * costs[1]));
            self.now += time;
            spent_switchless += time * u64::from(switchless);
            let (start, end) = (self.now - cost, self.now);
            let sample = Sample {
                start,
                end,
                calls,
                all_calls,
                serial: 0,
                transitions: 1,
                cores_woken: 0,
                switchless,
                streamed: self.streams,
                was_routed: true,
            };
            self.tuner.observe(&sample, JAIL);
        }
        spent_switchless as f64 / time as f64
    }
}
