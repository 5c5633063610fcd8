//! How a run differs from an earlier one.

use std::collections::HashMap;
use std::fmt;

use maud::{Html, html};

use super::setting;
use crate::harness::{Results, Row, ratios};

const HEADINGS: [&str; 5] = ["", "earlier", "now", "change", "change ÷ floor"];
const LEGEND: &str = "* The 95% intervals do not overlap. A machine's speed drifts between runs, so the change in the \
                      ratio to the floor says more.";

pub struct Comparison {
    summary: String,
    lines: Vec<[String; 5]>,
}

fn change(earlier: Option<f64>, now: Option<f64>) -> String {
    let percent = earlier.zip(now).map(|(earlier, now)| 100.0 * (now - earlier) / earlier.abs());
    percent.filter(|percent| percent.is_finite()).map(|percent| format!("{percent:+.1}%")).unwrap_or_default()
}

impl Comparison {
    pub fn new(earlier: &Results, now: &Results) -> Self {
        let ratios = now.ratios.iter().filter_map(|(id, &now)| {
            let &earlier = earlier.ratios.get(id)?;
            let change = change(Some(earlier), Some(now));
            Some([ratios::in_words(id).into(), format!("{earlier:.3}"), format!("{now:.3}"), change, String::new()])
        });
        let name = |row: &Row| format!("{}: {}: {}", row.suite, row.group, row.name);
        let by_name: HashMap<_, _> = earlier.rows.iter().map(|row| ((name(row), &row.unit), row)).collect();
        let pairs = now.rows.iter().filter_map(|row| Some((*by_name.get(&(name(row), &row.unit))?, row)));
        let pairs: Vec<_> = pairs.collect();
        let rows = pairs.iter().map(|&(earlier, now)| {
            let are_apart = earlier.interval.zip(now.interval).is_some_and(|(a, b)| a[1] < b[0] || b[1] < a[0]);
            let of_median = change(earlier.median, now.median) + if are_apart { "*" } else { "" };
            [name(now), earlier.shown(), now.shown(), of_median, change(earlier.over_floor, now.over_floor)]
        });
        let (then, common) = (setting(&earlier.machine), pairs.len());
        let place =
            if then == setting(&now.machine) { "the same setup".into() } else { format!("another setup: {then}") };
        let [gone, new] = [earlier, now].map(|run| run.rows.len().saturating_sub(common));
        let summary = format!(
            "The earlier run was on {place}. Rows in both: {common}; only in the earlier: {gone}; only in this: {new}."
        );
        Self { summary, lines: ratios.chain(rows).collect() }
    }

    pub fn table(&self) -> Html {
        html! {
            p { (self.summary) }
            p.note { (LEGEND) }
            .scroll { table {
                tr { @for heading in HEADINGS { th { (heading) } } }
                @for line in &self.lines { tr { @for cell in line { td { (cell) } } } }
            } }
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.summary)?;
        for [name, earlier, now, change, over_floor] in [HEADINGS.map(String::from)].iter().chain(&self.lines) {
            writeln!(f, "{}", format!("{earlier:>12} {now:>12} {change:>9} {over_floor:>15}  {name}").trim_end())?;
        }
        f.write_str(LEGEND)
    }
}
