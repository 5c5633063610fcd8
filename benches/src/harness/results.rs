//! What a run found, as JSON and as a table.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::ratios;

/// A whole run.
#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    /// Where it ran.
    pub machine: Machine,
    /// What was measured, in order.
    pub rows: Vec<Row>,
    /// The ratios that have targets, by id.
    pub ratios: BTreeMap<String, f64>,
    /// How far apart the cores were for each of those.
    #[serde(default)]
    pub distances: BTreeMap<String, Distance>,
    /// What was skipped and why, and when the machine was busy.
    pub notes: Vec<String>,
}

/// The machine of a run.
#[derive(Default, Serialize, Deserialize)]
pub struct Machine {
    /// The processor's name.
    pub cpu: String,
    /// The cores that the run could use.
    pub cores: usize,
    /// The kernel's release.
    pub kernel: String,
    /// The backend that was asked for.
    pub backend: String,
}

/// One measurement.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Row {
    /// The suite that it is from.
    pub suite: String,
    /// The rows of a group were measured in alternation.
    pub group: String,
    /// Its name within the group.
    pub name: String,
    /// `ns` for the time of one call, or another unit.
    pub unit: String,
    /// The median of the rounds. `None` if it is not available; the name then says why.
    pub median: Option<f64>,
    /// The median's 95% confidence interval.
    pub interval: Option<[f64; 2]>,
    /// Percentiles 1 to 99 of calls that were timed one by one.
    pub percentiles: Vec<f64>,
    /// The median ratio to the group's floor.
    pub over_floor: Option<f64>,
    /// The share of calls that went switchless, from 0 to 1.
    pub switchless: Option<f64>,
    /// Set if several callers made the calls. `median` is then the time between two of their calls' ends.
    #[serde(default)]
    pub callers: Option<Callers>,
}

/// Nanoseconds that one of several callers waited for a call.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Callers {
    pub median: f64,
    pub p999: f64,
    pub longest: f64,
}

impl Callers {
    pub(super) fn of(times: &mut [f64]) -> Option<Self> {
        times.sort_unstable_by(f64::total_cmp);
        Some(Self { longest: *times.last()?, median: times[times.len() / 2], p999: times[times.len() * 999 / 1000] })
    }
}

/// The bare round trip between two cores while a ratio was measured: its lower and upper quartile, in nanoseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Distance(pub f64, pub f64);

impl Distance {
    /// Cores that share a cache answer in less, and others in more.
    const FAR: f64 = 120.0;

    pub(super) fn of(mut round_trips: Vec<f64>) -> Option<Self> {
        round_trips.sort_by(f64::total_cmp);
        Some(Self(*round_trips.get(round_trips.len() / 4)?, round_trips[round_trips.len() * 3 / 4]))
    }

    /// `near`, `far` or `mixed`.
    pub fn name(self) -> &'static str {
        match (self.0 < Self::FAR, self.1 < Self::FAR) {
            (true, true) => "near",
            (false, false) => "far",
            _ => "mixed",
        }
    }
}

impl Results {
    /// The rows that were measured together. The five microbenchmarks come first.
    pub fn groups(&self) -> impl Iterator<Item = &[Row]> {
        let mut groups = Vec::from_iter(self.rows.chunk_by(|a, b| (&a.suite, &a.group) == (&b.suite, &b.group)));
        groups.sort_by_key(|rows| !rows[0].is_microbenchmark());
        groups.into_iter()
    }

    /// Each ratio in words, with its value and the distance of the cores.
    pub fn described_ratios(&self) -> impl Iterator<Item = (&str, f64, &'static str)> {
        let cores = |id| self.distances.get(id).map_or("", |distance| distance.name());
        self.ratios.iter().map(move |(id, &value)| (ratios::in_words(id), value, cores(id)))
    }
}

impl Machine {
    pub(super) fn this(backend: String) -> Self {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let name = |line: &str| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim().to_owned());
        let (cpu, kernel) = (read("/proc/cpuinfo").lines().find_map(name), read("/proc/sys/kernel/osrelease"));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { cpu: cpu.unwrap_or_default(), cores, kernel: kernel.trim().into(), backend }
    }
}

impl Row {
    /// How the group of each of the five microbenchmarks starts.
    pub const MICROBENCHMARK: &str = "microbenchmark ";

    /// Whether it is of one of those.
    pub fn is_microbenchmark(&self) -> bool {
        self.group.starts_with(Self::MICROBENCHMARK)
    }

    /// The median with its unit, or for several callers their throughput.
    pub fn shown(&self) -> String {
        match (self.median, self.callers) {
            (Some(median), Some(_)) => format!("{:.0} calls/s", 1e9 / median),
            (Some(median), None) => self.show(median),
            (None, _) => "n/a".into(),
        }
    }

    /// For several callers, what one of their calls took.
    pub fn shown_callers(&self) -> Option<String> {
        let [median, p999, longest] =
            self.callers.map(|it| [it.median, it.p999, it.longest].map(|ns| self.show(ns)))?;
        Some(format!("a call: median {median}, p99.9 {p999}, longest {longest}"))
    }

    /// A value of this row with its unit, to three or four digits.
    pub fn show(&self, value: f64) -> String {
        let (value, unit) = match (self.unit.as_str(), value) {
            ("ns", 1e9..) => (value / 1e9, "s"),
            ("ns", 1e6..) => (value / 1e6, "ms"),
            ("ns", 1e3..) => (value / 1e3, "µs"),
            (unit, _) => (value, unit),
        };
        format!("{value:.*} {unit}", usize::from(value < 100.0) + usize::from(value < 10.0))
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Machine { cpu, cores, kernel, backend } = &self.machine;
        writeln!(f, "{cpu}, {cores} cores, Linux {kernel}; backend {backend}")?;
        let width = self.rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0);
        writeln!(f, "  {:width$}  {:>16}  {:>10}  {:>8}  {:>10}", "", "median", "p99", "÷ floor", "switchless")?;
        for group in self.groups() {
            writeln!(f, "{}: {}", group[0].suite, group[0].group)?;
            for row in group {
                let (median, callers) = (row.shown(), row.shown_callers().unwrap_or_default());
                let p99 = row.percentiles.last().map(|&p99| row.show(p99)).unwrap_or_default();
                let ratio = row.over_floor.map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
                let share = row.switchless.map(|share| format!("{:.0}%", 100.0 * share)).unwrap_or_default();
                writeln!(
                    f,
                    "{}",
                    format!("  {:width$}  {median:>16}  {p99:>10}  {ratio:>8}  {share:>10}  {callers}", row.name)
                        .trim_end()
                )?;
            }
        }
        if !self.ratios.is_empty() {
            write!(f, "\n   ratio  cores")?;
        }
        self.described_ratios().try_for_each(|(words, ratio, cores)| write!(f, "\n{ratio:8.3}  {cores:5}  {words}"))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}
