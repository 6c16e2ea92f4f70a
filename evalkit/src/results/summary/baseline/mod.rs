//! Saved results that later runs are compared with, case by case.
//!
//! - **The test** is the exact one-sided sign-flip test at 5%, on `score`, on `pass` where there is
//!   partial credit, and on each metric, corrected for their number by Holm's method. Past several
//!   hundred changed cases of unequal size, a normal approximation takes over. Lower is better for
//!   a metric gated with `<=`, and for `false_pass` and `false_fail`; higher is better for any
//!   other.
//! - **Repeats.** Where the two sides have different numbers of repeats, the surplus is dropped.
//! - **Models.** A model is compared with its own saved results. A baseline that holds only one
//!   model serves any other.
//! - **Selection.** Only the selected tests and rows are compared. New cases are counted and not
//!   tested, and a metric that only one side has is named and not tested. A run of a whole target
//!   fails if an evaluation was deleted from it.
//! - **Saving** replaces the models and variants of the tests that ran all their cases, drops the
//!   tests that were deleted, and keeps the rest of the file. It is refused after an outside fault
//!   or a fallback's answer, and skips a test whose agent crashed.
//! - The verdict is stored with the run, so `evalkit show` gives it after the baseline has changed.

mod calls;
mod deleted;
mod file;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use super::counting::Counted;
#[cfg(feature = "cli")]
use super::settling::Settling;
use super::tally::outcome;
use super::trials::{Outcome, Trials};
use super::{Judging, Plan, Policy, TestProblem, TestSummary, paired, summarize};
use crate::results::record::{BaselineRecord, ColumnId, Comparison, Listed, RunRecord, TestRecord};
use crate::results::store::{StoreError, StoredRun};
#[cfg(feature = "cli")]
use crate::stats::Estimate;
use crate::support::Problem;
use crate::support::files::{check_writable, lock_folder, write_atomically};
use crate::support::front_end::FrontEnd;
use crate::support::owner::{Owner, Use};
use crate::support::text::closest;

/// The baselines' folder in a package.
const FOLDER: &str = "tests/baselines";

const LONGEST_NAME: usize = 100;

/// One test's trials, by model and variant.
type Models = BTreeMap<ColumnId, Trials>;

/// What a baseline holds, by the tests' names.
type Tests = BTreeMap<String, SavedTest>;

#[derive(Debug, Default)]
struct SavedTest {
    /// The test binary that defines it. A dataset of `evalkit run` has none.
    target: Option<String>,
    owner: Option<Owner>,
    models: Models,
    calls: calls::Calls,
}

/// The results in `tests/baselines/NAME.jsonl`.
#[derive(Debug)]
pub(crate) struct Baseline {
    name: String,
    /// The package's folder.
    root: PathBuf,
    path: PathBuf,
    exists: bool,
    tests: Tests,
}

/// What saving a baseline did.
#[derive(Debug)]
pub(crate) struct Saved {
    pub(crate) path: PathBuf,
    pub(crate) tests: Vec<String>,
    /// Why each of the other tests is in the file as it was.
    pub(crate) skipped: Vec<String>,
}

impl Saved {
    /// What was saved, and a warning for each test that was not.
    pub(crate) fn sentences(&self) -> (String, impl Iterator<Item = String>) {
        let (count, path) = (self.tests.len(), self.path.display());
        let skipped = |why| format!("{why}, and was not saved");
        let saved = format!("saved {count} test{} to {path}", if count == 1 { "" } else { "s" });
        (saved, self.skipped.iter().map(skipped))
    }
}

/// The names of the baselines in `folder`, sorted.
fn names_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for file in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let file_name = file.file_name().into_string().unwrap_or_default();
        names.extend(file_name.strip_suffix(".jsonl").map(str::to_owned));
    }
    names.sort();
    names
}

impl Baseline {
    /// Reads the baseline `name`. Call it before the run, to compare or to save: a bad name or a
    /// damaged file is an error. A missing file is not, but fails each test that it judges.
    pub(crate) fn open(package_root: &Path, name: &str) -> Result<Self, Problem> {
        let is_safe =
            |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        let starts_well = name.starts_with(|character: char| character.is_ascii_alphanumeric());
        if !starts_well || name.len() > LONGEST_NAME || !name.chars().all(is_safe) {
            return Err(Problem::new(format!("{name:?} cannot name a baseline")).hint(format!(
                "use up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`, starting with a letter \
                 or a digit"
            )));
        }
        let path = package_root.join(FOLDER).join(format!("{name}.jsonl"));
        Self::read(package_root, name, path)
    }

