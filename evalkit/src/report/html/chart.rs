//! Lines through time.

use askama::Template;
use askama::filters::HtmlSafe;

use crate::report::text::Tone;
use crate::stats::Estimate;

/// A share from 0 to 1 in percent, as finely as a screen can show it.
pub(super) fn place(share: f64) -> f64 {
    if share.is_nan() { 0.0 } else { (share.clamp(0.0, 1.0) * 1e4).round() / 100.0 }
}

/// The ends of the band around a dot, which has no width where no interval holds.
pub(super) fn band(it: &Estimate) -> (f64, f64) {
    if it.has_interval() { (it.low, it.high) } else { (it.value, it.value) }
}

/// The middle of column `index` of `count`, in percent.
pub(super) fn column(index: usize, count: usize) -> f64 {
    place((index as f64 + 0.5) / count as f64)
}

/// A line the size of a word.
#[derive(Template)]
#[template(path = "spark.html", whitespace = "minimize")]
pub(super) struct Spark {
    line: String,
    /// The points whose tone is not plain.
    marks: Vec<(f64, f64, Tone)>,
}

impl HtmlSafe for Spark {}

impl Spark {
    /// `shares` are from 0 to 1, with `None` where nothing was measured. One point makes no line.
    pub(super) fn new(shares: &[Option<(f64, Tone)>]) -> Option<Self> {
        let points = shares.iter().enumerate().filter_map(|(index, point)| {
            point.map(|(share, tone)| (column(index, shares.len()), place(1.0 - share), tone))
        });
        let mut marks: Vec<_> = points.collect();
        let line = (marks.len() > 1).then(|| {
            marks.iter().map(|(x, y, _)| format!("{x},{y}")).collect::<Vec<_>>().join(" ")
        })?;
        marks.retain(|(.., tone)| *tone != Tone::Plain);
        Some(Self { line, marks })
    }
}
