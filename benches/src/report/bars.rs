//! One group as a bar chart, in an SVG that stands alone.

use maud::{Html, html};

use super::setting;
use crate::harness::{Machine, Row};

const WIDTH: usize = 760;
const BAR_PITCH: usize = 28;

/// Bars start at zero. Of several floors, only the fastest is drawn.
pub fn chart(group: &[Row], machine: &Machine) -> Html {
    let is_floor = |row: &Row| row.name.starts_with("floor");
    let mut bars: Vec<_> = group.iter().filter_map(|row| Some((row, row.median?))).collect();
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut floors = 0..;
    bars.retain(|(row, _)| row.unit == group[0].unit && (!is_floor(row) || floors.next() == Some(0)));
    let left = (bars.iter().map(|(row, _)| row.name.chars().count()).max().unwrap_or(0) * 7 + 24).min(WIDTH / 2);
    let scale = (WIDTH - left - 100) as f64 / bars.last().map_or(1.0, |longest| longest.1);
    let height = 84 + BAR_PITCH * bars.len();
    let colour = |row: &Row| if row.switchless.is_some() { "#0072b2" } else { "#9aa3ad" };
    html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={"0 0 " (WIDTH) " " (height)} width=(WIDTH) role="img"
            font-family="sans-serif" font-size="13" fill="#1f2328" {
            title { (group[0].group) }
            rect width="100%" height="100%" fill="#fff" {}
            text x="16" y="26" font-size="15" font-weight="bold" { "Median " (group[0].group) }
            @for (index, (row, median)) in bars.iter().enumerate() {
                @let (top, length) = (44 + BAR_PITCH * index, (median * scale).max(1.0).round());
                text x=(left - 8) y=(top + 15) text-anchor="end" { (row.name) }
                rect x=(left) y=(top) width=(length) height="20" fill=(colour(row)) {}
                text x=(left as f64 + length + 6.0) y=(top + 15) { (row.shown()) }
            }
            text x="16" y=(height - 14) font-size="11" fill="#59636e" { (setting(machine)) }
        }
    }
}