    /// Every baseline of a package, by name.
    #[cfg(feature = "cli")]
    pub(crate) fn all(package_root: &Path) -> Result<Vec<Self>, Problem> {
        let folder = package_root.join(FOLDER);
        let read =
            |name: &String| Self::read(package_root, name, folder.join(format!("{name}.jsonl")));
        names_in(&folder).iter().map(read).collect()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    #[cfg(feature = "cli")]
    pub(crate) fn tests(&self) -> impl Iterator<Item = &str> {
        self.tests.keys().map(String::as_str)
    }

    /// Takes these tests out of the file, and keeps the others.
    #[cfg(feature = "cli")]
    pub(crate) fn remove(&self, gone: &[&str]) -> Result<(), Problem> {
        let _one_at_a_time = self.path.parent().map(lock_folder);
        let mut tests = file::read(&self.path)?;
        tests.retain(|test, _| !gone.contains(&test.as_str()));
        let written = write_atomically(&self.path, |out| file::write(&tests, out));
        written.map_err(|error| Problem::new(error).in_file(&self.path))
    }

    /// The baseline that a run is gated against, if it is.
    pub(crate) fn named_by(package_root: &Path, run: &RunRecord) -> Result<Option<Self>, Problem> {
        if run.flags.no_broken && run.flags.baseline.is_none() {
            return Err(Problem::new("`--no-broken` needs a baseline, and none is named")
                .hint("add `--baseline NAME`; `--save-baseline NAME` makes one"));
        }
        run.flags.baseline.as_ref().map(|name| Self::open(package_root, name)).transpose()
    }

    fn read(root: &Path, name: &str, path: PathBuf) -> Result<Self, Problem> {
        let exists = path.try_exists().map_err(|error| Problem::new(error).in_file(&path))?;
        let tests = if exists { file::read(&path)? } else { BTreeMap::new() };
        Ok(Self { name: name.to_owned(), root: root.to_owned(), path, exists, tests })
    }

    /// Finds out, before a run is paid for, whether it could be saved here.
    pub(crate) fn check_writable(&self) -> Result<(), Problem> {
        let written = self.path.parent().map_or(Ok(()), check_writable);
        written.map_err(|error| Problem::new(error).in_file(&self.path))
    }

    /// Fails if the baseline's entry under this name was saved by a different test.
    pub(crate) fn check_owner(&self, test: &TestRecord, usage: Use) -> Result<(), Problem> {
        let stored = self.tests.get(&test.name).and_then(|saved| saved.owner.as_ref());
        let Some((owner, stored)) = test.owner.as_ref().zip(stored) else { return Ok(()) };
        let what = format!("the entry in the baseline `{}`", self.name);
        owner.check_may(usage, (&what, stored), &test.name, &self.root)
    }

    /// Why `test` is sure to fail against this baseline, so that a run need not pay to find out.
    pub(crate) fn lacks(&self, test: &str) -> Option<Problem> {
        let name = &self.name;
        let what = match self.exists {
            _ if self.tests.contains_key(test) => return None,
            true => format!("the baseline `{name}` is missing the test `{test}`"),
            false => format!("the baseline `{name}` is missing: there is no {FOLDER}/{name}.jsonl"),
        };
        let problem = self.missing(what);
        let similar = if self.exists { None } else { self.similar_name() };
        Some(match similar {
            Some(meant) => problem.hint(format!(
                "did you mean `{meant}`? If not, save it with `--save-baseline {name}`"
            )),
            None => problem,
        })
    }

    /// The baseline in the same folder whose name may have been misspelt as this one's.
    fn similar_name(&self) -> Option<String> {
        let names = names_in(self.path.parent()?);
        closest(self.name.trim_end_matches(".jsonl"), names.iter().map(String::as_str))
            .map(str::to_owned)
    }

    fn missing(&self, what: String) -> Problem {
        Problem::new(what).hint(format!("save it with `--save-baseline {}`", self.name))
    }

    /// Compares the test with this baseline. Write the record to the run and refresh it before
    /// [`summarize`]. `None` for a shard, unless it has found what is sure to fail the merge.
    pub(crate) fn judge(
        &self,
        run: &StoredRun,
        test: &str,
    ) -> Result<Option<BaselineRecord>, StoreError> {
        let plan = Plan::of(run, test, &Policy::default());
        let mut record = self.compare_with(run, test, &plan)?;
        if !matches!(plan.judging, Judging::Shard(_)) {
            return Ok(Some(record));
        }
        // A shard reports only what is sure to fail the merge. A missing baseline may exist where the
        // merge runs, and a significant drop can be judged only over all the cases.
        record.missing.clear();
        record.comparisons.retain(|comparison| !comparison.forbidden.is_empty());
        Ok(Some(record).filter(|record| !record.passed()))
    }

    fn compare_with(
        &self,
        run: &StoredRun,
        test: &str,
        plan: &Plan,
    ) -> Result<BaselineRecord, StoreError> {
        let name = &self.name;
        let mut record = BaselineRecord {
            test: test.into(),
            name: name.clone(),
            deleted: deleted::blamed_on(test, &self.tests, run),
            ..Default::default()
        };
        let Some(SavedTest { models: before, .. }) = self.tests.get(test) else {
            record.missing.extend(self.lacks(test).as_ref().map(Problem::to_string));
            return Ok(record);
        };
        if let Err(problem) = self.check_owner(&plan.test, Use::Read) {
            record.missing.push(problem.to_string());
            return Ok(record);
        }
        let after = read_trials(run, test)?;
        for model in after.keys().filter(|model| counterpart(before, model, plan).is_none()) {
            let what = format!(
                "the baseline `{name}` is missing {model}, and has several other models or variants"
            );
            record.missing.push(self.missing(what).to_string());
        }
        record.comparisons =
            compare_models(before, &after, plan, run.header_of(test).flags.no_broken);
        Ok(record)
    }

    /// Replaces what `run` ran fully, drops the tests that were deleted, and keeps the rest.
    pub(crate) fn save(&self, run: &StoredRun) -> Result<Saved, Problem> {
        let refused = |why: String, hint| {
            Problem::new(format!("the baseline `{}` was not saved: {why}", self.name)).hint(hint)
        };
        let mut saved = Saved { path: self.path.clone(), tests: Vec::new(), skipped: Vec::new() };
        let (mut new, mut crash) = (Vec::new(), None);
        for plan in run.tests() {
            let test = &plan.name;
            let summary = summarize(run, test, &Policy::default())?;
            if let Some(fault) = outside_fault(&summary) {
                let hint = "finish the run with `--resume`, or run it again, and save then";
                return Err(refused(format!("{test} {fault}"), hint));
            }
            // Saving a run that regressed would lower the baseline, and the next try would pass
            // against it.
            let compared = summary
                .baseline
                .as_ref()
                .filter(|baseline| baseline.name.eq_ignore_ascii_case(&self.name));
            if compared.is_some_and(|baseline| baseline.regressed()) {
                let hint = "to accept the change, start a run with `--save-baseline` alone";
                return Err(refused(format!("{test} regressed against it"), hint));
            }
            let is_whole = summary.judging == Judging::Gates
                && summary.cases > 0
                && summary.settled.is_none()
                && summary.models.iter().all(|model| model.unrun == 0);
            if !is_whole {
                saved.skipped.push(format!("`{test}` did not run fully"));
                continue;
            }
            let models = read_trials(run, test)?;
            if let Some(why) = self.crash(plan, &models, summary.passed()) {
                saved.skipped.push(why.clone());
                crash = Some(why);
                continue;
            }
            let header = run.header_of(test);
            let has_a_target = header.front_end() == FrontEnd::Rust || header.is_of_suites();
            let target = has_a_target.then(|| header.target.clone());
            let (owner, calls) = (plan.owner.clone(), calls::read(run, test)?);
            new.push((plan, SavedTest { target, owner, models, calls }));
            saved.tests.push(test.clone());
        }
        if saved.tests.is_empty() {
            return Err(match crash {
                Some(why) => refused(why, "fix what failed, and then save"),
                None => refused(
                    "no test ran all its cases".to_owned(),
                    "run whole tests, without a row filter; merge shards first",
                ),
            });
        }
        let failed = |error| Problem::new(error).in_file(&self.path);
        let folder = self.path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).map_err(failed)?;
        // Another run may have saved its tests since this one began, or be saving them now.
        let _one_at_a_time = lock_folder(folder);
        let current = Self::read(&self.root, &self.name, self.path.clone())?;
        new.iter().try_for_each(|(plan, _)| current.check_owner(plan, Use::Write))?;
        let mut tests = current.tests;
        for (plan, test) in new {
            tests.entry(plan.name.clone()).or_default().update(test);
        }
        let deleted = run.tests().flat_map(|test| deleted::blamed_on(&test.name, &tests, run));
        for name in Vec::from_iter(deleted) {
            // No test is dropped on a guess at its target.
            if tests.get(&name).is_some_and(|test| test.target.is_some()) {
                tests.remove(&name);
            }
        }
        write_atomically(&self.path, |out| file::write(&tests, out)).map_err(failed)?;
        Ok(saved)
    }

