//! Times contenders in alternation. The distance between two cores changes from second to second, so only ratios
//! within one round mean much.

mod contender;
mod load;
pub mod ratios;
mod results;
mod threads;
mod turn;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use backends::Kind;
pub use contender::Contender;
pub use results::{Callers, Distance, Machine, Results, Row};
pub use turn::Pace;
use turn::Turn;

/// Fewer rounds give no median worth the name.
const FEWEST_ROUNDS: usize = 5;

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
    /// A bare round trip between two cores, which shows how far apart they are.
    pub probe: Option<Contender<'static>>,
    only: Option<String>,
    /// The latest group, and the probe's time in each of its rounds.
    probed: (String, Vec<f64>),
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
        let results = Results { machine: Machine::this(backend.to_string()), ..Results::default() };
        Ok(Self { backend, file, suite: String::new(), results, probe: None, only, probed: Default::default() })
    }

    /// Whether `--only` lets this group run.
    pub fn wants(&self, group: &str) -> bool {
        self.only.as_ref().is_none_or(|only| group.contains(only))
    }

    /// Measures a group and adds its rows, unless `--only` leaves it out.
    pub fn compare(&mut self, group: &str, pace: Pace, mut contenders: Vec<Contender<'_>>) -> Option<Rounds> {
        self.wants(group).then_some(())?;
        let mut turns: Vec<_> = contenders.iter_mut().map(|contender| Turn::calibrate(contender, pace)).collect();
        eprintln!("{}: {group}", self.suite);
        let (mut times, mut round_trips, start) = (Vec::new(), Vec::new(), Instant::now());
        // A turn takes its planned time, or for long calls three of those. A busy machine gets twice that.
        let planned = |turn: &Turn| (pace.lead_in + pace.turn * 5 + Duration::from_millis(1)).max(turn.first_call * 3);
        let allowed = turns.iter().map(planned).sum::<Duration>() * pace.rounds as u32 * 2;
        while times.len() < pace.rounds && (times.len() < FEWEST_ROUNDS || start.elapsed() < allowed) {
            // Whoever follows a polling contender pays for its last polls, so the order rotates.
            let (mut round, count) = (vec![0.0; turns.len()], turns.len());
            for index in (0..count).map(|place| (place + times.len()) % count) {
                round[index] = turns[index].take(&mut contenders[index], pace);
            }
            times.push(round);
            round_trips.extend(self.round_trip());
        }
        if times.len() < pace.rounds {
            let (had, planned) = (times.len(), pace.rounds);
            self.results.notes.push(format!("The machine was busy: \"{group}\" had {had} of its {planned} rounds."));
        }
        self.probed = (group.into(), round_trips);

        let floors = (0..contenders.len()).filter(|&index| contenders[index].is_floor).collect();
        let rounds = Rounds { times, floors };
        for (index, (contender, mut turn)) in contenders.iter().zip(turns).enumerate() {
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
                callers: contender.time_each.is_some().then(|| Callers::of(&mut turn.single_calls)).flatten(),
                percentiles: percentiles(turn.single_calls),
                over_floor: (!rounds.floors.is_empty() && !contender.is_floor).then(|| rounds.over_floor(index)),
                switchless: (switchless + ordinary > 0).then(|| switchless as f64 / (switchless + ordinary) as f64),
                ..Row::default()
            });
        }
        Some(rounds)
    }

    fn round_trip(&mut self) -> Option<f64> {
        const TRIPS: u64 = 200;
        let probe = self.probe.as_mut()?;
        (probe.around)(true);
        let time = (0..3).map(|_| (probe.batch)(TRIPS)).min();
        (probe.around)(false);
        time.map(|time| time.as_nanos() as f64 / TRIPS as f64)
    }

    /// Says so if other programs use the cores. The run's own threads have to be asleep.
    pub fn check_load(&mut self) {
        if let Some(share) = load::busy_share().filter(|&share| share > 0.15) {
            let (suite, percent) = (&self.suite, 100.0 * share);
            self.results
                .notes
                .push(format!("The machine was busy: {percent:.0}% of its cores were in use before {suite}."));
        }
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
            let is_probed = self.results.rows.last().is_some_and(|row| row.group == self.probed.0);
            let round_trips = if is_probed { self.probed.1.clone() } else { Vec::from_iter(self.round_trip()) };
            self.results.distances.extend(Distance::of(round_trips).map(|distance| (id.into(), distance)));
            self.results.ratios.insert(id.into(), value);
        }
    }

    /// Says that something was skipped, and why.
    pub fn skip(&mut self, what: &str, why: impl std::fmt::Display) {
        self.results.notes.push(format!("Skipped {what}: {why}"));
    }
}
