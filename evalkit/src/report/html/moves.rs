//! The cases that broke or were fixed: against a baseline, an earlier run or another column.

use std::borrow::Cow;

use askama::Template;
use askama::filters::HtmlSafe;
use serde_json::{Map, Value, json};

use super::address::{Address, case_id, side_id};
use super::figures::Link;
use super::name;
use crate::report::text::{Tone, count, plural};
use crate::report::verdict::score;
use crate::results::record::{Comparison, Listed, Moved, NO_MODEL, Shift};
use crate::results::store::{StoreError, StoredRun};
use crate::results::summary::{StressSummary, TestSummary, compare_columns};

/// How many cases a line names, beside the link to all of them.
const NAMED: usize = 6;

/// Where the earlier side of a comparison is from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Earlier<'a> {
    Baseline(&'a str),
    Run(&'a str),
    /// Another column of the same run.
    Column,
    /// The same model in the same run, without the stress. If the stress has a rule of its own, a
    /// case can fail that whatever it scored before.
    Unstressed {
        has_own_rule: bool,
    },
}

/// One column of a test, paired by case with an earlier side.
pub(super) struct Pairing<'a> {
    /// The test's place in the summary.
    pub(super) index: usize,
    pub(super) test: &'a TestSummary,
    pub(super) earlier: Earlier<'a>,
    pub(super) found: Comparison,
}

impl<'a> Pairing<'a> {
    /// The pairings that need no second run: with the baseline, between columns, and under stress.
    pub(super) fn within(
        run: &StoredRun,
        tests: &'a [TestSummary],
    ) -> Result<Vec<Self>, StoreError> {
        let mut pairings = Vec::new();
        for (index, test) in tests.iter().enumerate() {
            let pair = |earlier, found| Self { index, test, earlier, found };
            if let Some(baseline) = &test.baseline {
                let found = baseline.comparisons.iter().cloned();
                pairings.extend(
                    found.map(|comparison| pair(Earlier::Baseline(&baseline.name), comparison)),
                );
            }
            let found = compare_columns(run, &test.name)?;
            pairings.extend(found.into_iter().map(|comparison| pair(Earlier::Column, comparison)));
            for stress in &test.stress {
                let earlier = Earlier::Unstressed { has_own_rule: stress.has_own_rule };
                pairings.extend(flips(test, stress).map(|comparison| pair(earlier, comparison)));
            }
        }
        Ok(pairings)
    }

    /// Whether the earlier side is from before this run.
    pub(super) fn is_over_time(&self) -> bool {
        matches!(self.earlier, Earlier::Baseline(_) | Earlier::Run(_))
    }

    pub(super) fn is_of_a_stress(&self) -> bool {
        matches!(self.earlier, Earlier::Unstressed { .. })
    }