    /// Gives a reason not to save, if the results come from a broken agent. No later run could do
    /// worse than a fault, so saving them would turn the comparison off. Faults that a gate allows
    /// are saved like any other result.
    fn crash(&self, test: &TestRecord, models: &Models, has_passed: bool) -> Option<String> {
        let saved = self.tests.get(&test.name).map(|saved| &saved.models);
        // Stress columns are left out, since a crash under stress is a valid finding.
        let mut plain = models.iter().filter(|(column, _)| !test.variant_of(column).stress);
        plain.find_map(|(column, trials)| {
            let (name, scored) = (&test.name, scored_cases(trials));
            if scored.is_empty() {
                return Some(format!("`{name}` had a fault in every trial"));
            }
            let before = scored_cases(saved?.get(column).filter(|_| !has_passed)?);
            let mut cases = trials.cases(trials.order()).map(|case| trials.name(case));
            let lost = cases.find(|row| before.contains(row) && !scored.contains(row))?;
            Some(format!(
                "`{name}` had only faults in `{lost}`, which the baseline has a score for"
            ))
        })
    }
}

impl SavedTest {
    /// Takes the models and variants of `newer`, and keeps the others.
    fn update(&mut self, newer: Self) {
        (self.target, self.owner) = (newer.target, newer.owner);
        self.calls.retain(|column, _| !newer.models.contains_key(column));
        self.calls.extend(newer.calls);
        self.models.extend(newer.models);
    }
}

