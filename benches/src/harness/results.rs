//! What a run found, as JSON and as a table.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A whole run.
#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    /// Where it ran.
    pub machine: Machine,
    /// What was measured, in order.
    pub rows: Vec<Row>,
    /// The ratios that have targets, by id.
    pub ratios: BTreeMap<String, f64>,
    /// What was skipped, and why.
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
        writeln!(f, "  {:width$}  {:>12}  {:>10}  {:>8}  {:>10}", "", "median", "p99", "÷ floor", "switchless")?;
        for group in self.rows.chunk_by(|a, b| (&a.suite, &a.group) == (&b.suite, &b.group)) {
            writeln!(f, "{}: {}", group[0].suite, group[0].group)?;
            for row in group {
                let median = row.median.map_or("n/a".into(), |median| row.show(median));
                let p99 = row.percentiles.last().map(|&p99| row.show(p99)).unwrap_or_default();
                let ratio = row.over_floor.map(|ratio| format!("{ratio:.2}")).unwrap_or_default();
                let share = row.switchless.map(|share| format!("{:.0}%", 100.0 * share)).unwrap_or_default();
                writeln!(
                    f,
                    "{}",
                    format!("  {:width$}  {median:>12}  {p99:>10}  {ratio:>8}  {share:>10}", row.name).trim_end()
                )?;
            }
        }
        self.ratios.iter().try_for_each(|(id, ratio)| write!(f, "\n{id:36} {ratio:.3}"))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}