    /// Each case that broke or was fixed. A stress, or a run that did not store the details, gives
    /// only the ids of some cases, without their scores.
    pub(super) fn moved(&self) -> Cow<'_, [Moved]> {
        if !self.found.moved.is_empty() {
            return Cow::Borrowed(&self.found.moved);
        }
        let bare = |shift| {
            let (scores, values) = Default::default();
            let bare = Moved { row: String::new(), shift, scores, values };
            self.listed(shift)
                .rows
                .iter()
                .map(move |row| Moved { row: row.clone(), ..bare.clone() })
        };
        [Shift::Worse, Shift::Better].into_iter().flat_map(bare).collect()
    }

    fn listed(&self, shift: Shift) -> &Listed {
        if shift == Shift::Worse { &self.found.broke } else { &self.found.fixed }
    }

    /// The ids of the earlier side's trials, unless it has none, and of the later side's.
    pub(super) fn sides(&self) -> (Option<String>, String) {
        let before = match self.earlier {
            Earlier::Baseline(_) => None,
            _ => Some(side_id(&self.found.against, self.is_over_time())),
        };
        (before, side_id(&self.found.model, false))
    }

    /// Two names for the earlier side: its id in an address, and its description for the reader.
    fn against(&self) -> (String, String) {
        match self.earlier {
            Earlier::Baseline(name) => ("baseline".to_owned(), format!("the baseline `{name}`")),
            Earlier::Run(id) => ("run".to_owned(), format!("run {id}")),
            Earlier::Column => (side_id(&self.found.against, false), self.found.against.clone()),
            Earlier::Unstressed { .. } => {
                ("stress".to_owned(), "the same model without stress".to_owned())
            }
        }
    }

    /// The value and the words of its entries in the menu of results.
    pub(super) fn choices(&self) -> Vec<(String, String)> {
        let (id, words) = self.against();
        let choice = |key, what| (format!("{key}-{id}"), name(&format!("{what} against {words}")));
        match self.is_of_a_stress() {
            true => vec![(format!("broke-{id}"), "Did not hold under stress".to_owned())],
            false => vec![choice("broke", "Broke"), choice("fixed", "Fixed")],
        }
    }

    /// For the page's script, with the cases that `is_listed` by their id.
    pub(super) fn json(&self, is_listed: impl Fn(&str) -> bool) -> Value {
        let case = |Moved { row, shift, scores, values }: &Moved| {
            let id = Some(case_id(&self.test.name, row)).filter(|id| is_listed(id))?;
            let scores = Vec::from_iter(scores.iter().map(|value| value.map(score)));
            let values =
                values.iter().map(|(metric, [a, b])| (name(metric), a.map(score), b.map(score)));
            let values = Vec::from_iter(values);
            Some((id, json!({"shift": word(*shift), "scores": scores, "values": values})))
        };
        let ((id, against), (before, after)) = (self.against(), self.sides());
        let titled = |place: &str, column: &str| match self.earlier {
            Earlier::Column | Earlier::Unstressed { .. } => name(column),
            _ if column == NO_MODEL => name(place),
            _ => name(&format!("{place}, {column}")),
        };
        json!({
            "test": self.index,
            "against": id,
            "hasOwnRule": self.earlier == Earlier::Unstressed { has_own_rule: true },
            "before": {"side": before, "title": titled(&against, &self.found.against)},
            "after": {"side": after, "title": titled("this run", &self.found.model)},
            "cases": Map::from_iter(self.moved().iter().filter_map(case)),
        })
    }

    /// `None` if no case moved that way. `place` says which test it is, where that is not plain.
    fn line(&self, shift: Shift, place: &str) -> Option<Line> {
        let Self { test, found, .. } = self;
        let listed = Some(self.listed(shift)).filter(|listed| listed.count > 0)?;
        let column = test.columns().find(|model| model.model == found.model)?;
        let (id, against) = self.against();
        let all = Address::of_column(test, column).with("show", &format!("{}-{id}", word(shift)));
        let first = listed.rows.iter().take(NAMED);
        let first: Vec<_> = first.map(|row| all.open(test, row, &found.model, None)).collect();
        let known = self.moved().iter().filter(|moved| moved.shift == shift).count() as u64;
        let whose = (test.columns().count() > 1).then(|| format!("with {} ", found.model));
        let (what, context) = match self.is_of_a_stress() {
            true => ("did not hold", format!("with {}", name(&found.model))),
            false => {
                let whose = name(&whose.unwrap_or_default());
                (word(shift), format!("{whose}against {}", name(&against)))
            }
        };
        let is_ungated = !test.counting.judges(&column.column);
        let gating = if is_ungated { " (not gated)" } else { "" };
        Some(Line {
            all: all.link(&format!("{} {what}", plural(listed.count, "case"))),
            context: format!("{place}{context}{gating}"),
            more: listed.count - first.len() as u64,
            first,
            tone: match shift {
                Shift::Better => Tone::Good,
                Shift::Worse if is_ungated => Tone::Warning,
                Shift::Worse => Tone::Bad,
            },
            gap: (known < listed.count)
                .then(|| format!("This page has the ids of only {} of them.", count(known))),
        })
    }
}

/// The cases that did not hold under a stress, against the same model's first variant.
fn flips(test: &TestSummary, stress: &StressSummary) -> Option<Comparison> {
    let plain = test.columns().find(|model| model.column.model == stress.column.model)?;
    let rows = stress.flips.iter().map(|flip| flip.row.clone().unwrap_or_default()).collect();
    Some(Comparison {
        model: stress.column.to_string(),
        against: plain.model.clone(),
        broke: Listed { count: stress.flipped, rows },
        ..Comparison::default()
    })
}

fn word(shift: Shift) -> &'static str {
    if shift == Shift::Worse { "broke" } else { "fixed" }
}

/// Lines that lead to the cases that moved.
#[derive(Template)]
#[template(path = "moves.html", whitespace = "minimize")]
pub(super) struct Moves {
    lines: Vec<Line>,
}

impl HtmlSafe for Moves {}

struct Line {
    all: Link,
    context: String,
    first: Vec<Link>,
    more: u64,
    tone: Tone,
    gap: Option<String>,
}

impl Moves {
    pub(super) fn both_ways<'a>(pairings: impl IntoIterator<Item = &'a Pairing<'a>>) -> Self {
        let lines =
            |pairing: &Pairing| [Shift::Worse, Shift::Better].map(|shift| pairing.line(shift, ""));
        Self { lines: pairings.into_iter().flat_map(lines).flatten().collect() }
    }

    /// What broke, each line with its test's name.
    pub(super) fn broken<'a>(pairings: impl IntoIterator<Item = &'a Pairing<'a>>) -> Self {
        let line = |pairing: &Pairing| {
            pairing.line(Shift::Worse, &format!("in {} ", name(&pairing.test.name)))
        };
        Self { lines: pairings.into_iter().filter_map(line).collect() }
    }
}