/// The rows of which some trial ended without a fault.
fn scored_cases(trials: &Trials) -> HashSet<&str> {
    let is_scored =
        |case: &&[u32]| case.iter().any(|trial| trials.outcome(*trial) == Outcome::Scored);
    trials.cases(trials.order()).filter(is_scored).map(|case| trials.name(case)).collect()
}

/// Why the test's figures may not be the model's own. A baseline of them would hide later drops.
fn outside_fault(summary: &TestSummary) -> Option<String> {
    let recorded = summary.problems.iter().filter_map(|problem| match problem {
        TestProblem::Recorded(record) => Some(record.fault),
        _ => None,
    });
    let of_trials = summary.models.iter().flat_map(|model| &model.faults).map(|group| group.fault);
    match recorded.chain(of_trials.filter(|fault| fault.is_outside())).next() {
        Some(fault) => Some(format!("had a {fault} fault")),
        None => (summary.models.iter().any(|model| model.replaced > 0))
            .then(|| "was partly answered by a fallback".to_owned()),
    }
}

/// Compares a test in two runs: each model of `after` with the same model in `before`, or with
/// the only one there. A model with neither is left out.
#[cfg(feature = "cli")]
pub(crate) fn compare(
    before: &StoredRun,
    after: &StoredRun,
    test: &str,
) -> Result<Vec<Comparison>, StoreError> {
    let plan = Plan::of(after, test, &Policy::default());
    let (earlier, trials) =
        (Plan::of(before, test, &Policy::default()), read_trials(before, test)?);
    let mut found = compare_models(&trials, &read_trials(after, test)?, &plan, false);
    // A case that the earlier run left out, or stopped before, may not be new.
    for (column, trials) in &trials {
        let ran = trials.cases(trials.order()).count() as u64;
        if earlier.judging != Judging::Gates || ran < earlier.cases {
            found
                .iter_mut()
                .filter(|comparison| comparison.against == column.to_string())
                .for_each(|comparison| comparison.added = 0);
        }
    }
    if Settling::stopped(before, test)?.is_some() || Settling::stopped(after, test)?.is_some() {
        let changes = found.iter_mut().flat_map(|comparison| &mut comparison.changes);
        let rates = changes.flat_map(|change| [&mut change.before, &mut change.after]);
        rates.flatten().for_each(Estimate::drop_interval);
    }
    Ok(found)
}

