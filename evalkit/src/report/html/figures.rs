//! The table that most of a page is made of: a value to a row, with its interval as a bar.

use askama::Template;
use askama::filters::HtmlSafe;

use super::chart::{Spark, band, place};
use crate::report::text::{Tone, count};
use crate::report::verdict::{range, value};
use crate::results::summary::Unit;
use crate::stats::Estimate;

#[derive(Template)]
#[template(path = "figures.html", whitespace = "minimize")]
pub(super) struct Figures {
    title: String,
    /// What the first column holds.
    heading: &'static str,
    /// What the last column holds.
    outcome: &'static str,
    rows: Vec<Figure>,
}

impl HtmlSafe for Figures {}

impl Figures {
    /// A table without rows draws nothing.
    pub(super) fn new(
        title: &str,
        [heading, outcome]: [&'static str; 2],
        rows: impl IntoIterator<Item = Figure>,
    ) -> Self {
        let mut rows = Vec::from_iter(rows);
        for index in 1..rows.len() {
            rows[index].continues = rows[index].name == rows[index - 1].name;
        }
        Self { title: super::name(title), heading, outcome, rows }
    }

    fn has_trend(&self) -> bool {
        self.rows.iter().any(|row| row.spark.is_some())
    }
}

#[derive(Default)]
pub(super) struct Figure {
    name: String,
    /// It has the name of the row above, and differs in its note.
    continues: bool,
    note: String,
    link: Option<Link>,
    value: String,
    n: String,
    range: String,
    bar: Option<Bar>,
    /// Where gates cross the bar.
    thresholds: Vec<f64>,
    tone: Tone,
    outcome: String,
    spark: Option<Spark>,
}

/// In percent of the track.
struct Bar {
    low: f64,
    high: f64,
    value: f64,
}

/// A way to another part of the page.
pub(super) struct Link {
    pub(super) href: String,
    pub(super) title: String,
}

impl Figure {
    pub(super) fn new(name: &str, estimate: Option<&Estimate>, unit: Unit) -> Self {
        let Some(estimate) = estimate else {
            return Self { n: "0".to_owned(), ..Self::amount(name, "not measured".to_owned()) };
        };
        let (low, high) = band(estimate);
        let bar = Bar { low: place(low), high: place(high), value: place(estimate.value) };
        Self {
            n: count(estimate.n),
            range: range(estimate, unit).replace('-', if unit == Unit::Rate { "–" } else { "−" }),
            bar: (unit == Unit::Rate).then_some(bar),
            ..Self::amount(name, value(estimate.value, unit))
        }
    }

    /// A total or a time, which has no interval.
    pub(super) fn amount(name: &str, value: String) -> Self {
        Self { name: super::name(name), value, ..Self::default() }
    }

    pub(super) fn note(self, note: &str) -> Self {
        Self { note: super::name(note), ..self }
    }

    pub(super) fn link(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }

    pub(super) fn outcome(self, words: &str, tone: Tone) -> Self {
        Self { outcome: words.replace(">=", "≥").replace("<=", "≤"), tone, ..self }
    }

    pub(super) fn thresholds(self, rates: impl IntoIterator<Item = f64>) -> Self {
        Self { thresholds: rates.into_iter().map(place).collect(), ..self }
    }

    pub(super) fn spark(self, spark: Option<Spark>) -> Self {
        Self { spark, ..self }
    }
}
