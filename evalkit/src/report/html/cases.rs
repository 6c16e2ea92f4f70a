//! The trials that a page lists, as JSON for its script.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::address::{case_id, model_of, side_id, variant_of};
use super::menus::Menu;
use super::moves::Pairing;
use super::trial::{Detail, Entry, Kind, Scope, UnparsedTrial};
use super::{Sources, name};
use crate::report::terminal::overview::label;
use crate::report::text::{count, shell_quote};
use crate::results::record::{ColumnId, Shift};
use crate::results::store::{StoreError, StoredRun};
use crate::results::summary::{ModelSummary, TestSummary, read_counting, row_order};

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

/// Why a trial should have a place on the page, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Claim {
    /// It is on either side of a case that broke since a baseline or an earlier run.
    Broke,
    Failed,
    FailedCall,
    /// It is on either side of another case that moved.
    Moved,
    Ungated,
    Passed,
}

/// A trial's rank, the best first: by its claim, and then each test and column in turn, so that one
/// test's thousands cannot crowd out another's few. Broken and failed cases take turns too.
type Rank = (Claim, u64, Scope, Claim);

/// Keeps the items with the best ranks that fit in its room.
struct Selection<T> {
    items: BTreeMap<Rank, (T, usize)>,
    room: usize,
    used: usize,
    /// The best rank that has been evicted. Later items that rank worse are refused at once.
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
    pub(super) menus: [Menu; 4],
    pub(super) left_out: Vec<String>,
}

impl Cases {
    pub(super) fn read(
        sources: &Sources,
        pairings: &[Pairing],
        limits: Limits,
    ) -> Result<Self, StoreError> {
        let tests = &sources.summary.tests;
        let (mut entries, mut details) =
            (Selection::new(limits.trials), Selection::new(limits.detail_bytes));
        let claims = claims(pairings);
        let mut turns = HashMap::<(Claim, Scope), u64>::new();
        let mut dropped = HashMap::<Kind, u64>::new();
        let runs = [(sources.run, false)].into_iter().chain(sources.against.map(|run| (run, true)));
        for (run, earlier) in runs {
            for (index, test) in tests.iter().enumerate() {
                let counting =
                    if earlier { &read_counting(run, &test.name)? } else { &test.counting };
                for listed in counting.listed::<Box<RawValue>>(run, &test.name) {
                    let (trial, counted) = listed?;
                    let case = case_id(&test.name, trial.row.as_deref().unwrap_or_default());
                    let moved = claims.get(&(case, side_id(&trial.column().to_string(), earlier)));
                    let kind = Kind::of(&trial, counted);
                    *dropped.entry(kind).or_default() += u64::from(!earlier);
                    let own = (!earlier).then_some(match kind {
                        Kind::Failed => Claim::Failed,
                        Kind::FailedCall => Claim::FailedCall,
                        Kind::Ungated => Claim::Ungated,
                        Kind::Passed | Kind::NotApplied => Claim::Passed,
                    });
                    let Some(claim) = own.into_iter().chain(moved.copied()).min() else { continue };
                    let scope = Scope { test: index, column: who(test, &trial), earlier };
                    let turn = turns.entry((claim, scope)).or_default();
                    // `max` puts `Broke` on a level with `Failed`, so that the two take turns.
                    let rank = (claim.max(Claim::Failed), *turn, scope, claim);
                    *turn += 1;
                    if entries.offer(rank, || (Entry::new(&trial, test, scope, kind), 1)) {
                        details.offer(rank, || {
                            let detail = embedded(&Detail::new(&trial, test));
                            let size = detail.len();
                            (detail, size)
                        });
                    }
                }
            }
        }
        let mut kept: Vec<_> =
            entries.items.into_iter().map(|(rank, entry)| (rank, entry.0)).collect();
        kept.sort_by(|(_, a), (_, b)| {
            let group =
                |entry: &Entry| (entry.kind, tests[entry.scope.test].production, entry.scope.test);
            (group(a).cmp(&group(b)))
                .then_with(|| row_order(&a.row).cmp(&row_order(&b.row)))
                .then((a.scope, a.repeat).cmp(&(b.scope, b.repeat)))
        });
        let mut lines = vec![about(sources, pairings, kept.iter().map(|(_, entry)| entry))];
        let mut bare = 0;
        for (rank, entry) in &kept {
            let detail = details.items.remove(rank).map(|(detail, _)| detail);
            if !entry.scope.earlier {
                dropped.entry(entry.kind).and_modify(|trials| *trials -= 1);
                bare += u64::from(detail.is_none());
            }
            lines.push(format!("{}\t{}", embedded(entry), detail.unwrap_or_default()));
        }
        let left_out = left_out(limits, &dropped, bare);
        Ok(Self { lines, menus: Menu::all(tests, pairings), left_out })
    }
}