/// The cases that broke or were fixed between the test's columns. With few columns, every pair is
/// compared. With many, each is compared only with the first, since the pairs grow quadratically.
#[cfg(feature = "cli")]
pub(crate) fn compare_columns(run: &StoredRun, test: &str) -> Result<Vec<Comparison>, StoreError> {
    const FEW: usize = 5;
    let plan = Plan::of(run, test, &Policy::default());
    let mut columns = plan.test.columns();
    // A stress has a comparison of its own.
    columns.retain(|column| !plan.test.variant_of(column).stress);
    let trials = if columns.len() > 1 { read_trials(run, test)? } else { Models::new() };
    let sides: Vec<_> = columns.iter().filter_map(|column| trials.get_key_value(column)).collect();
    let mut found = Vec::new();
    for (against, before) in sides.iter().take(if sides.len() > FEW { 1 } else { FEW }) {
        found.extend(sides.iter().filter(|(other, _)| other != against).map(|(column, after)| {
            let (model, against) = (column.to_string(), against.to_string());
            Comparison { model, against, ..paired::moved(before, after, &plan.gates) }
        }));
    }
    Ok(found)
}

fn compare_models(
    before: &Models,
    after: &Models,
    plan: &Plan,
    no_broken: bool,
) -> Vec<Comparison> {
    let compare = |(model, trials): (&ColumnId, &Trials)| {
        let (against, earlier) = counterpart(before, model, plan)?;
        let mut comparison = paired::compare(earlier, trials, &plan.gates, no_broken);
        // A case that was left out, or whose trials never ran, has not gone from the dataset.
        let ran = comparison.paired + comparison.unanswered + comparison.added;
        if plan.judging != Judging::Gates || ran < plan.cases {
            comparison.vanished = Listed::default();
        }
        Some(Comparison { model: model.to_string(), against: against.to_string(), ..comparison })
    };
    after.iter().filter_map(compare).collect()
}

/// The saved column that `column` is compared with. It is the same column if that was saved. Failing
/// that, it is the only one with the same model, the only one with the same variant, or the only one
/// of all. So a baseline of one model serves any other, since trying a new model is what baselines
/// are for.
fn counterpart<'a>(
    before: &'a Models,
    column: &ColumnId,
    plan: &Plan,
) -> Option<(&'a ColumnId, &'a Trials)> {
    let only = |fits: &dyn Fn(&ColumnId) -> bool| {
        // A stress is no change to what is tested, and is compared only with itself.
        let is_stress = |column: &ColumnId| plan.test.variant_of(column).stress;
        let is_alike = |other: &ColumnId| {
            other.variant == column.variant || !is_stress(column) && !is_stress(other)
        };
        let mut found = before.iter().filter(|(other, _)| fits(other) && is_alike(other));
        found.next().filter(|_| found.next().is_none())
    };
    (before.get_key_value(column))
        .or_else(|| only(&|other| other.model == column.model))
        .or_else(|| only(&|other| other.variant == column.variant))
        .or_else(|| only(&|_| true))
}

/// The test's trials with their row ids, by the model that was asked.
fn read_trials(run: &StoredRun, test: &str) -> Result<Models, StoreError> {
    let (mut models, counting) = (Models::new(), super::read_counting(run, test)?);
    for trial in run.trials::<IgnoredAny>(test) {
        let trial = trial?;
        if counting.of(&trial) != Counted::InVerdict {
            continue;
        }
        let is_own = trial.planned_model() == trial.model;
        let outcome = if is_own { outcome(&trial) } else { Outcome::Unanswered };
        let trials = models.entry(trial.column()).or_default();
        let number = trials.add(&trial, outcome);
        trials.keep_name(number, trial.row.as_deref().unwrap_or_default());
    }
    models.values_mut().for_each(Trials::sort);
    Ok(models)
}
