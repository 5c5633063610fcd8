//! Finds sweeps by name: rows whose groups or names differ only in one quantity, as "1 KiB" and "100 KB" do. A suite
//! that adds one gets its chart with no change here.

use std::collections::HashMap;

use super::lines::Chart;
use crate::harness::Row;

const SIZES: [(&str, f64); 5] = [("B", 1.0), ("KB", 1e3), ("KiB", 1024.0), ("MB", 1e6), ("MiB", 1_048_576.0)];

/// One quantity of a text.
struct Quantity {
    /// The text with `N` for the quantity.
    pattern: String,
    value: f64,
    label: String,
}

/// A chart, and the numbers of the rows that it shows.
pub type Sweep<'a> = (Chart<'a>, Vec<usize>);

fn quantities(text: &str) -> Vec<Quantity> {
    let words: Vec<&str> = text.split(' ').collect();
    let bare = |word: &str| word.trim_end_matches([',', ':']).to_owned();
    let quantity = |at: usize| {
        let count: u64 = bare(words[at]).replace(',', "").parse().ok()?;
        let size = words.get(at + 1).and_then(|word| SIZES.iter().find(|size| size.0 == bare(word)));
        let end = at + 1 + usize::from(size.is_some());
        let spelled = words[at..end].join(" ");
        let label = bare(&spelled);
        let pattern = [&words[..at], &[&*spelled.replace(&label, "N")], &words[end..]].concat().join(" ");
        Some(Quantity { pattern, value: count as f64 * size.map_or(1.0, |size| size.1), label })
    };
    (0..words.len()).filter_map(quantity).collect()
}

/// The same for a pattern's singular and plural.
fn stem(pattern: &str) -> Vec<String> {
    pattern.split([' ', ',']).map(|word| word.trim_end_matches('s').to_owned()).collect()
}

/// The sweeps of three values or more. A grid, in which several quantities vary, is left to the tables.
pub fn find(rows: &[Row]) -> Vec<Sweep<'_>> {
    let (mut sweeps, mut places) = (Vec::<Sweep<'_>>::new(), HashMap::new());
    for (number, row, median) in rows.iter().enumerate().filter_map(|(number, row)| Some((number, row, row.median?))) {
        let in_group = quantities(&row.group).into_iter().map(|each| (each.pattern.clone(), row.name.clone(), each));
        let in_name = quantities(&row.name).into_iter().map(|each| (row.group.clone(), each.pattern.clone(), each));
        for (title, name, quantity) in in_group.chain(in_name) {
            let place = *places.entry((&row.suite, &row.unit, stem(&title))).or_insert_with(|| {
                let title = format!("{}: {title}", row.suite);
                sweeps.push((Chart { title, like: row, ticks: vec![], series: vec![] }, vec![]));
                sweeps.len() - 1
            });
            let ((chart, members), x) = (&mut sweeps[place], quantity.value.ln_1p());
            chart.ticks.push((x, quantity.label));
            match chart.series.iter_mut().find(|series| stem(&series.0) == stem(&name)) {
                Some(series) => series.1.push((x, median)),
                None => chart.series.push((name, vec![(x, median)])),
            }
            members.push(number);
        }
    }
    sweeps.retain_mut(|(chart, _)| {
        chart.ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        chart.ticks.dedup();
        chart.series.retain(|series| series.1.len() >= 3);
        chart.series.iter_mut().for_each(|series| series.1.sort_by(|a, b| a.0.total_cmp(&b.0)));
        chart.ticks.len() >= 3 && !chart.series.is_empty()
    });
    let mut appearances = vec![0; rows.len()];
    sweeps.iter().flat_map(|sweep| &sweep.1).for_each(|&member| appearances[member] += 1);
    sweeps.retain(|sweep| sweep.1.iter().any(|&member| appearances[member] == 1));
    sweeps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn titles(groups: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
        let row = |group| Row { suite: "s".into(), group, median: Some(1.0), ..Row::default() };
        let rows: Vec<_> = groups.into_iter().map(Into::into).map(row).collect();
        find(&rows).into_iter().map(|sweep| sweep.0.title).collect()
    }

    #[test]
    fn quantities_are_found_with_their_units() {
        let found = quantities("add(u64) of 2 KiB, 1,000 calls");
        let found: Vec<_> = found.iter().map(|each| (&*each.pattern, each.value, &*each.label)).collect();
        assert_eq!(found[0], ("add(u64) of N, 1,000 calls", 2048.0, "2 KiB"));
        assert_eq!(found[1..], [("add(u64) of 2 KiB, N calls", 1000.0, "1,000")]);
    }

    #[test]
    fn a_sweep_is_where_one_quantity_varies() {
        assert_eq!(titles(["8 B, 64 callers", "8 B, 2 callers", "8 B, 1 caller", "7 seas"]), ["s: 8 B, N callers"]);
        assert!(titles((0..9).map(|cell| format!("{} B, {} callers", cell / 3, cell % 3))).is_empty());
    }
}
