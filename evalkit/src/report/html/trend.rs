//! Each test's score across the runs that led up to this one.

use std::collections::HashMap;
use std::fs;

use askama::Template;
use askama::filters::HtmlSafe;

use super::chart::{Spark, band, column, place};
use super::figures::{Figure, Figures};
use crate::report::run::{commit, standing};
use crate::report::text::{Tone, plural, rate};
use crate::report::tree::moment;
use crate::results::store::{Store, StoreError, StoredRun, run_files};
use crate::results::summary::{Judging, Policy, RunSummary, TestSummary, Unit, summarize};
use crate::stats::Estimate;

/// The most runs in one series.
const POINTS: usize = 20;

/// How far back runs are read: in number, and in bytes.
const RUNS_READ: usize = 100;
const BYTES_READ: u64 = 256 << 20;

/// The scores of a run's tests, in that run and in those before it.
#[derive(Default)]
pub(crate) struct Trend {
    /// By production or not, test and model. Newest first.
    series: HashMap<(bool, String, String), Vec<Point>>,
    /// The earlier runs that were too large to read, or unreadable.
    skipped: u64,
}

struct Point {
    run: String,
    started_at_ms: i64,
    commit: String,
    fingerprint: String,
    score: Estimate,
    standing: (&'static str, Tone),
}

impl Trend {
    /// Reads the runs of `store` that came before `run`, one at a time.
    pub(crate) fn up_to(store: &Store, run: &StoredRun, summary: &RunSummary) -> Self {
        let mut trend = Self::default();
        summary.tests.iter().for_each(|test| trend.add(run, test));
        let ids = store.ids().unwrap_or_default();
        let earlier = ids.iter().rev().skip_while(|id| **id != run.header().id).skip(1);
        let mut room = BYTES_READ;
        for folder in earlier.take(RUNS_READ).map(|id| store.folder(id)) {
            let files = run_files(&folder).unwrap_or_default();
            let size = files.iter().flat_map(fs::metadata).map(|file| file.len()).sum();
            let is_read = room.checked_sub(size).is_some_and(|left| {
                room = left;
                StoredRun::open(&folder).and_then(|earlier| trend.add_shared(&earlier, run)).is_ok()
            });
            trend.skipped += u64::from(!is_read);
        }
        trend
    }

    fn add_shared(&mut self, earlier: &StoredRun, run: &StoredRun) -> Result<(), StoreError> {
        let is_shared = |name: &str| {
            run.test(name).is_some() && run.header_of(name).target == earlier.header_of(name).target
        };
        for test in earlier.tests().filter(|test| is_shared(&test.name)) {
            self.add(earlier, &summarize(earlier, &test.name, &Policy::default())?);
        }
        Ok(())
    }

    fn add(&mut self, run: &StoredRun, test: &TestSummary) {
        // A shard or a filtered run covers only some of the cases, so its score is not comparable.
        // An audit only repeats a replay, and its verdict is not about the agent.
        if test.judging != Judging::Gates || test.header.flags.audit {
            return;
        }
        let (header, plan) = (run.header(), run.test(&test.name));
        for model in test.models.iter().filter(|model| model.stands_in_for.is_none()) {
            let key = (test.production, test.name.clone(), model.model.clone());
            let points = self.series.entry(key).or_default();
            let Some(score) = model.score.filter(|_| points.len() < POINTS) else { continue };
            points.push(Point {
                run: header.id.clone(),
                started_at_ms: header.started_at_ms,
                commit: commit(header).unwrap_or_default(),
                fingerprint: plan.map(|plan| plan.fingerprint.clone()).unwrap_or_default(),
                score,
                standing: standing(test, model),
            });
        }
    }

    /// Oldest first. There are none unless the series ends in this run, whose score is last.
    fn points(&self, test: &TestSummary, model: &str) -> Vec<&Point> {
        let points = self.series.get(&(test.production, test.name.clone(), model.to_owned()));
        let is_current =
            |points: &&Vec<Point>| points.first().is_some_and(|point| point.run == test.header.id);
        points.filter(is_current).into_iter().flatten().rev().collect()
    }

    pub(super) fn spark(&self, test: &TestSummary, model: &str) -> Option<Spark> {
        let share = |point: &Point| {
            let tone = Some(point.standing.1).filter(|tone| *tone != Tone::Good);
            Some((point.score.value, tone.unwrap_or_default()))
        };
        Spark::new(&self.points(test, model).into_iter().map(share).collect::<Vec<_>>())
    }

    pub(super) fn chart(&self, test: &TestSummary, model: &str) -> Option<Chart> {
        let points = self.points(test, model);
        let [first, .., last] = points[..] else { return None };
        let (mut marks, mut rows) = (Vec::<Mark>::new(), Vec::new());
        for (index, point) in points.iter().enumerate() {
            let Point { run, commit, score, standing: (words, tone), .. } = point;
            let changed = index > 0 && points[index - 1].fingerprint != point.fingerprint;
            let note = if changed { format!("{commit} the test changed") } else { commit.clone() };
            marks.push(Mark {
                x: column(index, points.len()),
                y: place(1.0 - score.value),
                low: place(1.0 - band(score).0),
                high: place(1.0 - band(score).1),
                from: marks.last().map(|mark| (mark.x, mark.y)),
                changed,
                tone: *tone,
                title: super::name(&format!("{run} {note}: {}, {words}", rate(score))),
            });
            rows.push(Figure::new(run, Some(score), Unit::Rate).note(&note).outcome(words, *tone));
        }
        let runs = Figures::new("", ["Run", "Result"], rows.into_iter().rev());
        Some(Chart { marks, ends: [first, last].map(|end| moment(end.started_at_ms)), runs })
    }

    pub(super) fn left_out(&self) -> Option<String> {
        (self.skipped > 0).then(|| {
            let (runs, limit) = (plural(self.skipped, "earlier run"), BYTES_READ >> 20);
            format!("Trends leave out {runs}: unreadable, or past the limit of {limit} MB in all.")
        })
    }
}

#[derive(Template)]
#[template(path = "trend.html", whitespace = "minimize")]
pub(super) struct Chart {
    marks: Vec<Mark>,
    /// When the first and the last run began.
    ends: [String; 2],
    runs: Figures,
}

impl HtmlSafe for Chart {}

/// One run, in percent of the chart from its top left.
struct Mark {
    x: f64,
    y: f64,
    low: f64,
    high: f64,
    from: Option<(f64, f64)>,
    /// The cases or the options differ from those of the run before.
    changed: bool,
    tone: Tone,
    title: String,
}

impl Chart {
    fn has_changed(&self) -> bool {
        self.marks.iter().any(|mark| mark.changed)
    }
}
