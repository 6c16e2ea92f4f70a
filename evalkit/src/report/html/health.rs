//! The health panel, as a page.

use askama::Template;

use super::chart::Spark;
use super::figures::{Figure, Figures};
use super::{Assets, Sentence, name};
use crate::production::health::{By, Cell, Panel, Shift, Signal};
use crate::report::health::{figure, heading, headline, scope, title, too_few, uncertain, verdict};
use crate::report::text::{Tone, count, interval, plural};
use crate::results::summary::Unit;
use crate::stats::Estimate;

/// The most cells that are drawn. Signals that shifted keep theirs first.
const MOST_CELLS: usize = 10_000;

/// Its `Display` is the HTML.
#[derive(Template)]
#[template(path = "health.html", whitespace = "minimize")]
pub(crate) struct HealthPage {
    assets: Assets,
    /// The verdict, and the rest of its sentence.
    verdict: String,
    rest: String,
    tone: Tone,
    scope: String,
    comparisons: String,
    caveats: Vec<Sentence>,
    shifts: Vec<(String, Figures)>,
    /// The heading of the moves that are too uncertain to tell, those moves, and the number of others.
    too_few: &'static str,
    uncertain: Vec<(String, Figures)>,
    more_uncertain: Option<String>,
    corner: String,
    /// The two lines of each one's name, and its number of runs.
    periods: Vec<([String; 2], String)>,
    kinds: Vec<(&'static str, Vec<Row>)>,
    left_out: Option<String>,
}

struct Row {
    name: String,
    shifted: bool,
    spark: Option<Spark>,
    cells: Vec<Option<Shown>>,
}

struct Shown {
    value: String,
    /// Empty for a time or a cost.
    interval: String,
    n: String,
    shifted: bool,
}

impl HealthPage {
    pub(crate) fn new(panel: &Panel, skipped_lines: u64) -> Self {
        let mut caveats = panel.warnings.clone();
        if skipped_lines > 0 {
            caveats.push(format!("skipped {} of the logs", plural(skipped_lines, "bad line")));
        }
        let (sentence, tone) = verdict(panel, skipped_lines);
        let (verdict, rest) = sentence.split_at(sentence.find(',').unwrap_or(sentence.len()));
        let signals = drawn(panel);
        let more = (panel.signals.len() - signals.len()) as u64;
        let kind = |same: &[&Signal]| {
            (title(same[0].kind), same.iter().map(|signal| row(signal)).collect())
        };
        let periods = panel
            .periods
            .iter()
            .map(|period| (heading(&panel.by, &period.name), count(period.runs)));
        let told = |shift, tone| (name(&headline(panel, shift)), sides(shift, tone));
        let (uncertain, more_uncertain) = uncertain(panel);
        Self {
            assets: Assets::new(),
            verdict: verdict.to_owned(),
            rest: rest.to_owned(),
            tone,
            scope: name(&scope(panel)),
            comparisons: plural(panel.comparisons as u64, "comparison"),
            caveats: Sentence::all(&caveats, Tone::Warning),
            shifts: panel.shifts.iter().map(|shift| told(shift, Tone::Bad)).collect(),
            too_few: too_few(panel),
            uncertain: uncertain.iter().map(|shift| told(shift, Tone::Warning)).collect(),
            more_uncertain,
            corner: name(if matches!(panel.by, By::Attribute(_)) {
                panel.by.name()
            } else {
                "UTC"
            }),
            periods: periods.collect(),
            kinds: signals.chunk_by(|a, b| a.kind == b.kind).map(kind).collect(),
            left_out: (more > 0).then(|| {
                format!(
                    "A page draws at most {} cells, those of shifted signals first. This one left \
                     out {}; `--format json` has them all.",
                    count(MOST_CELLS as u64),
                    plural(more, "signal")
                )
            }),
        }
    }
}

fn has_shifted(signal: &Signal) -> bool {
    signal.cells.iter().flatten().any(|cell| cell.shifted)
}

/// The signals that there is room for, in the panel's order.
fn drawn(panel: &Panel) -> Vec<&Signal> {
    let mut signals: Vec<_> = panel.signals.iter().enumerate().collect();
    signals.sort_by_key(|(_, signal)| !has_shifted(signal));
    signals.truncate(MOST_CELLS / panel.periods.len().max(1));
    signals.sort_by_key(|(place, _)| *place);
    signals.into_iter().map(|(_, signal)| signal).collect()
}

fn sides(Shift { kind, before, after, .. }: &Shift, tone: Tone) -> Figures {
    let side = |name: &str, found: &Estimate| match kind.is_rate() {
        true => Figure::new(name, Some(found), Unit::Rate),
        false => Figure::amount(name, figure(*kind, found.value))
            .note(&format!("n = {}", count(found.n))),
    };
    let before = side("before", before).outcome("", Tone::Faint);
    Figures::new("", ["Period", ""], [before, side("then", after).outcome("", tone)])
}

fn row(signal: &Signal) -> Row {
    let Signal { kind, cells, .. } = signal;
    // The sparkline's scale starts at 0. For a rate it reaches the highest upper bound, and at
    // least 10%, so that noise looks flat.
    let reach = |cell: &Cell| {
        if kind.is_rate() { cell.estimate.high.max(0.1) } else { cell.estimate.value }
    };
    let top = cells.iter().flatten().map(reach).fold(0.0, f64::max);
    let share = |cell: Cell| {
        (cell.estimate.value / top, if cell.shifted { Tone::Bad } else { Tone::Plain })
    };
    let shown = |Cell { estimate, shifted }: Cell| Shown {
        value: figure(*kind, estimate.value),
        interval: if kind.is_rate() {
            interval(&estimate).replace('-', "–")
        } else {
            String::new()
        },
        n: count(estimate.n),
        shifted,
    };
    Row {
        name: name(&signal.name),
        shifted: has_shifted(signal),
        spark: Spark::new(&cells.iter().map(|cell| cell.map(share)).collect::<Vec<_>>()),
        cells: cells.iter().map(|cell| cell.map(shown)).collect(),
    }
}
