//! Finds sweeps by name: rows whose groups or names differ only in one quantity, as "1 KiB" and "100 KB" do. A suite
//! that adds one gets its chart with no change here.

use super::lines::Chart;
use crate::harness::Row;

const SIZES: [(&str, f64); 5] = [("B", 1.0), ("KB", 1e3), ("KiB", 1024.0), ("MB", 1e6), ("MiB", 1_048_576.0)];

/// A text with one number in it.
#[derive(Debug, PartialEq)]
struct Quantified {
    /// The text with `N` for the quantity.
    pattern: String,
    value: f64,
    label: String,
}

fn quantify(text: &str) -> Option<Quantified> {
    let mut words: Vec<&str> = text.split(' ').collect();
    let number = |word: &str| word.replace(',', "").parse::<u64>().ok();
    let mut numbers = words.iter().enumerate().filter_map(|(at, word)| Some((at, number(word)?)));
    let (at, count) = numbers.next().filter(|_| numbers.next().is_none())?;
    let size = words.get(at + 1).and_then(|word| SIZES.iter().find(|size| size.0 == word.trim_end_matches(',')));
    let quantity = words.splice(at..=at + usize::from(size.is_some()), ["N"]).collect::<Vec<_>>().join(" ");
    let label = quantity.trim_end_matches(',').to_owned();
    words[at] = if label == quantity { "N" } else { "N," };
    Some(Quantified { pattern: words.join(" "), value: count as f64 * size.map_or(1.0, |size| size.1), label })
}

/// Whether two patterns differ by no more than a plural.
fn alike(a: &str, b: &str) -> bool {
    a.split([' ', ','])
        .map(|word| word.trim_end_matches('s'))
        .eq(b.split([' ', ',']).map(|word| word.trim_end_matches('s')))
}

/// A chart for each sweep of three values or more, with the rows that it shows.
pub fn find(rows: &[Row]) -> Vec<(Chart<'_>, Vec<&Row>)> {
    let mut sweeps: Vec<(Chart<'_>, Vec<&Row>)> = Vec::new();
    for (row, median) in rows.iter().filter_map(|row| Some((row, row.median?))) {
        let (title, name, quantity) = match (quantify(&row.group), quantify(&row.name)) {
            (_, Some(quantity)) => (row.group.clone(), quantity.pattern.clone(), quantity),
            (Some(quantity), None) => (quantity.pattern.clone(), row.name.clone(), quantity),
            (None, None) => continue,
        };
        let title = format!("{}: {title}", row.suite);
        let is_it = |(chart, _): &(Chart<'_>, _)| alike(&chart.title, &title) && chart.like.unit == row.unit;
        let index = sweeps.iter().position(is_it).unwrap_or_else(|| {
            sweeps.push((Chart { title: String::new(), like: row, ticks: vec![], series: vec![] }, vec![]));
            sweeps.len() - 1
        });
        let (chart, members) = &mut sweeps[index];
        let x = quantity.value.ln_1p();
        chart.title = title;
        chart.ticks.push((x, quantity.label));
        match chart.series.iter_mut().find(|series| alike(&series.0, &name)) {
            Some(series) => series.1.push((x, median)),
            None => chart.series.push((name, vec![(x, median)])),
        }
        members.push(row);
    }
    sweeps.retain_mut(|(chart, _)| {
        chart.ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        chart.ticks.dedup();
        chart.series.iter_mut().for_each(|series| series.1.sort_by(|a, b| a.0.total_cmp(&b.0)));
        chart.series.iter().any(|series| series.1.len() >= 3)
    });
    sweeps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_quantity_is_found_with_its_unit() {
        let found = |text| quantify(text).map(|found| (found.pattern, found.value, found.label));
        assert_eq!(found("with 2 KiB, polled"), Some(("with N, polled".into(), 2048.0, "2 KiB".into())));
        assert_eq!(found("1,000 calls"), Some(("N calls".into(), 1000.0, "1,000".into())));
        assert_eq!(found("add(u64, u64)"), None);
        assert_eq!(found("2 callers with 8 B"), None);
    }

    #[test]
    fn a_sweep_spans_singular_and_plural() {
        let row = |group: &str| Row { group: group.into(), median: Some(1.0), ..Row::default() };
        let rows = ["1 caller", "2 callers", "64 callers", "7 seas"].map(row);
        assert_eq!(find(&rows).iter().map(|sweep| sweep.1.len()).collect::<Vec<_>>(), [3]);
    }
}
