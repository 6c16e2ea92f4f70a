//! Joins the shards of one run, after checking that they are all of it and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex::Regex;
use serde_json::{Value, json};

use super::line::Record;
use super::{RunWriter, Store, StoreError, StoredRun, prompts};
use crate::results::flags::Shard;
use crate::results::record::{Mode, RunRecord, TestRecord};
use crate::support::Problem;
use crate::support::text::excerpt;

/// Runs that are known to be all the shards of one, in order.
pub(crate) struct Shards {
    runs: Vec<StoredRun>,
    /// The plans of the whole run.
    tests: Vec<TestRecord>,
}

impl Shards {
    /// Text that one of `masks` matches may differ between their prompts.
    pub(crate) fn check(mut runs: Vec<StoredRun>, masks: &[Regex]) -> Result<Self, Problem> {
        if let Some(whole) = runs.iter().find(|run| run.header().flags.shard.is_none()) {
            return Err(Problem::new(format!("the run {} is not a shard", whole.header().id))
                .hint("merge only runs that were made with `--shard`"));
        }
        runs.sort_by_key(|run| shard(run).index);
        let first = runs.first().ok_or_else(|| {
            Problem::new("there is no shard to merge")
                .hint("run each part with `--shard 1/4`, `--shard 2/4`, ...")
        })?;
        let foreign = |run, what| {
            let (shard, first) = (name(run), name(first));
            Problem::new(format!(
                "{shard} belongs to another run: it differs from {first} in {what}"
            ))
            .hint("run every shard from the same commit, with the same flags")
        };
        for run in &runs {
            if run.is_damaged() {
                return Err(Problem::new(format!("{} is damaged", name(run)))
                    .hint("fetch it again, or run it again"));
            }
            for header in run.headers() {
                if let Some(what) = difference(&identity(header), &identity(first.header())) {
                    return Err(foreign(run, what));
                }
            }
        }
        check_each_is_there_once(&runs, shard(first).count)?;
        let mut seen = BTreeSet::new();
        let plans = runs.iter().flat_map(StoredRun::tests).filter(|plan| seen.insert(&plan.name));
        let mut tests: Vec<_> = plans
            .map(|plan| TestRecord { selected: 0, awaits_end: false, ..plan.clone() })
            .collect();
        for whole in &mut tests {
            for run in &runs {
                let Some(part) = run.test(&whole.name) else {
                    let what = format!("it never began `{}`, which another shard ran", whole.name);
                    return Err(unfinished(run, &what));
                };
                if let Some(what) = difference(&plan_identity(part), &plan_identity(whole)) {
                    return Err(foreign(run, format!("`{}`: {what}", whole.name)));
                }
                check_finished(run, part)?;
                whole.expected_calls.clear();
                whole.selected = whole.selected.saturating_add(part.selected);
            }
            check_prompts(&runs, whole, masks)?;
            let TestRecord { selected, cases, .. } = *whole;
            if !whole.filtered && selected != cases {
                let what =
                    format!("the shards hold {selected} of the {cases} cases of `{}`", whole.name);
                return Err(
                    Problem::new(what).hint("run every shard again with one version of evalkit")
                );
            }
        }
        Ok(Self { runs, tests })
    }

    pub(crate) fn len(&self) -> usize {
        self.runs.len()
    }

    /// The header of the whole run, still under the first shard's id.
    pub(crate) fn header(&self) -> RunRecord {
        let mut whole = self.runs[0].header().clone();
        whole.flags.shard = None;
        for part in self.runs.iter().map(StoredRun::header) {
            whole.started_at_ms = whole.started_at_ms.min(part.started_at_ms);
            whole.dirty |= part.dirty;
        }
        whole
    }

    fn copy_to(&self, writer: &RunWriter) -> Result<(), StoreError> {
        let failed = StoreError::writing(writer.path());
        for offer in self.runs.iter().flat_map(|run| run.offers(run.offer_ids())) {
            let (id, offer) = offer?;
            writer.write(Record::Offer { id, offer: &offer }).map_err(&failed)?;
        }
        for test in &self.tests {
            writer.write(Record::Test(test)).map_err(&failed)?;
            for run in &self.runs {
                for line in run.trial_lines(&test.name) {
                    writer.write_line(line?).map_err(&failed)?;
                }
                for problem in run.problems(&test.name) {
                    writer.write(Record::Problem(&problem)).map_err(&failed)?;
                }
            }
        }
        Ok(())
    }
}

impl Store {
    /// Stores `shards` as the run `header.id`, wholly or not at all.
    pub(crate) fn merge(&self, shards: &Shards, header: &RunRecord) -> Result<(), StoreError> {
        self.create_root()?;
        let (runs, folder) = (self.folder(""), self.folder(&header.id));
        let hidden = fs::create_dir_all(&runs).and_then(|()| tempfile::tempdir_in(&runs));
        let hidden = hidden.map_err(StoreError::writing(&runs))?;
        let draft = hidden.path().join(&header.id);
        shards.copy_to(&RunWriter::create(&draft, header)?)?;
        fs::rename(&draft, &folder).map_err(StoreError::writing(&folder))
    }
}

