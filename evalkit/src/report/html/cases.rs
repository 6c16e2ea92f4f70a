//! The trials that a page lists, as JSON for its script.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::filter::Scope;
use super::name;
use super::trial::{Detail, Entry, Kind, UnparsedTrial};
use crate::report::terminal::overview::label;
use crate::report::text::{count, shell_quote};
use crate::results::record::ColumnId;
use crate::results::store::{StoreError, StoredRun};
use crate::results::summary::{RunSummary, TestSummary, row_order};

/// How much of a run a page holds.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The trials that are listed.
    pub(super) trials: usize,
    /// The bytes of their transcripts, traces and data.
    pub(super) detail_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { trials: 20_000, detail_bytes: 24 << 20 }
    }
}

/// A trial's rank, the best first: failures before passes, and then each test and
/// model in turn, so that one test's thousands cannot crowd out another's few.
type Rank = (Kind, u64, Scope);

/// Keeps the items with the best ranks that fit in its room.
struct Selection<T> {
    items: BTreeMap<Rank, (T, usize)>,
    room: usize,
    used: usize,
    /// The best rank that lost its place. None that is worse can have one.
    lost: Option<Rank>,
}

impl<T> Selection<T> {
    fn new(room: usize) -> Self {
        Self { items: BTreeMap::new(), room, used: 0, lost: None }
    }

    /// `make` gives the item and its size, and is called only if it may be kept.
    fn offer(&mut self, rank: Rank, make: impl FnOnce() -> (T, usize)) -> bool {
        if self.lost.is_some_and(|lost| lost < rank) {
            return false;
        }
        let (item, size) = make();
        self.items.insert(rank, (item, size));
        self.used += size;
        while self.used > self.room
            && let Some((rank, (_, size))) = self.items.pop_last()
        {
            (self.used, self.lost) = (self.used - size, Some(rank));
        }
        true
    }
}

pub(super) struct Cases {
    /// A line about the run, and then one for each trial: its entry, a tab and its detail if that
    /// was kept. None holds a `<`.
    pub(super) lines: Vec<String>,
    /// Each test's name, and whether it is of production traces.
    pub(super) tests: Vec<(String, bool)>,
    pub(super) left_out: Vec<String>,
}

impl Cases {
    pub(super) fn read(
        run: &StoredRun,
        summary: &RunSummary,
        limits: Limits,
    ) -> Result<Self, StoreError> {
        let (mut entries, mut details) =
            (Selection::new(limits.trials), Selection::new(limits.detail_bytes));
        let mut seen = HashMap::<(Kind, Scope), u64>::new();
        for (index, test) in summary.tests.iter().enumerate() {
            for trial in run.trials::<Box<RawValue>>(&test.name) {
                let trial = trial?;
                let (kind, scope) =
                    (Kind::of(&trial), Scope { test: index, model: who(test, &trial) });
                let turn = seen.entry((kind, scope)).or_default();
                let rank = (kind, *turn, scope);
                *turn += 1;
                if entries.offer(rank, || (Entry::new(&trial, test, scope), 1)) {
                    details.offer(rank, || {
                        let detail = embedded(&Detail::new(&trial, test));
                        let size = detail.len();
                        (detail, size)
                    });
                }
            }
        }
        let mut kept: Vec<_> = entries.items.into_iter().collect();
        kept.sort_by(|(a, (first, _)), (b, (second, _))| {
            let order =
                |(kind, _, scope): &Rank| (*kind, summary.tests[scope.test].production, scope.test);
            let rows = || row_order(&first.row).cmp(&row_order(&second.row));
            order(a)
                .cmp(&order(b))
                .then_with(rows)
                .then((a.2, first.repeat).cmp(&(b.2, second.repeat)))
        });
        let mut lines = vec![about(run, summary)];
        let mut bare = 0;
        for (rank, (entry, _)) in &kept {
            let detail = details.items.remove(rank).map(|(detail, _)| detail);
            bare += u64::from(detail.is_none());
            lines.push(format!("{}\t{}", embedded(entry), detail.unwrap_or_default()));
        }
        let dropped = |is_passed: bool| {
            let is_meant = |kind: Kind| (kind == Kind::Passed) == is_passed;
            let all: u64 = seen.iter().filter(|(key, _)| is_meant(key.0)).map(|(_, n)| n).sum();
            all - kept.iter().filter(|(rank, _)| is_meant(rank.0)).count() as u64
        };
        Ok(Self {
            lines,
            tests: summary.tests.iter().map(|test| (name(&test.name), test.production)).collect(),
            left_out: left_out(limits, [dropped(false), dropped(true)], bare),
        })
    }
}

/// The place among the test's models of the one that answered.
fn who(test: &TestSummary, trial: &UnparsedTrial) -> usize {
    let asked = (trial.planned_model() != trial.model).then(|| trial.column().to_string());
    let column = ColumnId::new(&trial.model, trial.variant.as_deref());
    let mut models = test.models.iter();
    models.position(|it| it.column == column && it.stands_in_for == asked).unwrap_or_default()
}

fn about(run: &StoredRun, summary: &RunSummary) -> String {
    let test = |test: &TestSummary| {
        let models: Vec<_> = test.models.iter().map(|model| name(&label(model))).collect();
        let (production, repeats) = (test.production, test.repeats);
        json!({"name": name(&test.name), "models": models, "production": production, "repeats": repeats})
    };
    let tests: Vec<_> = summary.tests.iter().map(test).collect();
    embedded(&json!({"run": shell_quote(&run.header().id), "tests": tests}))
}

fn left_out(limits: Limits, [failed, passed]: [u64; 2], bare: u64) -> Vec<String> {
    let mut sentences = Vec::new();
    if failed + passed > 0 {
        let failed = if failed == 0 { "none".to_owned() } else { count(failed) };
        sentences.push(format!(
            "A page lists at most {} trials, failures first. This one left out {} that passed and \
             {failed} that failed. The figures count them all, and `evalkit show` has every one.",
            count(limits.trials as u64),
            count(passed),
        ));
    }
    if bare > 0 {
        sentences.push(format!(
            "A page holds at most {} MB of transcripts, failures first. This one left out those of \
             {} of the trials that it lists.",
            limits.detail_bytes >> 20,
            count(bare),
        ));
    }
    sentences
}

/// JSON that can stand inside a `script` element, which only a `<` could end.
fn embedded(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("a page's data has only string keys");
    json.replace('<', "\\u003c")
}
