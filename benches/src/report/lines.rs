//! A line chart. Its vertical axis is logarithmic, since a group's figures can differ a thousandfold.

use maud::{Html, html};

use crate::harness::Row;

/// Okabe and Ito's colours, which most colour-blind readers can tell apart.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const LEFT: f64 = 84.0;
const RIGHT: f64 = 490.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 250.0;

/// A chart's content. Each `x` is already on the scale that it is drawn on.
pub struct Chart<'a> {
    pub title: String,
    /// A row whose unit the values have.
    pub like: &'a Row,
    /// The marks of the horizontal axis, from its start to its end.
    pub ticks: Vec<(f64, String)>,
    pub series: Vec<(String, Vec<(f64, f64)>)>,
}

impl Chart<'_> {
    pub fn draw(&self) -> Html {
        let values = || self.series.iter().flat_map(|(_, points)| points).map(|point| point.1).filter(|&y| y > 0.0);
        let (Some(least), Some(most)) = (values().reduce(f64::min), values().reduce(f64::max)) else { return html!() };
        let marks = round_values(least, most);
        let along = |value: f64, from: f64, to: f64| (value - from) / (to - from).max(1e-9);
        let (first, last) = (self.ticks[0].0, self.ticks[self.ticks.len() - 1].0);
        let x = |x: f64| (LEFT + (RIGHT - LEFT) * along(x, first, last)).round();
        let (low, high) = (marks[0], marks[marks.len() - 1]);
        let y = |y: f64| (BOTTOM - (BOTTOM - TOP) * along(y.max(low).ln(), low.ln(), high.ln())).round();
        // A label that would touch the one before it is left out.
        let mut taken_to = f64::MIN;
        let labels = self.ticks.iter().filter(|(at, label)| {
            let half = 3.5 * label.chars().count() as f64;
            let fits = x(*at) - half > taken_to;
            taken_to = if fits { x(*at) + half } else { taken_to };
            fits
        });
        // Further lines are dashed, and their hues are a golden angle apart.
        let further = |index: usize| (format!("hsl({} 65% 40%)", index * 137 % 360), "4 3");
        let pen = |index: usize| COLOURS.get(index).map_or_else(|| further(index), |&colour| (colour.into(), "none"));
        html! {
            figure {
                figcaption { (self.title) }
                svg viewBox="0 0 530 276" role="img" aria-label=(self.title) {
                    @for &mark in &marks {
                        line.grid x1=(LEFT) x2=(RIGHT) y1=(y(mark)) y2=(y(mark)) {}
                        text x=(LEFT - 6.0) y=(y(mark) + 4.0) text-anchor="end" { (self.like.show(mark)) }
                    }
                    @for (at, label) in labels {
                        line.grid x1=(x(*at)) x2=(x(*at)) y1=(TOP) y2=(BOTTOM) {}
                        text x=(x(*at)) y=(BOTTOM + 18.0) text-anchor="middle" { (label) }
                    }
                    @for (index, (name, points)) in self.series.iter().enumerate() {
                        @let (colour, dashes) = pen(index);
                        polyline stroke=(colour) stroke-dasharray=(dashes)
                            points={ @for &(at, value) in points { (x(at)) "," (y(value)) " " } } { title { (name) } }
                        @for &(at, value) in points.iter().filter(|_| points.len() < 20) {
                            circle cx=(x(at)) cy=(y(value)) r="3" fill=(colour) {
                                title { (name) ": " (self.like.show(value)) }
                            }
                        }
                    }
                }
                ul.legend {
                    @for (index, (name, _)) in self.series.iter().enumerate() {
                        @let (colour, dashes) = pen(index);
                        li { svg viewBox="0 0 18 8" { polyline points="0,4 18,4" stroke=(colour) stroke-dasharray=(dashes) {} } (name) }
                    }
                }
            }
        }
    }
}

/// Round values that enclose `least` and `most`: at least two, and more finely spaced over a narrow range.
fn round_values(least: f64, most: f64) -> Vec<f64> {
    let steps: &[f64] = if most / least > 200.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
    let decades = least.log10().floor() as i32 - 1..=most.log10().ceil() as i32 + 1;
    let all: Vec<_> = decades.flat_map(|decade| steps.iter().map(move |step| step * 10f64.powi(decade))).collect();
    let first = all.iter().rposition(|&value| value <= least).unwrap_or(0);
    let last = all.iter().position(|&value| value > most).unwrap_or(all.len() - 1);
    all[first..=last].to_vec()
}
