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
mod columns;
mod deleted;
mod file;
mod save;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

#[cfg(feature = "cli")]
pub(crate) use self::columns::{compare, compare_columns};
use self::columns::{compare_models, counterpart};
use super::counting::Counted;
use super::tally::outcome;
use super::trials::{Outcome, Trials};
use super::{Judging, Plan, Policy};
use crate::results::record::{BaselineRecord, ColumnId, RunRecord, TestRecord};
use crate::results::store::{StoreError, StoredRun};
use crate::support::Problem;
use crate::support::files::check_writable;
#[cfg(feature = "cli")]
use crate::support::files::{lock_folder, write_atomically};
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
    /// [`super::summarize`]. `None` for a shard, unless it has found what is sure to fail the merge.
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
