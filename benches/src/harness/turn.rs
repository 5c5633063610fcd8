//! One contender's share of each round.

use std::time::{Duration, Instant};

use super::contender::Contender;

/// How long a group is measured.
#[derive(Clone, Copy)]
pub struct Pace {
    /// How many turns each contender gets, unless the machine is too busy for that.
    pub rounds: usize,
    /// The timed part of a turn, or one call if that is longer.
    pub turn: Duration,
    /// The part before it, in which threads wake and caches fill.
    pub lead_in: Duration,
}

impl Pace {
    /// For one caller and short calls.
    pub const BRISK: Self = Self { rounds: 100, turn: Duration::from_millis(2), lead_in: Duration::from_micros(700) };
    /// For long calls, or many threads.
    pub const SLOW: Self = Self { rounds: 20, turn: Duration::from_millis(20), lead_in: Duration::from_millis(3) };
}

pub struct Turn {
    /// The latest time of a call, in seconds.
    estimate: f64,
    pub single_calls: Vec<f64>,
    /// Calls that went switchless, and those that did not.
    pub counted: [u64; 2],
    /// What timing a batch of no calls reports.
    overhead: Duration,
    /// How long one call took before the rounds, with any pause that belongs to it.
    pub first_call: Duration,
}

impl Turn {
    pub fn calibrate(contender: &mut Contender<'_>, pace: Pace) -> Self {
        let mut turn = Self {
            estimate: pace.turn.as_secs_f64(),
            single_calls: vec![],
            counted: [0; 2],
            overhead: Duration::ZERO,
            first_call: Duration::ZERO,
        };
        if contender.has_single_calls {
            turn.overhead = (0..99).map(|_| (contender.batch)(0)).min().unwrap_or_default();
        }
        (contender.around)(true);
        turn.run_for(contender, pace.turn * 4);
        let start = Instant::now();
        (contender.batch)(1);
        turn.first_call = start.elapsed();
        (contender.around)(false);
        turn
    }

    /// Calls for about `time`, however wrong the estimate is, and returns the nanoseconds a call.
    fn run_for(&mut self, contender: &mut Contender<'_>, time: Duration) -> f64 {
        let (mut calls, mut spent, start) = (0, Duration::ZERO, Instant::now());
        let most = contender.most_in_a_batch;
        let mut count = ((time.as_secs_f64() / self.estimate / 8.0) as u64).min(most);
        while calls == 0 || (spent < time * 9 / 10 && start.elapsed() < time * 4) {
            spent += (contender.batch)(count.max(1));
            calls += count.max(1);
            self.estimate = (spent.as_secs_f64() / calls as f64).max(1e-10);
            count = ((time.saturating_sub(spent).as_secs_f64() / self.estimate) as u64).min(calls * 16).min(most);
        }
        self.estimate * 1e9
    }

    pub fn take(&mut self, contender: &mut Contender<'_>, pace: Pace) -> f64 {
        let counts = |contender: &Contender<'_>| contender.counts.as_ref().map_or([0; 2], |counts| counts());
        let before = counts(contender);
        (contender.around)(true);
        if self.estimate < 10.0 * pace.lead_in.as_secs_f64() {
            self.run_for(contender, pace.lead_in);
        }
        let time = self.run_for(contender, pace.turn);
        if contender.has_single_calls {
            let count = (pace.turn.as_secs_f64() / self.estimate / 4.0)
                .clamp(1.0, contender.most_in_a_batch.min(200) as f64) as usize;
            let single = |_| (contender.batch)(1).saturating_sub(self.overhead).as_nanos() as f64;
            self.single_calls.extend((0..count).map(single));
        }
        if let Some(time_each) = &mut contender.time_each {
            self.single_calls.extend(time_each(pace.turn / 2));
        }
        (contender.around)(false);
        let after = counts(contender);
        (0..2).for_each(|route| self.counted[route] += after[route] - before[route]);
        // Workers go on polling for a moment, which must not cost the next contender its core.
        std::thread::sleep(Duration::from_micros(150));
        time
    }
}
