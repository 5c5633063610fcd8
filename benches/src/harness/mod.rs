//! Times contenders in alternation. The distance between two cores changes from second to second, so only ratios
//! within one round mean much.

mod contender;
mod results;
mod threads;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{ensure, Context, Result};
use backends::Kind;
pub use contender::Contender;
use criterion::{Criterion, SamplingMode};
pub use results::{Machine, Results, Row};

/// How long a group is measured.
#[derive(Clone, Copy)]
pub struct Pace {
    /// How many turns each contender gets, at least. No fewer than 10.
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
    pub const SLOW: Self = Self { rounds: 15, turn: Duration::from_millis(20), lead_in: Duration::from_millis(3) };
}

/// A run in progress.
pub struct Bench {
    /// The backend that was asked for.
    pub backend: Kind,
    /// The user's file for the file workloads.
    pub file: Option<PathBuf>,
    /// The suite that is running.
    pub suite: String,
    /// What has been found so far.
    pub results: Results,
    only: Option<String>,
    criterion: Criterion,
}

/// Nanoseconds a call, for each contender in each round.
pub struct Rounds {
    times: Vec<Vec<f64>>,
    floors: Vec<usize>,
}

impl Rounds {
    /// The median over the rounds of `figure`, which gets each contender's time.
    pub fn median(&self, figure: impl Fn(&[f64]) -> f64) -> f64 {
        median(self.times.iter().map(|round| figure(round)).collect())
    }

    /// The time of contender number `a` over that of number `b`.
    pub fn ratio(&self, a: usize, b: usize) -> f64 {
        self.median(|round| round[a] / round[b])
    }

    /// A contender's time over the fastest floor's.
    pub fn over_floor(&self, index: usize) -> f64 {
        self.median(|round| round[index] / self.floors.iter().map(|&floor| round[floor]).fold(f64::NAN, f64::min))
    }
}

/// The middle value.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Percentiles 1 to 99.
pub fn percentiles(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    (1..100).filter_map(|percent| values.get(values.len() * percent / 100).copied()).collect()
}

impl Bench {
    /// Checks the user's file, if there is one.
    pub fn new(backend: Kind, file: Option<PathBuf>, only: Option<String>) -> Result<Self> {
        if let Some(path) = &file {
            let kind = std::fs::File::open(path).and_then(|file| file.metadata());
            ensure!(
                kind.with_context(|| format!("cannot read {}", path.display()))?.is_file(),
                "{} is not a file",
                path.display()
            );
        }
        let criterion = Criterion::default().without_plots().nresamples(1001).warm_up_time(Duration::from_nanos(1));
        let results = Results { machine: Machine::this(backend.to_string()), ..Results::default() };
        Ok(Self { backend, file, suite: String::new(), results, only, criterion })
    }

    /// Whether `--only` lets this group run.
    pub fn wants(&self, group: &str) -> bool {
        self.only.as_ref().is_none_or(|only| group.contains(only))
    }

    /// Measures a group and adds its rows, unless `--only` leaves it out. criterion takes the samples and keeps its
    /// history of the first contender; each of its iterations is one round of them all.
    pub fn compare(&mut self, group: &str, pace: Pace, mut contenders: Vec<Contender<'_>>) -> Option<Rounds> {
        self.wants(group).then_some(())?;
        let mut turns: Vec<_> = contenders.iter_mut().map(|contender| Turn::calibrate(contender, pace)).collect();
        let mut times = Vec::new();
        let mut round = || {
            // Whoever follows a polling contender pays for its last polls, so the order rotates.
            let (mut round, count) = (vec![0.0; turns.len()], turns.len());
            for index in (0..count).map(|place| (place + times.len()) % count) {
                round[index] = turns[index].take(&mut contenders[index], pace);
            }
            times.push(round);
            times[times.len() - 1][0]
        };
        let start = Instant::now();
        round();
        let mut sampler = self.criterion.benchmark_group(&self.suite);
        // With time for a little under one round to a sample, criterion takes one or two, and does not complain.
        sampler.sampling_mode(SamplingMode::Flat).sample_size((pace.rounds / 2).max(10));
        sampler.measurement_time(start.elapsed() * (pace.rounds.max(20) as u32) * 3 / 4);
        sampler.bench_function(group, |bencher| {
            bencher.iter_custom(|rounds| Duration::from_secs_f64((0..rounds).map(|_| round()).sum::<f64>() / 1e9));
        });
        sampler.finish();

        let floors = (0..contenders.len()).filter(|&index| contenders[index].is_floor).collect();
        let rounds = Rounds { times, floors };
        for (index, (contender, turn)) in contenders.iter().zip(turns).enumerate() {
            let mut times: Vec<_> = rounds.times.iter().map(|round| round[index]).collect();
            times.sort_by(f64::total_cmp);
            // The order statistics that bracket the median 95 times in 100.
            let margin = (times.len() / 2).saturating_sub((0.98 * (times.len() as f64).sqrt()).ceil() as usize);
            let [switchless, ordinary] = turn.counted;
            self.add(Row {
                group: group.into(),
                name: contender.name.clone(),
                unit: "ns".into(),
                interval: Some([times[margin], times[times.len() - 1 - margin]]),
                median: Some(median(times)),
                percentiles: percentiles(turn.single_calls),
                over_floor: (!rounds.floors.is_empty() && !contender.is_floor).then(|| rounds.over_floor(index)),
                switchless: (switchless + ordinary > 0).then(|| switchless as f64 / (switchless + ordinary) as f64),
                ..Row::default()
            });
        }
        Some(rounds)
    }