fn shard(run: &StoredRun) -> Shard {
    run.header().flags.shard.unwrap_or(Shard { index: 1, count: 1 })
}

fn name(run: &StoredRun) -> String {
    let Shard { index, count } = shard(run);
    format!("shard {index}/{count} ({})", run.header().id)
}

fn check_each_is_there_once(runs: &[StoredRun], count: u32) -> Result<(), Problem> {
    if let Some(pair) = runs.windows(2).find(|pair| shard(&pair[0]) == shard(&pair[1])) {
        let what =
            format!("{} and {} are the same shard, given twice", name(&pair[0]), name(&pair[1]));
        return Err(Problem::new(what).hint("name one of them only"));
    }
    let present: BTreeSet<_> = runs.iter().map(|run| shard(run).index).collect();
    let missing = (1..=count).filter(|index| !present.contains(index)).take(30);
    let missing: Vec<_> = missing.map(|index| format!("{index}/{count}")).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Problem::new(format!("missing shard {}", missing.join(", ")))
        .hint("merge needs every shard; did a job fail, or not upload its runs?"))
}

fn check_prompts(runs: &[StoredRun], test: &TestRecord, given: &[Regex]) -> Result<(), Problem> {
    let own = test.masks.iter().filter_map(|mask| Regex::new(mask).ok());
    let masks = Vec::from_iter(own.chain(given.iter().cloned()));
    let Some(found) = prompts::mismatch(runs, test, &masks)? else { return Ok(()) };
    let (holder, lacker) = (name(&runs[found.holder]), name(&runs[found.lacker]));
    let what = format!(
        "the shards of `{}` sent different prompts: {holder} has {:?}, and {lacker} does not",
        test.name, found.text
    );
    Err(Problem::new(what).hint(
        "run every shard with the same agent; if that text may differ, as a date does, merge with \
         `--mask REGEX`",
    ))
}

fn unfinished(run: &StoredRun, what: &str) -> Problem {
    Problem::new(format!("{} is unfinished: {what}", name(run)))
        .hint("finish it with `--resume`, or run it again")
}

fn check_finished(run: &StoredRun, test: &TestRecord) -> Result<(), Problem> {
    let (stored, planned) = (run.trial_count(&test.name), test.trials());
    if stored >= planned && !run.lacks_end(&test.name) {
        return Ok(());
    }
    let mut what = format!("`{}` has {stored} of its {planned} trials", test.name);
    if let Some(problem) = run.problems(&test.name).first() {
        what += &format!(" ({})", excerpt(problem.reason.lines().next().unwrap_or_default(), 200));
    }
    Err(unfinished(run, &what))
}

/// What all the shards of a run have in common, under the names that an error gives them.
type Identity = BTreeMap<String, Value>;

fn identity(header: &RunRecord) -> Identity {
    let mut models = header.flags.models.clone();
    models.sort();
    let facts = [
        ("the number of shards", json!(header.flags.shard.map(|shard| shard.count))),
        ("the commit", json!(header.commit)),
        ("the models", json!(models)),
        ("the command after `--`", json!(header.agent)),
        ("being a replay", json!(header.mode == Mode::Replay)),
        ("the filters", json!(header.flags.filters)),
        ("--strict-gates", json!(header.flags.strict_gates)),
        ("--baseline", json!(header.flags.baseline)),
        ("--no-broken", json!(header.flags.no_broken)),
    ];
    let settings = header.settings.iter();
    let settings = settings.map(|(key, value)| (format!("the setting `{key}`"), value.clone()));
    facts.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(settings).collect()
}

fn plan_identity(test: &TestRecord) -> Identity {
    let mut models = test.models.clone();
    models.sort();
    let facts = [
        ("cases", json!(test.cases)),
        ("fingerprint of the cases and options", json!(test.fingerprint)),
        ("gates", json!(test.gates)),
        ("models", json!(models)),
        ("variants", json!(test.variants)),
        ("repeats", json!(test.repeats)),
        ("row filter", json!(test.filtered)),
        ("slices", json!(test.slices)),
    ];
    facts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn difference(ours: &Identity, theirs: &Identity) -> Option<String> {
    let name =
        ours.keys().chain(theirs.keys()).find(|name| ours.get(*name) != theirs.get(*name))?;
    let shown = |identity: &Identity| match identity.get(name) {
        None | Some(Value::Null) => "none".to_owned(),
        Some(value) => excerpt(&value.to_string(), 120),
    };
    Some(format!("{name} ({} against {})", shown(ours), shown(theirs)))
}
