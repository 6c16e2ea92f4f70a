//! A run against an earlier one, or against its baseline.

use askama::Template;
use askama::filters::HtmlSafe;

use super::figures::{Figure, Figures};
use super::moves::{Earlier, Moves, Pairing};
use super::{Sentence, name};
use crate::report::run::{UnmovedSingles, edits, gaps, inputs, only_in, origin};
use crate::report::text::{Tone, plural};
use crate::report::verdict;
use crate::results::record::{Change, Comparison, Finding, Shift};
use crate::results::store::{StoreError, StoredRun};
use crate::results::summary::{self, Policy, RunSummary, Unit};

/// What `--compare` adds to a page. It has no part in the verdict.
pub(super) struct Against {
    pub(super) id: String,
    pub(super) about: String,
    /// The tests that got worse come first.
    pub(super) tests: Vec<ComparedTest>,
    pub(super) notes: Vec<Sentence>,
}

pub(super) struct ComparedTest {
    pub(super) name: String,
    pub(super) is_worse: bool,
    /// Cases that got no answer may hide a regression.
    pub(super) is_unanswered: bool,
    /// Its cases or its gates were edited.
    pub(super) is_edited: bool,
    /// The gravest of its models' findings.
    pub(super) finding: (&'static str, Tone),
    pub(super) gaps: Vec<Sentence>,
    /// What the model was given differently.
    pub(super) inputs: Vec<Sentence>,
    pub(super) changes: Vec<Changes>,
}

impl Against {
    /// Adds what it compared to `pairings`.
    pub(super) fn new<'a>(
        earlier: &'a StoredRun,
        run: &StoredRun,
        summary: &'a RunSummary,
        pairings: &mut Vec<Pairing<'a>>,
    ) -> Result<Self, StoreError> {
        let before = RunSummary::of(earlier, &Policy::default())?;
        let (mut tests, mut unmoved) = (Vec::new(), UnmovedSingles::default());
        for (index, new) in summary.tests.iter().enumerate() {
            let Some(old) = before.tests.iter().find(|old| old.name == new.name) else { continue };
            let mut found = summary::compare(earlier, run, &new.name)?;
            found.sort_by_key(|comparison| finding(comparison).0);
            let changes =
                found.iter().map(|found| summary::input_changes(earlier, run, &new.name, found));
            let changes = changes.collect::<Result<Vec<_>, _>>()?;
            if unmoved.take([old, new], &found, &changes) {
                continue;
            }
            let mut lines = edits(&summary::edits(earlier, run, &new.name)?);
            let is_edited = !lines.is_empty();
            for (side, test) in [("in the other run", old), ("in this run", new)] {
                lines.extend(gaps(test).map(|gap| format!("{side}, {gap}")));
            }
            let unpaired = new.models.iter().filter(|model| {
                model.stands_in_for.is_none()
                    && found.iter().all(|comparison| comparison.model != model.model)
            });
            lines.extend(unpaired.map(|model| format!("{}: nothing to compare", model.model)));
            let mut differed = Vec::new();
            for (found, changes) in found.iter().zip(&changes) {
                let whose =
                    if new.models.len() > 1 { format!("{}: ", found.model) } else { String::new() };
                let words = inputs(changes);
                differed.extend((!words.is_empty()).then(|| whose + &words));
            }
            let kind = if new.production { " (production traces)" } else { "" };
            let start = pairings.len();
            pairings.extend(found.iter().cloned().map(|found| Pairing {
                index,
                test: new,
                earlier: Earlier::Run(&earlier.header().id),
                found,
            }));
            tests.push(ComparedTest {
                name: name(&new.name) + kind,
                is_worse: found.iter().any(Comparison::regressed),
                is_unanswered: found.iter().any(|found| found.finding == Finding::NotCompared),
                is_edited,
                finding: (found.first().map(finding))
                    .map_or(("nothing to compare", Tone::Warning), |(_, words, tone)| {
                        (words, tone)
                    }),
                gaps: Sentence::all(&lines, Tone::Warning),
                inputs: Sentence::all(&differed, Tone::Plain),
                changes: pairings[start..]
                    .iter()
                    .map(|pairing| Changes::new(pairing, "the other run"))
                    .collect(),
            });
        }
        tests.sort_by_key(|test| (!test.is_worse, !test.is_unanswered));
        let mut notes =
            Vec::from_iter(unmoved.sentence().map(|words| Sentence::new(&words, Tone::Plain)));
        for (side, a, b) in [("the other run", earlier, run), ("this run", run, earlier)] {
            let alone = only_in(a, b).join(", ");
            let words = (!alone.is_empty()).then(|| format!("only in {side}: {alone}"));
            notes.extend(words.map(|words| Sentence::new(&words, Tone::Warning)));
        }
        let about = name(&format!("{}; {}", origin(earlier), before.verdict));
        Ok(Self { id: name(&earlier.header().id), about, tests, notes })
    }