    /// Adds a row to the running suite.
    pub fn add(&mut self, row: Row) {
        self.results.rows.push(Row { suite: self.suite.clone(), ..row });
    }

    /// Adds a row of one figure.
    pub fn figure(&mut self, group: &str, name: impl Into<String>, value: f64, unit: &str) {
        self.add(Row {
            group: group.into(),
            name: name.into(),
            unit: unit.into(),
            median: Some(value),
            ..Row::default()
        });
    }

    /// Records a ratio that has a target.
    pub fn ratio(&mut self, id: &str, value: f64) {
        // Without a floor, as on one core, there is no ratio.
        if value.is_finite() {
            self.results.ratios.insert(id.into(), value);
        }
    }

    /// Says that something was skipped, and why.
    pub fn skip(&mut self, what: &str, why: impl std::fmt::Display) {
        self.results.notes.push(format!("Skipped {what}: {why}"));
    }
}

/// One contender's share of each round.
struct Turn {
    /// The latest time of a call, in seconds.
    estimate: f64,
    single_calls: Vec<f64>,
    /// Calls that went switchless, and those that did not.
    counted: [u64; 2],
    /// What timing a batch of no calls reports.
    overhead: Duration,
}

impl Turn {
    fn calibrate(contender: &mut Contender<'_>, pace: Pace) -> Self {
        let mut turn =
            Self { estimate: pace.turn.as_secs_f64(), single_calls: vec![], counted: [0; 2], overhead: Duration::ZERO };
        if contender.has_single_calls {
            turn.overhead = (0..99).map(|_| (contender.batch)(0)).min().unwrap_or_default();
        }
        (contender.around)(true);
        turn.run_for(contender, pace.turn * 4);
        (contender.around)(false);
        turn
    }

    /// Calls for about `time`, however wrong the estimate is, and returns the nanoseconds a call.
    fn run_for(&mut self, contender: &mut Contender<'_>, time: Duration) -> f64 {
        let (mut calls, mut spent, start) = (0, Duration::ZERO, Instant::now());
        let mut count = (time.as_secs_f64() / self.estimate / 8.0) as u64;
        while calls == 0 || (spent < time * 9 / 10 && start.elapsed() < time * 4) {
            spent += (contender.batch)(count.max(1));
            calls += count.max(1);
            self.estimate = (spent.as_secs_f64() / calls as f64).max(1e-10);
            count = ((time.saturating_sub(spent).as_secs_f64() / self.estimate) as u64).min(calls * 16);
        }
        self.estimate * 1e9
    }

    fn take(&mut self, contender: &mut Contender<'_>, pace: Pace) -> f64 {
        let counts = |contender: &Contender<'_>| contender.counts.as_ref().map_or([0; 2], |counts| counts());
        let before = counts(contender);
        (contender.around)(true);
        if self.estimate < 10.0 * pace.lead_in.as_secs_f64() {
            self.run_for(contender, pace.lead_in);
        }
        let time = self.run_for(contender, pace.turn);
        if contender.has_single_calls {
            let count = (pace.turn.as_secs_f64() / self.estimate / 4.0).clamp(1.0, 200.0) as usize;
            let single = |_| (contender.batch)(1).saturating_sub(self.overhead).as_nanos() as f64;
            self.single_calls.extend((0..count).map(single));
        }
        (contender.around)(false);
        let after = counts(contender);
        (0..2).for_each(|route| self.counted[route] += after[route] - before[route]);
        // Workers go on polling for a moment, which must not cost the next contender its core.
        std::thread::sleep(Duration::from_micros(150));
        time
    }
}