/// The claim of each side of the cases that moved, by the ids of the case and of the side.
fn claims(pairings: &[Pairing]) -> HashMap<(String, String), Claim> {
    let mut claims = HashMap::new();
    for pairing in pairings {
        let (before, after) = pairing.sides();
        for moved in pairing.moved().iter() {
            let broke = moved.shift == Shift::Worse && pairing.is_over_time();
            let claim = if broke { Claim::Broke } else { Claim::Moved };
            for side in before.iter().chain([&after]) {
                let key = (case_id(&pairing.test.name, &moved.row), side.clone());
                claims.entry(key).and_modify(|best| *best = claim.min(*best)).or_insert(claim);
            }
        }
    }
    claims
}

/// The place among the test's columns of the one that answered.
fn who(test: &TestSummary, trial: &UnparsedTrial) -> usize {
    let asked = (trial.planned_model() != trial.model).then(|| trial.column().to_string());
    let column = ColumnId::new(&trial.model, trial.variant.as_deref());
    let mut models = test.columns();
    models
        .position(|model| model.column == column && model.stands_in_for == asked)
        .unwrap_or_default()
}

fn about<'a>(
    Sources { run, summary, against, .. }: &Sources,
    pairings: &[Pairing],
    kept: impl Iterator<Item = &'a Entry>,
) -> String {
    let test = |test: &TestSummary| {
        let column = |column: &ModelSummary| {
            let asked =
                test.columns().find(|model| Some(&model.model) == column.stands_in_for.as_ref());
            let (model, variant) = (model_of(column), variant_of(test, column));
            let (label, asked) = (name(&label(column)), asked.map(model_of));
            let ungated = !test.counting.judges(&column.column);
            json!({"label": label, "model": model, "variant": variant, "asked": asked, "ungated": ungated})
        };
        let columns = Vec::from_iter(test.columns().map(column));
        let (production, repeats) = (test.production, test.repeats);
        json!({"name": name(&test.name), "columns": columns, "production": production, "repeats": repeats})
    };
    let kept: HashSet<_> = kept.map(|entry| (&*entry.case, &*entry.side)).collect();
    let pairing = |pairing: &Pairing| {
        let (_, side) = pairing.sides();
        pairing.json(|case| kept.contains(&(case, &side)))
    };
    let id = |run: &StoredRun| shell_quote(&run.header().id).into_owned();
    embedded(&json!({
        "run": id(run),
        "earlierRun": against.map(id),
        "tests": Vec::from_iter(summary.tests.iter().map(test)),
        "pairings": Vec::from_iter(pairings.iter().map(pairing)),
    }))
}

fn left_out(limits: Limits, dropped: &HashMap<Kind, u64>, bare: u64) -> Vec<String> {
    let of = |kinds: &[Kind]| kinds.iter().filter_map(|kind| dropped.get(kind)).sum::<u64>();
    let failed = of(&[Kind::Failed, Kind::FailedCall, Kind::Ungated]);
    let (passed, not_applied) = (of(&[Kind::Passed]), of(&[Kind::NotApplied]));
    let mut sentences = Vec::new();
    if failed + passed + not_applied > 0 {
        let failed = if failed == 0 { "none".to_owned() } else { count(failed) };
        let others = (not_applied > 0)
            .then(|| format!(", besides {} that a stress did not apply to", count(not_applied)));
        sentences.push(format!(
            "A page lists at most {} trials, failures first. This one left out {} that passed and \
             {failed} that failed{}. The figures count them all, and `evalkit show` has every one.",
            count(limits.trials as u64),
            count(passed),
            others.unwrap_or_default(),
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