    /// What the reader of the verdict should know of the comparison.
    pub(super) fn caveats(&self) -> Vec<String> {
        let told = |is_meant: fn(&ComparedTest) -> bool, what: &str| {
            let tests = self.tests.iter().filter(|test| is_meant(test)).count() as u64;
            (tests > 0)
                .then(|| format!("Against run {}, {} {what}", self.id, plural(tests, "test")))
        };
        let sentences = [
            told(|test| test.is_worse, "got worse or lost cases. That is no part of the verdict."),
            told(|test| test.is_unanswered, "could not be compared, since cases got no answer."),
            told(|test| test.is_edited, "had edited cases or gates, which may explain a change."),
        ];
        sentences.into_iter().flatten().collect()
    }
}

/// One model's metrics, before and after.
#[derive(Template)]
#[template(source = "{{ finding }}{{ moves }}{{ metrics }}", ext = "html")]
pub(super) struct Changes {
    finding: Sentence,
    moves: Moves,
    metrics: Figures,
}

impl HtmlSafe for Changes {}

impl Changes {
    pub(super) fn new(pairing: &Pairing, against: &str) -> Self {
        let comparison = &pairing.found;
        let (.., tone) = finding(comparison);
        // The table gives every metric and the links every case, so the sentence repeats neither.
        let (changes, broke, fixed) = Default::default();
        let cases = Comparison { changes, broke, fixed, ..comparison.clone() };
        let sides = |change: &Change| {
            let side = |note, rate| Figure::new(&change.metric, rate, Unit::Rate).note(note);
            let (words, tone) = match change.worse + change.better {
                0 => ("no case changed".to_owned(), Tone::Plain),
                _ => significance(change.shift, change.p_value),
            };
            let before = side("before", change.before.as_ref()).outcome("", Tone::Faint);
            [before, side("now", change.after.as_ref()).outcome(&words, tone)]
        };
        let rows = comparison.changes.iter().flat_map(sides);
        Self {
            finding: Sentence::new(&verdict::comparison(&cases, against), tone),
            moves: Moves::both_ways([pairing]),
            metrics: Figures::new("", ["Metric", "Change"], rows),
        }
    }
}

pub(super) fn significance(shift: Option<Shift>, p_value: f64) -> (String, Tone) {
    let tone = match shift {
        Some(Shift::Worse) => Tone::Bad,
        Some(Shift::Better) => Tone::Good,
        None => Tone::Plain,
    };
    (verdict::significance(shift, p_value), tone)
}

/// A comparison's sort key, with 0 for the most serious, and the words and tone for what it found.
fn finding(comparison: &Comparison) -> (u8, &'static str, Tone) {
    match comparison.finding {
        Finding::Worse => (0, "worse", Tone::Bad),
        _ if !comparison.vanished.is_empty() => (1, "cases vanished", Tone::Bad),
        _ if comparison.regressed() => (1, "cases broke", Tone::Bad),
        Finding::NotCompared => (2, "not compared: cases got no answer", Tone::Warning),
        Finding::TooFewCases => (3, "too few cases to tell", Tone::Plain),
        Finding::NotSignificant => (4, "not significant", Tone::Plain),
        Finding::Better => (5, "better", Tone::Good),
        Finding::Unchanged => (6, "unchanged", Tone::Plain),
    }
}
